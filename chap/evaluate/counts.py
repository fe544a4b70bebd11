"""Precision, recall and F1, kept as the counts behind them."""

from collections.abc import Iterable
from statistics import fmean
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


class Mean(NamedTuple):
    """Scores that are the means of each sentence's own, where `Counts` pools the sentences."""

    sentences: tuple[Counts, ...] = ()

    @classmethod
    def total(cls, parts: Iterable["Mean"]) -> "Mean":
        return cls(tuple(counts for part in parts for counts in part.sentences))

    @property
    def precision(self) -> float | None:
        return self._mean(counts.precision for counts in self.sentences)

    @property
    def recall(self) -> float | None:
        return self._mean(counts.recall for counts in self.sentences)

    @property
    def f1(self) -> float | None:
        return self._mean(counts.f1 for counts in self.sentences)

    def as_dict(self) -> dict[str, float | None]:
        """The pooled counts, and the three means."""
        means = {"precision": self.precision, "recall": self.recall, "f1": self.f1}
        return Counts.total(self.sentences).as_dict() | means

    def _mean(self, shares: Iterable[float | None]) -> float | None:
        return fmean(share or 0 for share in shares) if self.sentences else None


Score = Counts | Mean
