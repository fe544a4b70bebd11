"""The step interface: all that search knows of a model, be it a network, a fake or an ensemble."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from chap.linearize import Move, Prefix


class Step(NamedTuple):
    """A hypothesis that has a choice to make."""

    sentence: int
    parent: int | None
    """Its parent's place in the last step, or `None` if its sentence just joined."""
    path: Sequence[tuple[Move, Prefix]]
    """The move chosen since, and then any forced ones, each with the prefix after it."""
    prefix: Prefix


class Scores(NamedTuple):
    """Log-probabilities of what comes next, with a row for each step."""

    tokens: Callable[[list[int]], Tensor]
    """`[rows, vocabulary]` for some of the rows. Search asks only for those that it needs."""
    pointers: Tensor | None = None
    """`[rows, positions]`, or `None` from a model without pointers."""
    glance: Tensor | None = None
    """A cheap estimate, `[rows, 1 + n]`: a bound for every other id, and then the last `n` ids."""


class Stepper(Protocol):
    """A model that is decoding some sentences, which may join and finish at any step."""

    def __call__(self, steps: Sequence[Step]) -> Scores: ...


def ensemble(steppers: Sequence[Stepper]) -> Stepper:
    """The mean log-probabilities of several models that share a form and a vocabulary."""

    def step(steps: Sequence[Step]) -> Scores:
        tokens, pointers, glances = zip(*(stepper(steps) for stepper in steppers), strict=True)
        return Scores(
            lambda rows: _mean([member(rows) for member in tokens]),
            *(_mean_if_all(parts) for parts in (pointers, glances)),
        )

    return step


def _mean(parts: Sequence[Tensor]) -> Tensor:
    return torch.stack([part.to(parts[0].device) for part in parts]).mean(0)


def _mean_if_all(parts: Sequence[Tensor]) -> Tensor | None:
    return None if any(part is None for part in parts) else _mean(parts)
