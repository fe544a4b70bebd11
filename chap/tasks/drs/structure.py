"""A DRS as nodes and edges, and the two graphs that are made of it.

For `person.n.01 EQU speaker win.v.01 Agent -1 Time +1 time.n.08 TPR now`, the meaning bank's graph is

    (b0 / "box" :member (s0 / "person.n.01" :EQU "speaker")
                :member (s1 / "win.v.01" :Agent s0 :Time (s2 / "time.n.08" :TPR "now"))
                :member s2)

The packed graph, which a parser writes, drops the quotes and the last edge. In it, a concept that is no box's
`:member` belongs to the nearest box around it.
"""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple, Self

import penman

from chap.errors import DataError
from chap.tasks.drs.inventory import BOX, CONCEPT, INVERSES, MEMBER, RELATIONS, ROLES, UNLINKED, UNQUOTED
from chap.tasks.notation import MAX_DEPTH, Node

_BARE = re.compile(r'(?!#)[^\s"()/:~\\]+')
_LIKE_A_VARIABLE = re.compile(r"[bs][0-9]+")


class Structure(NamedTuple):
    """Boxes and concepts by variable, in order. An edge's target is a variable or a quoted string."""

    labels: dict[str, str]
    edges: list[tuple[str, str, str]]

    @classmethod
    def of(cls, graph: penman.Graph, packed: bool = False) -> Self:
        """The structure of a graph. One that sequence box notation could not say is a `DataError`."""
        nodes = penman.configure(graph).nodes()
        labels = {variable: _plain(dict(branches).get("/")) for variable, branches in nodes}
        edges, around = [], {nodes[0][0]: nodes[0][0]}
        for variable, branches in nodes:
            for role, value in branches:
                target = value[0] if isinstance(value, tuple) else str(value)
                if isinstance(value, tuple):
                    around[target] = target if labels[target] == BOX else around[variable]
                name, target = role[1:], target if target in labels or target[0] == '"' else quoted(target)
                if name.endswith("-of") and f"{name[:-3]}Of" in INVERSES:
                    edges.append((variable, f"{name[:-3]}Of", target))
                elif name.endswith("-of") and target in labels:
                    edges.append((target, name[:-3], variable))
                elif role != "/" and name != UNLINKED:
                    edges.append((variable, name, target))
        if packed:
            placed = {target: source for source, role, target in edges if role == MEMBER}
            members = [
                (placed.get(each, around[each]), MEMBER, each) for each in labels if labels[each] != BOX
            ]
            edges = members + [edge for edge in edges if edge[1] != MEMBER]
        structure = cls(labels, [*dict.fromkeys(edges)])
        structure._require_sayable()
        return structure

    @property
    def boxes(self) -> list[str]:
        return [variable for variable, label in self.labels.items() if label == BOX]

    def branches(self) -> dict[str, list[tuple[str, str]]]:
        """Each node's roles and targets."""
        found: dict[str, list[tuple[str, str]]] = {variable: [] for variable in self.labels}
        for source, role, target in self.edges:
            found[source].append((role, target))
        return found

    def has_cycle(self) -> bool:
        targets = {source: [target for _, target in own] for source, own in self.branches().items()}
        try:
            TopologicalSorter(targets).prepare()
        except CycleError:
            return True
        return False

    def renamed(self) -> "Structure":
        """The same, with boxes numbered from `b0` and concepts from `s0`."""
        concepts = [variable for variable, label in self.labels.items() if label != BOX]
        names = {
            old: f"{at}{i}" for at, own in (("b", self.boxes), ("s", concepts)) for i, old in enumerate(own)
        }
        edges = [(names[source], role, names.get(target, target)) for source, role, target in self.edges]
        return Structure({names[old]: label for old, label in self.labels.items()}, edges)

    def graph(self, packed: bool = False, whole: bool = True) -> penman.Graph:
        """The root is the first box that nothing points to. If `whole`, `:unlinked` leads to others."""
        branches, pointed = self.branches(), {target for *_, target in self.edges}
        around: dict[str, str] = {}

        def node(variable: str, box: str, depth: int) -> Node:
            if depth > MAX_DEPTH:
                raise DataError(f"its graph would nest more than {MAX_DEPTH} deep")
            label = self.labels[variable]
            around[variable] = box = variable if label == BOX else box
            written: list[tuple[str, Any]] = [
                ("/", label if packed and _BARE.fullmatch(label) else quoted(label))
            ]
            for role, target in branches[variable]:
                inverse = role in INVERSES and not packed and target in self.labels
                name = f":{role[:-2]}-of" if inverse else f":{role}"
                if target not in self.labels:
                    written.append((name, _packed_constant(role, target) if packed else target))
                elif target not in around:
                    written.append((name, node(target, box, depth + 1)))
                elif not (packed and role == MEMBER and around[target] == box):
                    written.append((name, target))
            return variable, written

        first, *others = sorted(self.boxes, key=pointed.__contains__)
        root = node(first, first, 1)
        root[1].extend((f":{UNLINKED}", node(box, box, 2)) for box in others if whole and box not in around)
        return penman.interpret(penman.Tree(root))

    def _require_sayable(self) -> None:
        parents = dict.fromkeys(self.labels, 0)
        for source, role, target in self.edges:
            to_box = self.labels.get(target) == BOX
            if self.labels[source] != BOX:
                fits = role in ROLES
            else:
                fits = role in RELATIONS if to_box else role == MEMBER and target in self.labels
                parents[target] = parents.get(target, 0) + 1
            if not fits:
                raise DataError(
                    f"{self.labels[source]} cannot have :{role} {self.labels.get(target, target)}"
                )
        for variable, label in self.labels.items():
            if label != BOX and not CONCEPT.fullmatch(label):
                raise DataError(f"{label!r:.40} is neither a box nor a concept such as win.v.01")
            if parents[variable] > 1 or (label != BOX and not parents[variable]):
                raise DataError(f"{label} {variable} belongs to {parents[variable]} boxes")
        if len(self.labels) < 2:
            raise DataError("the DRS is empty")


def is_unquoted(role: str, constant: str) -> bool:
    """Whether sequence box notation writes a constant, given here in quotes, without them."""
    return constant == '"?"' if role == "Name" else UNQUOTED.fullmatch(constant[1:-1]) is not None


def _packed_constant(role: str, constant: str) -> str:
    text = constant[1:-1]
    safe = _BARE.fullmatch(text) and text != BOX and not _LIKE_A_VARIABLE.fullmatch(text)
    return text if safe and is_unquoted(role, constant) else constant


def quoted(text: str) -> str:
    """Any text as a PENMAN string."""
    return '"' + re.sub(r'(["\\])', r"\\\1", text) + '"'


def _plain(label: object) -> str:
    text = str(label)
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if text[0] == '"' else text
