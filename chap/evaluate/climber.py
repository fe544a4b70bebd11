"""The smatch package's hill climber, for comparing with published figures. It may miss matches."""

from importlib.util import find_spec, module_from_spec
from random import Random
from typing import Any

from chap.evaluate.align import Alignment, scored
from chap.evaluate.triples import Triples


class _Seeded(Random):
    """Ignores the package's requests to reseed from the clock."""

    def seed(self, a: Any = None, version: int = 2) -> None:
        if a is not None:
            super().seed(a, version)


class Climber:
    """A private copy of the package, whose cache and random generator are global in the original."""

    def __init__(self) -> None:
        found: Any = find_spec("smatch")
        self._package: Any = module_from_spec(found)
        found.loader.exec_module(self._package)

    def __call__(self, predicted: Triples, gold: Triples) -> Alignment:
        self._package.random, self._package.match_triple_dict = _Seeded(0), {}
        mapping, _ = self._package.get_best_match(*_lists(predicted, "a"), *_lists(gold, "b"), "a", "b")
        return scored(predicted, gold, {i: j for i, j in enumerate(mapping) if j >= 0})


def _lists(graph: Triples, prefix: str) -> list[list[tuple[str, str, str]]]:
    return [
        [("instance", f"{prefix}{i}", graph.concepts.get(i, prefix)) for i in range(len(graph.variables))],
        [(role, f"{prefix}{i}", value) for i, role, value in sorted(graph.attributes)],
        [(role, f"{prefix}{i}", f"{prefix}{j}") for i, role, j in sorted(graph.edges)],
    ]
