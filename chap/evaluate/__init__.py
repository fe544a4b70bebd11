"""Smatch with a provably best alignment, the fine-grained metrics, and their statistics.

>>> import penman
>>> predicted = penman.decode("(w / want-01 :ARG0 (b / boy) :ARG1 (g / go-01))")
>>> gold = penman.decode("(x / want-01 :ARG0 (y / boy) :ARG1 (z / go-02 :ARG0 y))")
>>> report = score([predicted], [gold])
>>> report.smatch
Counts(matched=5, predicted=6, gold=7)
>>> report.pairs[0].alignment
{'w': 'x', 'b': 'y', 'g': 'z'}
>>> report.pairs[0].missing
[('z', 'instance', 'go-02'), ('z', 'arg0', 'y')]
"""

from chap.evaluate.align import Alignment, align
from chap.evaluate.counts import Counts, Mean, Score
from chap.evaluate.metrics import METRICS
from chap.evaluate.report import Pair, Report, Scoring, score
from chap.evaluate.statistics import Comparison, compare, interval
from chap.evaluate.triples import Triples

__all__ = [
    "METRICS",
    "Alignment",
    "Comparison",
    "Counts",
    "Mean",
    "Pair",
    "Report",
    "Score",
    "Scoring",
    "Triples",
    "align",
    "compare",
    "interval",
    "score",
]
