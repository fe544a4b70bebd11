"""Adapters: the ways that a mask policy enters a pretrained decoder layer.

With `x` the layer's input, `SA` its causal self-attention, and `A` attention under the policy's mask:

    parallel   x + SA(x) + A(x)
    pipeline   u + A(u),  where u = x + SA(x)
    inplace    x + SA(x), with the mask on the first heads of SA
"""

from typing import ClassVar

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from chap.models.attention import Attention, View
from chap.models.dropout import Dropout
from chap.models.shape import Shape, heads_divide_width
from chap.spec import Component


class Adapter(Component):
    """Adds a module beside a decoder layer's self-attention, or masks some of its heads, or both."""

    default_kind = "parallel"

    follows: ClassVar[bool] = False
    """Whether the module reads the result of self-attention, and not its input."""

    layers: tuple[int, ...] | None = None
    """The decoder layers to adapt, with -1 for the top one. By default, all."""

    def build(self, shape: Shape) -> nn.Module | None:
        """A module for one layer, whose `forward(x, view)` is added to the residual stream."""
        return None

    @property
    def masked_heads(self) -> int:
        """How many of the backbone's own heads, from the first, take the policy's mask."""
        return 0

    def placed(self, shape: Shape) -> set[int]:
        """The numbers of the adapted layers."""
        layers = range(shape.decoder_layers) if self.layers is None else self.layers
        return {shape.decoder_layer(layer, "adapter.layers") for layer in layers}


class HierarchicalAttention(nn.Module):
    """The paper's adapter. It starts at zero, so that an untrained model equals its backbone."""

    def __init__(self, shape: Shape, width: int, heads: int) -> None:
        super().__init__()
        self.down = nn.Linear(shape.width, width)
        self.attention = Attention(width, heads, width // heads, dropout=shape.attention_dropout)
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, shape.width)
        self.dropout = Dropout(shape.dropout)
        with torch.no_grad():
            self.up.weight.zero_()
            self.up.bias.zero_()

    def forward(self, x: Tensor, view: View) -> Tensor:
        z = self.down(x)
        return self.dropout(self.up(self.norm(z + self.attention(z, view.visible, view.cache))))


class Bottleneck(Adapter):
    """The kinds that add the paper's module."""

    width: PositiveInt = 512
    heads: PositiveInt = 4

    _check = model_validator(mode="after")(heads_divide_width)

    def build(self, shape: Shape) -> nn.Module:
        return HierarchicalAttention(shape, self.width, self.heads)


class Parallel(Bottleneck):
    """Masked attention beside the backbone's self-attention."""

    kind = "parallel"


class Pipeline(Bottleneck):
    """Masked attention after the backbone's self-attention."""

    kind = "pipeline"
    follows = True


class Inplace(Adapter):
    """The mask on some of the backbone's own heads, with no new weights."""

    kind = "inplace"
    heads: PositiveInt = 4

    @property
    def masked_heads(self) -> int:
        return self.heads


class NoAdapter(Adapter):
    """The backbone's decoder as it is. The mask is not used."""

    kind = "none"
