"""How far a Smatch score can be trusted. Sentences are the unit that is resampled."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from chap.errors import DataError
from chap.evaluate.report import Report

Floats = NDArray[np.float64]


class Comparison(NamedTuple):
    """One system against another, on the same sentences."""

    difference: float
    """The first one's F1 minus the second one's."""
    interval: tuple[float, float]
    """The 95% interval of the difference, by a paired bootstrap."""
    p_value: float
    """The chance of a difference this large in either direction, if the systems were interchangeable."""


def interval(report: Report, *, samples: int = 1000, seed: int = 0) -> tuple[float, float]:
    """The 95% percentile bootstrap interval of Smatch F1."""
    return _middle(_f1(_bootstrap(_terms(report), samples, seed)))


def compare(first: Report, second: Report, *, samples: int = 10_000, seed: int = 0) -> Comparison:
    """A paired test, by approximate randomisation: a coin swaps each sentence's two predictions."""
    if [pair.gold for pair in first.pairs] != [pair.gold for pair in second.pairs]:
        raise DataError("a paired test needs two reports on the same gold graphs, with the same settings")
    ours, theirs = _terms(first), _terms(second)
    totals, changes, rng = (ours.sum(1), theirs.sum(1)), theirs - ours, np.random.default_rng(seed)
    difference = float(_f1(totals[0]) - _f1(totals[1]))
    swaps = np.array([changes @ (rng.random(len(first.pairs)) < 0.5) for _ in range(samples)])
    as_large = abs(_f1(totals[0] + swaps) - _f1(totals[1] - swaps)) >= abs(difference) - 1e-12
    resampled = _bootstrap(np.stack([ours, theirs]), samples, seed)
    spread = _middle(_f1(resampled[:, 0]) - _f1(resampled[:, 1]))
    return Comparison(difference, spread, (int(as_large.sum()) + 1) / (samples + 1))


def _terms(report: Report) -> Floats:
    """`[2, sentences]`: what each sentence adds to the numerator and the denominator of F1."""
    matched, predicted, gold = np.array([pair.counts for pair in report.pairs], float).T
    if report.scoring.mean:
        return np.stack([2 * matched / np.maximum(predicted + gold, 1), np.ones(len(gold))])
    return np.stack([2 * matched, predicted + gold])


def _bootstrap(terms: Floats, samples: int, seed: int) -> Floats:
    rng, count = np.random.default_rng(seed), terms.shape[-1]
    return np.array(
        [terms @ np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(samples)]
    )


def _f1(totals: Floats) -> Floats:
    return totals[..., 0] / np.maximum(totals[..., 1], 1)


def _middle(values: Floats) -> tuple[float, float]:
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)
