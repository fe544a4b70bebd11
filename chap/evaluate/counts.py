"""Precision, recall and F1, kept as the counts behind them."""

from collections.abc import Iterable
from typing import NamedTuple


class Counts(NamedTuple):
    """Items matched, predicted and in the gold graphs. With nothing to score, the scores are `None`."""

    matched: int = 0
    predicted: int = 0
    gold: int = 0

    @classmethod
    def total(cls, parts: Iterable["Counts"]) -> "Counts":
        """The counts of a corpus, from those of its sentences."""
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def precision(self) -> float | None:
        return self._share(self.predicted)

    @property
    def recall(self) -> float | None:
        return self._share(self.gold)

    @property
    def f1(self) -> float | None:
        return self._share((self.predicted + self.gold) / 2)

    def as_dict(self) -> dict[str, float | None]:
        """The counts and the three scores, which run from 0 to 1."""
        return {**self._asdict(), "precision": self.precision, "recall": self.recall, "f1": self.f1}

    def _share(self, whole: float) -> float | None:
        return self.matched / (whole or 1) if self.predicted or self.gold else None
