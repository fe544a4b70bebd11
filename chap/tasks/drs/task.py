"""The `drs` task."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import penman

from chap.errors import DataError
from chap.tasks.base import Edges, Task
from chap.tasks.drs import sbn
from chap.tasks.drs.inventory import BOX, CONCEPT, MEMBER, RELATIONS, ROLES, TO_BOX, UNLINKED
from chap.tasks.drs.layouts import NO_ID, Text, recognises, texts
from chap.tasks.drs.structure import Structure
from chap.tasks.notation import Malformed, one_line, read_entries, sentence_of

if TYPE_CHECKING:
    from chap.evaluate import Report

_OF_BOX = frozenset(f":{role}" for role in (MEMBER, UNLINKED, *RELATIONS))
_OF_CONCEPT = frozenset(f":{role}" for role in ROLES)
_TO_BOX = frozenset(f":{role}" for role in (UNLINKED, *RELATIONS, *TO_BOX))
_STATUS = "% ::status "


class DRS(Task):
    """Discourse representation structures, in the Parallel Meaning Bank's sequence box notation."""

    kind = "drs"
    notation = "sbn"
    suffix = re.compile(r"\.[nvarx]\.[0-9]+$")
    placeholder = "drs-empty"
    fixed_concepts = (BOX,)
    needs_suffix = needs_edge = True

    def decode(self, lines: Iterable[str], source: str) -> Iterator[tuple[int, penman.Graph | Malformed]]:
        """Sequence box notation in any of its layouts, or PENMAN."""
        held = list(lines)
        first = [*islice((line.strip() for line in held if line.strip()[:1] not in ("", "#")), 1), ""][0]
        if re.match(r"\(\s*\S+\s*/", first):
            return read_entries(held, self.model, source)
        return ((text.line, self._entry(text, source)) for text in texts(held))

    @classmethod
    def recognises(cls, lines: Sequence[str]) -> bool:
        return recognises(lines)

    def _entry(self, text: Text, source: str) -> penman.Graph | Malformed:
        if text.fault:
            return Malformed(source, text.line, text.fault, text.metadata)
        tokens, comment = sbn.split(text.lines[0])
        status = {"status": comment.removeprefix(_STATUS).strip()} if comment.startswith(_STATUS) else {}
        try:
            graph = self.empty() if status and not tokens else sbn.parse(*text.lines).graph()
        except DataError as error:
            return Malformed(source, text.line, str(error), text.metadata)
        graph.metadata = text.metadata | status
        return graph

    def text(self, graph: penman.Graph) -> str:
        return "" if graph == self.empty() else sbn.format(Structure.of(graph))

    def format(self, graph: penman.Graph) -> str:
        """A record of three lines. A status other than `ok` is a comment on the last."""
        name = re.sub(r"^(?=[%#(])|\s", "_", one_line(graph.metadata.get("id", ""))) or NO_ID
        status = graph.metadata.get("status", "empty" if graph == self.empty() else "")
        last = f"{self.text(graph)} {_STATUS}{one_line(status)}".strip() if status else self.text(graph)
        return "\n".join([name, one_line(sentence_of(graph) or "").replace("\t", " "), last])

    def pack(self, graph: penman.Graph) -> penman.Graph:
        return Structure.of(graph).renamed().graph(packed=True)

    def unpack(self, graph: penman.Graph) -> penman.Graph:
        return Structure.of(graph, packed=True).renamed().graph()

    def fault(self, graph: penman.Graph) -> str | None:
        try:
            return "the DRS has a cycle" if Structure.of(graph).has_cycle() else None
        except DataError as error:
            return str(error)

    def score(
        self, predicted: Iterable[penman.Graph | None], gold: Iterable[penman.Graph], **settings: Any
    ) -> "Report":
        """The mean of each sentence's F1, without the root triple. A cycle on either side scores 0."""
        ours = [None if graph is None or self.fault(graph) else _scored(graph) for graph in predicted]
        theirs = [penman.Graph() if self.fault(graph) else _scored(graph) for graph in gold]
        return super().score(ours, theirs, **{"root_triple": False, "mean": True, **settings})

    def roles(self, concept: str) -> frozenset[str]:
        return _OF_BOX if concept == BOX else _OF_CONCEPT

    def fixed_concept(self, role: str | None) -> str | None:
        return BOX if role is None or role in _TO_BOX else None

    def allows_concept(self, concept: str) -> bool:
        return CONCEPT.fullmatch(concept) is not None

    def allows_constant(self, role: str) -> bool:
        return role in _OF_CONCEPT and role not in _TO_BOX

    def linkable(self, concepts: Mapping[int, str], edges: Edges) -> Collection[int]:
        """Nodes of the right sort that close no cycle. A box may claim only those that no box has claimed."""
        source, role, _ = edges[-1]
        if role == f":{UNLINKED}":
            return ()
        barred, size = {source}, 0
        while len(barred) > size:
            size = len(barred)
            barred.update(start for start, _, target in reversed(edges) if target in barred)
        claimed = {target for start, _, target in edges if concepts[start] == BOX == concepts[source]}
        fitting = {node for node, concept in concepts.items() if (concept == BOX) == (role in _TO_BOX)}
        return fitting - barred - claimed


def _scored(graph: penman.Graph) -> penman.Graph:
    """What the meaning bank's scorer sees: no unlinked box, and only the last of two parallel edges."""
    labels, edges = Structure.of(graph).renamed()
    single = {(edge[0], edge[2]) if edge[2] in labels else edge: edge for edge in edges}
    return Structure(labels, [*single.values()]).graph(whole=False)
