"""A graph as the set of facts that Smatch counts."""

from typing import NamedTuple, Self

import penman

_NOT_INVERSES = frozenset({"consist-of", "prep-on-behalf-of", "prep-out-of"})


class Triples(NamedTuple):
    """Nodes are numbered from 0. Labels are in lower case, without their colon or quotes."""

    concepts: tuple[str, ...] = ()
    attributes: frozenset[tuple[int, str, str]] = frozenset()
    edges: frozenset[tuple[int, str, int]] = frozenset()

    @classmethod
    def of(cls, graph: penman.Graph) -> Self:
        """The triples of a graph, with `TOP` for its root."""
        instances = graph.instances()
        number = {variable: i for i, (variable, _, _) in enumerate(instances)}
        attributes = {(number[graph.top], "TOP", "top")}
        attributes |= {(number[s], r[1:].lower(), _plain(t)) for s, r, t in graph.attributes()}
        edges = set()
        for source, written, target in graph.edges():
            role = written[1:].lower()
            if role.endswith("-of") and role not in _NOT_INVERSES:
                source, role, target = target, role[:-3], source
            if role == "mod":
                source, role, target = target, "domain", source
            edges.add((number[source], role, number[target]))
        return cls(
            tuple(_plain(concept) for _, _, concept in instances), frozenset(attributes), frozenset(edges)
        )

    @property
    def size(self) -> int:
        """How many triples there are."""
        return len(self.concepts) + len(self.attributes) + len(self.edges)


def _plain(label: object) -> str:
    text = str(label)
    return (text[1:-1] if text.startswith('"') else text).lower()
