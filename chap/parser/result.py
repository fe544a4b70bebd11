"""What a parser gives for one sentence."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import penman

from chap.tasks import Task

Status = Literal["ok", "truncated", "empty", "too-long"]


@dataclass(frozen=True)
class Result:
    """A sentence with its graph, or with the reason that it has none."""

    text: str
    status: Status
    """`truncated`: the length budget closed the graph. `empty` and `too-long`: there is no graph."""
    task: Task = field(repr=False)
    graph: penman.Graph | None = None
    score: float | None = None
    """The log-probability of the graph's tokens and pointers."""
    alternatives: tuple["Result", ...] = field(default=(), repr=False)
    """The next best graphs, if any were asked for. No two are the same graph."""

    @property
    def penman(self) -> str | None:
        """The graph alone, in PENMAN notation."""
        if self.graph is None:
            return None
        return self.task.format(penman.Graph(self.graph.triples, self.graph.top, self.graph.epidata))

    def entry(self, fields: Mapping[str, Any] = {}) -> str:
        """The result as an entry of a file. An input without a graph keeps its place with a placeholder."""
        graph = self.graph or penman.Graph([("a", ":instance", self.task.placeholder)])
        own = {"snt": self.text} | ({} if self.status == "ok" else {"status": self.status})
        metadata = {
            name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            for name, value in _beside(fields, ("snt", "status")).items()
        }
        return self.task.format(penman.Graph(graph.triples, graph.top, graph.epidata, metadata | own))

    def json(self, fields: Mapping[str, Any] = {}) -> str:
        """The result as one line of JSON, after some other fields."""
        own = {name: getattr(self, name) for name in ("text", "status", "penman", "score")}
        return json.dumps(_beside(fields, own) | own)


def _beside(fields: Mapping[str, Any], taken: Collection[str]) -> dict[str, Any]:
    """The fields, with `input_` before a name that is taken."""

    def renamed(name: str) -> str:
        return renamed(f"input_{name}") if name in taken or name in fields else name

    return {renamed(name) if name in taken else name: value for name, value in fields.items()}
