"""When two graphs are the same."""

from collections import defaultdict
from typing import Any

import penman


def same_graph(first: penman.Graph, second: penman.Graph) -> bool:
    """Whether two graphs have the same root and the same set of triples, up to the names of variables.

    >>> same_graph(penman.decode("(a / x :r (b / y) :s 1)"), penman.decode("(c / x :s 1 :r (d / y))"))
    True
    """
    import networkx

    def labelled(graph: penman.Graph) -> Any:
        """An undirected graph with labels on its nodes only: an edge becomes a node for each of its ends."""
        facts: dict[Any, set[Any]] = defaultdict(set, {graph.top: {("top", "")}})
        result = networkx.Graph()
        for source, role, value in (*graph.instances(), *graph.attributes()):
            facts[source].add((role, value))
        for edge in graph.edges():
            facts[edge, "tail"], facts[edge, "head"] = {("tail", edge.role)}, {("head", edge.role)}
            networkx.add_path(result, [edge.source, (edge, "tail"), (edge, "head"), edge.target])
        result.add_nodes_from((node, {"facts": ascii(sorted(own))}) for node, own in facts.items())
        # Nodes are told apart by their surroundings first, so that the exact search has little to try.
        hashes = networkx.weisfeiler_lehman_subgraph_hashes(result, node_attr="facts", iterations=12)
        networkx.set_node_attributes(result, {node: own[-1] for node, own in hashes.items()}, "colour")
        return result

    ours, theirs = (sorted(role for _, role, _ in set(graph.triples)) for graph in (first, second))
    return ours == theirs and networkx.vf2pp_is_isomorphic(labelled(first), labelled(second), "colour")
