"""Smatch and the fine-grained metrics of Damonte, Cohen and Satta (2017).

Each metric is a view of a graph: either triples, which are aligned, or a set of labels, which is intersected.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from chap.evaluate.triples import TOP, Triples

_SENSE, _ARGUMENT = re.compile(r"-[0-9]{2}$"), re.compile(r"arg[0-9]+")


def smatch(graph: Triples) -> Triples:
    """The whole graph, with `mod(a, b)` read as `domain(b, a)`."""
    edges = frozenset((j, "domain", i) if role == "mod" else (i, role, j) for i, role, j in graph.edges)
    return graph._replace(edges=edges)


def unlabeled(graph: Triples) -> Triples:
    """Every role made the same."""
    return graph._replace(
        attributes=frozenset((i, role if role == TOP else "", value) for i, role, value in graph.attributes),
        edges=frozenset((i, "", j) for i, _, j in graph.edges),
    )


def no_wsd(graph: Triples) -> Triples:
    """Every sense made `-01`."""
    return smatch(graph)._replace(
        concepts={i: _SENSE.sub("-01", concept) for i, concept in graph.concepts.items()},
        attributes=frozenset((i, r, _SENSE.sub("-01", v) if r == TOP else v) for i, r, v in graph.attributes),
    )


def concepts(graph: Triples) -> set[str]:
    return set(graph.concepts.values())


def named_entities(graph: Triples) -> set[str]:
    return _concepts_with("name", graph)


def negations(graph: Triples) -> set[str]:
    return _concepts_with("polarity", graph)


def wikification(graph: Triples) -> set[str]:
    return {value for _, role, value in graph.attributes if role == "wiki"}


def reentrancies(graph: Triples) -> Triples:
    """The edges into nodes that have two or more."""
    incoming = Counter(target for _, _, target in graph.edges)
    return _subgraph(graph, (edge for edge in graph.edges if incoming[edge[2]] > 1))


def srl(graph: Triples) -> Triples:
    """The `:ARGn` edges."""
    return _subgraph(graph, (edge for edge in graph.edges if _ARGUMENT.fullmatch(edge[1])))


def _concepts_with(wanted: str, graph: Triples) -> set[str]:
    return {graph.concepts.get(i, "") for i, role, _ in (*graph.attributes, *graph.edges) if role == wanted}


def _subgraph(graph: Triples, edges: Iterable[tuple[int, str, int]]) -> Triples:
    """The nodes touched, an edge for each (source, target), and the target's concept for each (source, role).

    Where several compete, the last in alphabetical order stays, whatever the order of the branches.
    """
    ordered = sorted((role, graph.concepts.get(j, ""), i, j) for i, role, j in edges)
    nodes = sorted({node for *_, i, j in ordered for node in (i, j)})
    new = {node: i for i, node in enumerate(nodes)}
    return Triples(
        {new[node]: graph.concepts.get(node, "") for node in nodes},
        frozenset({(i, role): (new[i], role, concept) for role, concept, i, _ in ordered}.values()),
        frozenset({(i, j): (new[i], role, new[j]) for role, _, i, j in ordered}.values()),
        tuple(graph.variables[node] for node in nodes),
    )


class Metric(NamedTuple):
    title: str
    view: Callable[[Triples], Triples | set[str]]


METRICS = {
    "smatch": Metric("Smatch", smatch),
    "unlabeled": Metric("Unlabeled", unlabeled),
    "no_wsd": Metric("No WSD", no_wsd),
    "concepts": Metric("Concepts", concepts),
    "named_entities": Metric("Named entities", named_entities),
    "negations": Metric("Negations", negations),
    "wikification": Metric("Wikification", wikification),
    "reentrancies": Metric("Reentrancies", reentrancies),
    "srl": Metric("SRL", srl),
}
