"""Pointers: how the decoder reads the ones behind it, and predicts the next."""

import math

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from chap.models.cache import Cache
from chap.models.shape import Shape
from chap.spec import Spec


class Pointer(Spec):
    """The pointer encoder and the pointer head."""

    encoder: bool = True
    """Whether a token's input includes an encoding of the token that it points to."""
    layer: int = -1
    """The decoder layer whose self-attention predicts pointers, with -1 for the top one."""
    heads: PositiveInt = 4
    """How many of that layer's heads are averaged. They are its last, as `inplace` masks its first."""


class PointerEncoder(nn.Module):
    """An MLP on the token and position embedding of a pointed token. It starts at zero."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.positions = nn.Embedding(shape.positions, shape.width) if shape.buckets else None
        self.down = nn.Linear(shape.width, shape.width // 2)
        self.up = nn.Linear(shape.width // 2, shape.width)
        with torch.no_grad():
            self.up.weight.zero_()
            self.up.bias.zero_()

    def forward(self, embedded: Tensor, pointers: Tensor, cache: Cache | None) -> Tensor:
        """`[B, Q, D]` from the new positions' embeddings and pointers. Zero unless a pointer is above 0."""
        at = pointers.clamp(min=0)
        if cache is None:
            pointed = embedded.take_along_dim(at[..., None], dim=1)
        else:
            cache.target.put(self, embedded)
            pointed = cache.target.gather(self, at)[:, 0]
        if self.positions is not None:  # the backbone's embeddings hold no position
            pointed = pointed + self.positions(at)
        return self.up(nn.functional.gelu(self.down(pointed))) * (pointers > 0)[..., None]


def point(scores: Tensor) -> Tensor:
    """Log-probabilities `[B, Q, T]`: the mean attention of the heads whose scores these are."""
    finite = scores.clamp(min=-1e9)  # -inf has no gradient
    return finite.log_softmax(-1).logsumexp(1) - math.log(scores.shape[1])
