"""The step interface: all that search knows of a model, be it a network, a fake or an ensemble."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from chap.linearize import Move, Prefix


class Step(NamedTuple):
    """One hypothesis, a move longer than one of the last step's."""

    parent: int
    """Its parent's place in the last step, or its sentence's place in the batch on the first."""
    move: Move | None
    """`None` on the first step, when the prefix holds only the start tokens."""
    prefix: Prefix


class Scores(NamedTuple):
    """Log-probabilities of what comes next, with a row for each step whose next move is not forced."""

    tokens: Tensor
    """`[rows, vocabulary]`"""
    pointers: Tensor | None
    """`[rows, positions so far]`, or `None` from a model without pointers."""


class Stepper(Protocol):
    """A model that is decoding one batch of sentences. All prefixes in a call have the same length."""

    def __call__(self, steps: Sequence[Step]) -> Scores: ...
