"""What a parser gives for one sentence."""

from dataclasses import dataclass, field
from typing import Literal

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

    def entry(self) -> str:
        """The result as an entry of a file. An input without a graph keeps its place with a placeholder."""
        graph = self.graph or penman.Graph(
            [("a", ":instance", self.task.placeholder)], metadata={"snt": self.text}
        )
        metadata = graph.metadata if self.status == "ok" else {**graph.metadata, "status": self.status}
        return self.task.format(penman.Graph(graph.triples, graph.top, graph.epidata, metadata))
