"""A graph as the set of facts that Smatch counts."""

import unicodedata
from collections.abc import Mapping
from typing import Any, NamedTuple

import penman
from penman.layout import appears_inverted

TOP = "TOP"  # no role is mistaken for it, as roles are in lower case
_NOT_INVERSES = frozenset({"consist-of", "prep-on-behalf-of", "prep-out-of"})

Fact = tuple[str, str, str]


class Triples(NamedTuple):
    """Nodes are numbered from 0. Labels are in lower case, without their colon or quotes."""

    concepts: Mapping[int, str] = {}
    attributes: frozenset[tuple[int, str, str]] = frozenset()
    edges: frozenset[tuple[int, str, int]] = frozenset()
    variables: tuple[str, ...] = ()
    """The name of each node."""

    @classmethod
    def of(cls, graph: penman.Graph, *, root_concept: bool = False, ignore_wiki: bool = False) -> "Triples":
        """The triples of a graph, with `TOP` on its root, and with no role inverted."""
        variables = tuple(dict.fromkeys(source for source, _, _ in graph.triples))
        number = {variable: i for i, variable in enumerate(variables)}
        concepts, attributes, edges = {}, set(), set()

        def inverted(*triple: Any) -> bool:
            """Whether penman has already taken an `-of` from this role."""
            return triple in graph.epidata and appears_inverted(graph, triple)

        for variable, written, value in graph.triples:
            node, role = number[variable], written[1:].lower()
            if role == "instance":
                concepts[node] = _plain(value)
            elif ignore_wiki and role == "wiki":
                continue
            elif value not in number:
                attributes.add((node, role, _plain(value)))
            elif (
                role.endswith("-of") and role not in _NOT_INVERSES and not inverted(variable, written, value)
            ):
                edges.add((number[value], role[:-3], node))
            elif f"{role}-of" in _NOT_INVERSES and inverted(variable, written, value):
                edges.add(
                    (number[value], f"{role}-of", node)
                )  # penman's default model took it for an inverse
            else:
                edges.add((node, role, number[value]))
        if graph.top in number:
            root = number[graph.top]
            attributes.add((root, TOP, concepts.get(root, "") if root_concept else "top"))
        return cls(concepts, frozenset(attributes), frozenset(edges), variables)

    @property
    def size(self) -> int:
        """How many triples there are."""
        return len(self.concepts) + len(self.attributes) + len(self.edges)

    def facts(self) -> list[Fact]:
        """Every triple, in a fixed order, with nodes under their names."""
        names = self.variables
        return [
            *((names[node], "instance", concept) for node, concept in self.concepts.items()),
            *((names[node], role, value) for node, role, value in sorted(self.attributes)),
            *((names[source], role, names[target]) for source, role, target in sorted(self.edges)),
        ]

    def outside(self, other: "Triples", mapping: Mapping[int, int]) -> "Triples":
        """The triples that `other` lacks, when `mapping` takes these nodes to its."""
        to = mapping.get
        return Triples(
            {i: concept for i, concept in self.concepts.items() if other.concepts.get(to(i, -1)) != concept},
            frozenset((i, r, v) for i, r, v in self.attributes if (to(i), r, v) not in other.attributes),
            frozenset((i, r, j) for i, r, j in self.edges if (to(i), r, to(j)) not in other.edges),
            self.variables,
        )


def _plain(label: object) -> str:
    text = unicodedata.normalize("NFC", str(label))
    return (text[1:-1] if text.startswith('"') else text).lower()
