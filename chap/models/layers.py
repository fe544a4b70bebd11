"""The layers of the encoder and the decoder, in the variants that BART, mBART and T5 need."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chap.models.adapters import Adapter
from chap.models.attention import Attention, CrossAttention, View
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


def _attention_sizes(shape: Shape) -> tuple[int, int, int, bool, float, float | None]:
    return (
        shape.width,
        shape.heads,
        shape.head_width,
        shape.bias,
        shape.attention_dropout,
        shape.attention_scale,
    )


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
        self.attention, self.attention_norm = Attention(*_attention_sizes(shape)), norm(shape)
        self.feed_forward, self.feed_forward_norm = FeedForward(shape), norm(shape)
        self.dropout, self.pre_norm = Dropout(shape.dropout), shape.pre_norm

    def residual(self, x: Tensor, norm: nn.Module, block: Callable[[Tensor], Tensor]) -> Tensor:
        return x + self.dropout(block(norm(x))) if self.pre_norm else norm(x + self.dropout(block(x)))

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        x = self.residual(x, self.attention_norm, partial(self.attention, mask=mask))
        return self.residual(x, self.feed_forward_norm, self.feed_forward)


class DecoderLayer(EncoderLayer):
    """An encoder layer with attention to the source, and perhaps an adapter and the pointer head."""

    def __init__(self, shape: Shape, adapter: Adapter | None, pointer_heads: int) -> None:
        super().__init__(shape)
        self.cross_attention, self.cross_attention_norm = (
            CrossAttention(*_attention_sizes(shape)),
            norm(shape),
        )
        self.adapter = adapter.build(shape) if adapter else None
        self.adapter_follows = adapter.follows if adapter else False
        self.masked_heads = adapter.masked_heads if adapter else 0
        self.pointer_heads = pointer_heads

    def forward(self, x: Tensor, view: View) -> tuple[Tensor, Tensor | None]:  # type: ignore[override]
        """The layer's output, and its pointer log-probabilities if it predicts them."""
        read = self.attention_norm(x) if self.pre_norm else x
        query, key, value = self.attention.project(read, view.cache)
        x = x + self.dropout(self.attention.mix(query, key, value, self._bias(view)))
        if self.adapter is not None:
            if self.adapter_follows:
                read = self.attention_norm(x) if self.pre_norm else x
            x = x + self.adapter(read, view)
        x = x if self.pre_norm else self.attention_norm(x)
        x = self.residual(x, self.cross_attention_norm, partial(self.cross_attention, view=view))
        x = self.residual(x, self.feed_forward_norm, self.feed_forward)
        if not self.pointer_heads:
            return x, None
        last = slice(-self.pointer_heads, None)
        return x, point(query[:, last], key[:, last], view.causal[:, last], self.attention.scale)

    def _bias(self, view: View) -> Tensor:
        if not self.masked_heads:
            return view.causal
        free = torch.arange(self.attention.heads, device=view.visible.device) >= self.masked_heads
        return torch.where(view.visible | free[:, None, None], view.causal, -torch.inf)
