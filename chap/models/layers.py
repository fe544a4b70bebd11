"""The layers of the encoder and the decoder, in the variants that BART, mBART and T5 need."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional as F

from chap.models.adapters import Adapter
from chap.models.attention import CrossAttention, Keys, SelfAttention, View
from chap.models.dropout import Dropout
from chap.models.pointers import point
from chap.models.shape import Shape

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
}


def norm(shape: Shape) -> nn.Module:
    """The backbone's kind of normalisation."""
    return (nn.RMSNorm if shape.rms_norm else nn.LayerNorm)(shape.width, shape.epsilon)


class Sources(NamedTuple):
    """Padded sources, as the encoder's layers see them. Outside attention, the padding may be left out."""

    bias: Tensor
    """`[B, 1 or H, 1 or S, S]`: what self-attention adds to its scores."""
    real: Tensor | None
    """The `N` positions among `B * S` that are not padding, or `None` to keep all."""

    def pack(self, x: Tensor) -> Tensor:
        """`[B, S, D]` to `[N, D]`."""
        return x if self.real is None else x.flatten(0, 1).index_select(0, self.real)

    def pad(self, x: Tensor) -> Tensor:
        """The inverse of `pack`."""
        if self.real is None:
            return x
        rows, length = len(self.bias), self.bias.shape[-1]
        return x.new_zeros(rows * length, x.shape[1]).index_copy_(0, self.real, x).view(rows, length, -1)


class FeedForward(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.up = nn.Linear(shape.width, shape.hidden * (1 + shape.gated), shape.bias)
        self.down = nn.Linear(shape.hidden, shape.width, shape.bias)
        self.activation, self.gated = _ACTIVATIONS[shape.activation], shape.gated
        self.dropout = Dropout(shape.activation_dropout)

    def forward(self, x: Tensor) -> Tensor:
        if self.gated:
            gate, x = self.up(x).chunk(2, dim=-1)
            return self.down(self.dropout(self.activation(gate) * x))
        return self.down(self.dropout(self.activation(self.up(x))))


class EncoderLayer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.attention, self.attention_norm = SelfAttention(shape), norm(shape)
        self.feed_forward, self.feed_forward_norm = FeedForward(shape), norm(shape)
        self.dropout, self.pre_norm = Dropout(shape.dropout), shape.pre_norm

    def residual(self, x: Tensor, norm: nn.Module, block: Callable[[Tensor], Tensor]) -> Tensor:
        return x + self.dropout(block(norm(x))) if self.pre_norm else norm(x + self.dropout(block(x)))

    def forward(self, x: Tensor, sources: Sources) -> Tensor:
        def attend(read: Tensor) -> Tensor:
            query, key, value = self.attention.split(sources.pad(self.attention.qkv(read)))
            return self.attention.out(sources.pack(self.attention.mix(query, Keys(key, value), sources.bias)))

        x = self.residual(x, self.attention_norm, attend)
        return self.residual(x, self.feed_forward_norm, self.feed_forward)


class DecoderLayer(EncoderLayer):
    """An encoder layer with attention to the source, and perhaps an adapter and the pointer head."""

    def __init__(self, shape: Shape, adapter: Adapter | None, pointer_heads: int) -> None:
        super().__init__(shape)
        self.cross_attention, self.cross_attention_norm = CrossAttention(shape), norm(shape)
        self.adapter = adapter.build(shape) if adapter else None
        self.adapter_follows = adapter.follows if adapter else False
        self.masked_heads = adapter.masked_heads if adapter else 0
        self.pointer_heads = pointer_heads

    def forward(self, x: Tensor, view: View) -> tuple[Tensor, Tensor | None]:  # type: ignore[override]
        """The layer's output, and its pointer log-probabilities if it predicts them."""
        read = self.attention_norm(x) if self.pre_norm else x
        query, past = self.attention.project(read, view.cache)
        bias = view.restricted if self.masked_heads else view.causal
        x = x + self.dropout(self.attention.out(self.attention.mix(query, past, bias)))
        if self.adapter is not None:
            if self.adapter_follows:
                read = self.attention_norm(x) if self.pre_norm else x
            x = x + self.adapter(read, view)
        x = x if self.pre_norm else self.attention_norm(x)
        x = self.residual(x, self.cross_attention_norm, partial(self.cross_attention, view=view))
        x = self.residual(x, self.feed_forward_norm, self.feed_forward)
        if not self.pointer_heads:
            return x, None
        return x, point(self.attention.scores(query, past, view.causal, slice(-self.pointer_heads, None)))
