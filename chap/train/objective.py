"""The paper's loss and learning-rate schedule."""

import math

from torch import Tensor
from torch.nn import functional as F

from chap.models import Batch, Output


def loss(output: Output, batch: Batch, pointer_weight: float) -> Tensor:
    """The mean loss on a token, plus a weight times the mean loss on a pointer. Forced moves carry none."""
    tokens = F.cross_entropy(output.logits.float(), batch.next_tokens)
    pointers = F.nll_loss(output.pointers, batch.next_pointers, reduction="sum") / max(len(batch.point), 1)
    return tokens + pointer_weight * pointers


def rate_factor(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate at a step, counted from 0: a linear rise, then half a cosine.

    >>> [round(rate_factor(step, steps=6, warmup=1 / 3), 2) for step in range(6)]
    [0.5, 1.0, 1.0, 0.85, 0.5, 0.15]
    """
    rising = round(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
