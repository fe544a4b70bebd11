"""Scoring a corpus."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import penman

from chap.errors import DataError, SpecError
from chap.evaluate.align import Alignment, align
from chap.evaluate.climber import Climber
from chap.evaluate.counts import Counts, Mean, Score
from chap.evaluate.metrics import METRICS
from chap.evaluate.triples import TOP, Fact, Triples
from chap.spec import Spec, unknown


class Scoring(Spec):
    """The defaults are Smatch as defined. The rest is for comparing with published figures."""

    solver: Literal["exact", "smatch"] = "exact"
    """`smatch` aligns with that package's hill climber."""
    root_concept: bool = False
    """Whether the root triple holds the root's concept, as in older tools."""
    ignore_wiki: bool = False
    root_triple: bool = True
    mean: bool = False
    """Whether to average the sentences' scores, and not to pool their counts."""

    def __str__(self) -> str:
        solver = "exact alignment" if self.solver == "exact" else "the smatch package's hill climber"
        root = "root triple with its concept" if self.root_concept else "plain root triple"
        parts = solver, root if self.root_triple else "no root triple", *["mean of the sentences"] * self.mean
        return f"{', '.join(parts)}, :wiki {'ignored' if self.ignore_wiki else 'counted'}"

    def total(self, sentences: Iterable[Counts]) -> Score:
        return Mean(tuple(sentences)) if self.mean else Counts.total(sentences)


@dataclass(frozen=True)
class Pair:
    """Smatch for one sentence."""

    index: int
    predicted: Triples = field(repr=False)
    gold: Triples = field(repr=False)
    solution: Alignment = field(repr=False)

    @property
    def counts(self) -> Counts:
        return Counts(self.solution.matched, self.predicted.size, self.gold.size)

    @property
    def alignment(self) -> dict[str, str]:
        """Predicted variables to gold ones."""
        return {self.predicted.variables[i]: self.gold.variables[j] for i, j in self.solution.mapping.items()}

    @property
    def missing(self) -> list[Fact]:
        """The gold triples that were not matched, with the gold variables."""
        backward = {j: i for i, j in self.solution.mapping.items()}
        return self.gold.outside(self.predicted, backward).facts()

    @property
    def extra(self) -> list[Fact]:
        """The predicted triples that were not matched, with the predicted variables."""
        return self.predicted.outside(self.gold, self.solution.mapping).facts()


@dataclass(frozen=True)
class Report:
    """The scores of a corpus."""

    scoring: Scoring
    metrics: dict[str, Score]
    bounds: dict[str, Score]
    """For each metric in which a pair passed the work limit, the highest that its counts could be."""
    pairs: list[Pair] = field(repr=False)

    @property
    def smatch(self) -> Score:
        return self.metrics["smatch"]

    @property
    def empty(self) -> list[int]:
        """The indices of the sentences with no predicted graph."""
        return [pair.index for pair in self.pairs if not pair.predicted.size]

    def worst(self) -> list[Pair]:
        """The sentences by rising F1, and then by falling size."""
        return sorted(self.pairs, key=lambda pair: (pair.counts.f1 or 0, -pair.gold.size))

    def as_dict(self) -> dict[str, Any]:
        """The scores as plain data."""
        scores: dict[str, Any] = {name: counts.as_dict() for name, counts in self.metrics.items()}
        for name, bound in self.bounds.items():
            scores[name]["upper_bound"] = bound.as_dict()
        return scores | {"sentences": len(self.pairs), "settings": self.scoring.model_dump()}


def score(
    predicted: Iterable[penman.Graph | None],
    gold: Iterable[penman.Graph],
    *,
    metrics: Iterable[str] = tuple(METRICS),
    placeholder: str = "amr-empty",
    **settings: Any,
) -> Report:
    """Score each predicted graph against the gold one in its place. `settings` are fields of `Scoring`.

    `None`, or a graph of the `placeholder` alone, matches nothing and still counts against recall. Smatch is
    always among the metrics.
    """
    scoring, names = (
        Scoring.check(settings),
        dict.fromkeys(["smatch", *([metrics] if isinstance(metrics, str) else metrics)]),
    )
    for name in names:
        if name not in METRICS:
            raise SpecError(unknown("metric", name, METRICS))
    graphs = _paired(list(predicted), list(gold), scoring, placeholder)
    solve = align if scoring.solver == "exact" else Climber()
    report = Report(scoring, {}, {}, [])
    for name in names:
        parts, highest = [], []
        for index, both in enumerate(graphs):
            ours, theirs = map(METRICS[name].view, both)
            if isinstance(ours, Triples) and isinstance(theirs, Triples):
                pair = Pair(index, ours, theirs, solve(ours, theirs))
                parts.append(pair.counts)
                highest.append(pair.counts._replace(matched=pair.solution.bound))
                if name == "smatch":
                    report.pairs.append(pair)
            else:
                parts.append(Counts(len({*ours} & {*theirs}), len(ours), len(theirs)))
        report.metrics[name] = scoring.total(parts)
        if highest and highest != parts and scoring.solver == "exact":
            report.bounds[name] = scoring.total(highest)
    return report


def _paired(
    predicted: Sequence[penman.Graph | None], gold: Sequence[penman.Graph], scoring: Scoring, placeholder: str
) -> list[tuple[Triples, Triples]]:
    if len(predicted) != len(gold):
        raise DataError(
            f"{len(predicted)} against {len(gold)}: there must be as many predicted graphs as gold"
        )
    if not gold:
        raise DataError("there are no graphs to score")

    def triples(graph: penman.Graph) -> Triples:
        if not isinstance(graph, penman.Graph):
            raise DataError(f"expected a penman.Graph, but got a {type(graph).__name__}")
        found = Triples.of(graph, root_concept=scoring.root_concept, ignore_wiki=scoring.ignore_wiki)
        if scoring.root_triple:
            return found
        return found._replace(attributes=frozenset(each for each in found.attributes if each[1] != TOP))

    pairs = []
    for prediction, reference in zip(predicted, gold, strict=True):
        ours, theirs = Triples() if prediction is None else triples(prediction), triples(reference)
        missing = ours.concepts == {0: placeholder} != theirs.concepts
        pairs.append((Triples() if missing else ours, theirs))
    return pairs
