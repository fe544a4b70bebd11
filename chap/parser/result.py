"""What a parser gives for one sentence."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from penman import Graph

from chap.tasks import Task
from chap.tasks.notation import format_entry, format_graph

Status = Literal["ok", "truncated", "empty", "too-long"]


@dataclass(frozen=True)
class Result:
    """A sentence with its graph, or with the reason that it has none."""

    text: str
    status: Status
    """`truncated`: the length budget closed the graph. `empty` and `too-long`: there is no graph."""
    task: Task = field(repr=False)
    graph: Graph | None = None
    score: float | None = None
    """The log-probability of the graph's tokens and pointers."""
    alternatives: tuple["Result", ...] = field(default=(), repr=False)
    """The next best graphs, if any were asked for. No two are the same graph."""

    @property
    def penman(self) -> str | None:
        """The graph alone, in PENMAN notation."""
        return None if self.graph is None else format_graph(self.graph, self.task.model)

    def entry(self, fields: Mapping[str, Any] = {}, penman: bool = False) -> str:
        """The result as an entry of a file, in the task's notation or else in `penman`.

        An input without a graph keeps its place with a placeholder.
        """
        graph = self.graph or self.task.empty()
        own = {"snt": self.text} | ({} if self.status == "ok" else {"status": self.status})
        metadata = {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in _beside(fields, ("snt", "status")).items()
        }
        whole = Graph(graph.triples, graph.top, graph.epidata, metadata | own)
        return format_entry(whole, self.task.model) if penman else self.task.format(whole)

    def json(self, fields: Mapping[str, Any] = {}) -> str:
        """The result as one line of JSON, after some other fields."""
        own = {name: getattr(self, name) for name in ("text", "status", "penman", "score")}
        if self.task.notation not in own:
            own[self.task.notation] = self.graph and self.task.text(self.graph)
        return json.dumps(_beside(fields, own) | own)


def _beside(fields: Mapping[str, Any], taken: Collection[str]) -> dict[str, Any]:
    """The fields, with `input_` before a name that is taken."""

    def renamed(name: str) -> str:
        return renamed(f"input_{name}") if name in taken or name in fields else name

    return {renamed(name) if name in taken else name: value for name, value in fields.items()}
