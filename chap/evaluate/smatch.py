"""Smatch through the smatch package's hill climber."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import smatch as climber

from chap.errors import DataError
from chap.evaluate.triples import Triples


class Counts(NamedTuple):
    """Triples matched, predicted and in the gold graphs."""

    matched: int
    predicted: int
    gold: int

    @property
    def precision(self) -> float:
        return self.matched / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.matched / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 2 * self.matched / max(self.predicted + self.gold, 1)

    def as_dict(self) -> dict[str, float]:
        """The counts and the three scores, which run from 0 to 1."""
        return {**self._asdict(), "precision": self.precision, "recall": self.recall, "f1": self.f1}


def smatch(predicted: Sequence[Triples], gold: Sequence[Triples]) -> Counts:
    """Smatch over a corpus."""
    if len(predicted) != len(gold):
        raise DataError(f"{len(predicted)} predicted graphs against {len(gold)} gold ones")
    state = random.getstate()  # the package reseeds the global generator
    try:
        matched = sum(_climb(ours, theirs) for ours, theirs in zip(predicted, gold, strict=True))
    finally:
        random.setstate(state)
    return Counts(matched, sum(graph.size for graph in predicted), sum(graph.size for graph in gold))


def _climb(predicted: Triples, gold: Triples) -> int:
    def lists(graph: Triples, prefix: str) -> list[list[tuple[str, str, str]]]:
        return [
            [("instance", f"{prefix}{i}", concept) for i, concept in enumerate(graph.concepts)],
            [(role, f"{prefix}{i}", value) for i, role, value in sorted(graph.attributes)],
            [(role, f"{prefix}{i}", f"{prefix}{j}") for i, role, j in sorted(graph.edges)],
        ]

    try:
        return climber.get_best_match(*lists(predicted, "a"), *lists(gold, "b"), "a", "b")[1]
    finally:
        climber.match_triple_dict.clear()
