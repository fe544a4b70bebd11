"""Multi-head attention, over the sequence itself and over the source."""

import math
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from chap.models import sparse
from chap.models.cache import Cache, Store
from chap.models.dropout import Dropout
from chap.models.shape import Shape

# cuDNN's attention builds a plan for each new shape, which takes far longer than a step.
_without_cudnn = partial(sdpa_kernel, [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH])


class View(NamedTuple):
    """What the new positions may look at, for one pass through the decoder."""

    causal: Tensor
    """`[1 or B, 1 or H, Q, T]`: what the backbone adds to its attention scores."""
    restricted: Tensor
    """The same, with the policy's mask on the heads that take it."""
    visible: Tensor
    """`[B, 1, Q, T]`: the mask policy's rows."""
    source: Tensor
    """`[B, S, D]`: the encoder's output. With a cache, `[N, D]`: that of the sentences which just joined."""
    source_visible: Tensor
    """`[B, 1, 1, S]`"""
    cache: Cache | None


class Keys(NamedTuple):
    """The keys and values of whole sequences, each `[B, H, T, E]`."""

    keys: Tensor
    values: Tensor


class _Heads(nn.Module):
    def __init__(self, heads: int, head_width: int, dropout: float, scale: float | None) -> None:
        super().__init__()
        self.heads, self.head_width, self.dropout = heads, head_width, Dropout(dropout)
        self.scale = head_width**-0.5 if scale is None else scale

    def split(self, x: Tensor) -> tuple[Tensor, ...]:
        """`[B, T, n * H * E]` as `n` tensors `[B, H, T, E]`."""
        return tuple(
            part.transpose(1, 2) for part in x.unflatten(-1, (-1, self.heads, self.head_width)).unbind(2)
        )

    def keep(self, key: Tensor, value: Tensor, store: Store) -> None:
        """Fill a store's fresh slots."""
        for name, new in zip(Keys._fields, (key, value), strict=True):
            store.put((self, name), new[:, :, 0], torch.bfloat16 if store.rounded else None)

    def scores(self, query: Tensor, past: Keys | Store, bias: Tensor, heads: slice) -> Tensor:
        """`[B, heads, Q, T]`: the scores of some heads, in full precision."""
        if isinstance(past, Store) and past.sparse:
            return sparse.scores(query, past.table((self, "keys")), past.slots, bias, self.scale)[:, heads]
        keys = past.gather((self, "keys")) if isinstance(past, Store) else past.keys
        with torch.autocast(query.device.type, enabled=False):
            scores = query[:, heads].float() @ keys[:, heads].float().mT * self.scale
            return scores + bias.expand(-1, self.heads, -1, -1)[:, heads]

    def mix(self, query: Tensor, past: Keys | Store, mask: Tensor) -> Tensor:
        """`[B, Q, H * E]`: attention under a mask that is boolean, or is added to the scores."""
        if isinstance(past, Store) and past.sparse:
            tables = past.table((self, "keys")), past.table((self, "values"))
            return sparse.mix(query, *tables, past.slots, mask, self.scale)
        key, value = past if isinstance(past, Keys) else (past.gather((self, name)) for name in Keys._fields)
        if query.is_cpu:  # the fused kernel is slow there on short sequences, above all backward
            scores = (query * self.scale) @ key.mT
            bias = torch.where(mask, 0, -torch.inf) if mask.dtype is torch.bool else mask
            mixed = self.dropout((scores + bias.to(scores.dtype)).softmax(-1)) @ value
        else:
            with _without_cudnn() if query.is_cuda else nullcontext():
                dropout = self.dropout.p * self.training
                mixed = F.scaled_dot_product_attention(query, key, value, mask, dropout, scale=self.scale)
        return mixed.transpose(1, 2).flatten(2)


class Attention(_Heads):
    """Self-attention with no output projection. Its keys and values go in the cache, if there is one."""

    def __init__(
        self,
        width: int,
        heads: int,
        head_width: int,
        bias: bool = True,
        dropout: float = 0,
        scale: float | None = None,
    ) -> None:
        super().__init__(heads, head_width, dropout, scale)
        self.qkv = nn.Linear(width, 3 * heads * head_width, bias)

    def project(self, x: Tensor, cache: Cache | None) -> tuple[Tensor, Keys | Store]:
        """The queries of the new positions, and the keys and values of all."""
        query, key, value = self.split(self.qkv(x))
        if cache is None:
            return query, Keys(key, value)
        self.keep(key, value, cache.target)
        return query, cache.target

    def forward(self, x: Tensor, mask: Tensor, cache: Cache | None = None) -> Tensor:
        return self.mix(*self.project(x, cache), mask)


class SelfAttention(Attention):
    """A backbone's self-attention. Its layer calls the parts in turn, to get between them."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(
            shape.width,
            shape.heads,
            shape.head_width,
            shape.bias,
            shape.attention_dropout,
            shape.attention_scale,
        )
        self.out = nn.Linear(shape.heads * shape.head_width, shape.width, shape.bias)


class CrossAttention(_Heads):
    """Attention from the target to the source."""

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape.heads, shape.head_width, shape.attention_dropout, shape.attention_scale)
        inner = shape.heads * shape.head_width
        self.q = nn.Linear(shape.width, inner, shape.bias)
        self.kv = nn.Linear(shape.width, 2 * inner, shape.bias)
        self.out = nn.Linear(inner, shape.width, shape.bias)

    def forward(self, x: Tensor, view: View) -> Tensor:
        if view.cache is not None and len(view.source):
            key, value = self.split(self.kv(view.source[:, None]))
            self.keep(key, value, view.cache.source)
        past = Keys(*self.split(self.kv(view.source))) if view.cache is None else view.cache.source
        return self.out(self.mix(self.split(self.q(x))[0], past, view.source_visible))


class RelativeBias(nn.Module):
    """T5's learnt score for each distance: exact for near positions, and in logarithmic buckets beyond."""

    def __init__(self, heads: int, buckets: int, max_distance: int, both_ways: bool) -> None:
        super().__init__()
        self.table = nn.Embedding(buckets, heads)
        self.buckets = buckets // 2 if both_ways else buckets
        self.max_distance, self.both_ways = max_distance, both_ways

    def forward(self, offsets: Tensor) -> Tensor:
        """`[B, H, Q, T]` from each key's position minus each query's, `[B, Q, T]`."""
        distance, exact = offsets.abs(), self.buckets // 2
        far = torch.log(distance.clamp(min=exact).float() / exact) / math.log(self.max_distance / exact)
        far = (exact + (far * (self.buckets - exact)).long()).clamp(max=self.buckets - 1)
        bucket = torch.where(distance < exact, distance, far)
        if self.both_ways:
            bucket = bucket + (offsets > 0) * self.buckets
        return self.table(bucket).permute(0, 3, 1, 2).contiguous()
