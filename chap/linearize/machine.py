"""The stack machine: an immutable state that reads a target one token at a time.

    tokens   (  alpha  :arg0  (  beta  )₁  )₂  :arg1
    stack    0  1      2               5       7       after the last token
    frames   0                                         the nodes still open

Decoding, masks, training and search all fold `State.advance`, so they cannot disagree. A token is a whole
symbol or a sub-word of one. Sets of positions are integers: bit `i` stands for position `i`.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

import penman

from chap.errors import DataError
from chap.linearize.symbols import NO_POINTER, Symbol, Syntax, Tag, Target


class Slot(Enum):
    """The part that the latest symbol plays."""

    START = auto()
    MARK = auto()
    ROLE = auto()
    CONCEPT = auto()
    CONSTANT = auto()
    MENTION = auto()


class Node(NamedTuple):
    """A node so far. It is known by the position where it starts."""

    variable: str = ""
    concept: str = ""
    mentions: tuple[int, ...] = ()
    """Where its concept starts, and then where each pointer to it does."""
    width: int = 0
    """How many tokens spell its concept."""


class Edge(NamedTuple):
    """An edge as written. Its target is a node, a constant, or `None` until it has been read."""

    source: int
    role: str
    target: int | str | None


class State(NamedTuple):
    """All that is known about a target after `length` positions."""

    syntax: Syntax
    length: int
    stack: int
    """The positions that are not yet composed."""
    children: int
    """The positions that the latest token composed, or 0 if it expands."""
    frames: tuple[int, ...]
    """The open nodes, outermost first."""
    due: tuple[Symbol, ...]
    """The rest of the head or tail that is being read."""
    slot: Slot
    nodes: Mapping[int, Node]
    edges: tuple[Edge, ...]

    @classmethod
    def start(cls, syntax: Syntax, length: int = 0) -> "State":
        """The state after `length` start tokens, which stay visible and are never composed."""
        return cls(syntax, length, (1 << length) - 1, 0, (), syntax.head, Slot.START, {}, ())

    @property
    def latest(self) -> int:
        """The position of the latest token, as a set."""
        return 1 << self.length - 1

    @property
    def finished(self) -> bool:
        """Whether the root is closed."""
        return not self.frames and not self.due

    @property
    def text(self) -> str | None:
        """The role, concept or constant that a further sub-word would extend."""
        if self.slot is Slot.ROLE:
            return self.edges[-1].role
        if self.slot is Slot.CONSTANT:
            return str(self.edges[-1].target)
        return self.nodes[self.frames[-1]].concept if self.slot is Slot.CONCEPT else None

    def expects(self) -> tuple[Tag, ...]:
        """The classes that the next symbol may have."""
        if self.due:
            return (self.due[0].tag,)
        if self.slot is Slot.ROLE:
            return (self.syntax.head[0].tag, Tag.LABEL, *([Tag.VARIABLE] if self.syntax.variables else []))
        return (Tag.ROLE, self.syntax.tail[0].tag) if self.frames else ()

    def advance(self, tag: Tag, text: str, pointer: int = NO_POINTER) -> "State":
        """The state after one more token."""
        here, stack, children = self.length, self.stack, 0
        frames, due, slot, nodes, edges = self.frames, self.due[1:], Slot.MARK, self.nodes, self.edges
        if tag is Tag.PIECE:
            due, slot = self.due, self.slot
            nodes, edges = self._extended(text)
        elif tag is Tag.ROLE:
            slot, edges = Slot.ROLE, (*edges, Edge(frames[-1], text, None))
        elif tag is Tag.CLOSE or tag is Tag.REDUCE:
            node = frames[-1] if tag is Tag.CLOSE else pointer
            nodes, edges = self.reduced(node)
            frames, due = frames[: frames.index(node)], self.syntax.tail[1:]
            children = stack >> node << node
        elif self.slot is Slot.ROLE and (known := self._referent(tag, text, pointer)) is not None:
            slot, edges = Slot.MENTION, self._aimed(known)
            nodes = {**nodes, known: nodes[known]._replace(mentions=(*nodes[known].mentions, here))}
        elif self.slot is Slot.ROLE and tag is not self.syntax.head[0].tag:
            slot, edges = Slot.CONSTANT, self._aimed(text)
        else:
            if self.slot is Slot.ROLE or self.slot is Slot.START:
                edges = self._aimed(here) if frames else edges
                frames, due, nodes = (*frames, here), self.syntax.head[1:], {**nodes, here: Node()}
            if tag is Tag.VARIABLE:
                nodes = {**nodes, frames[-1]: nodes[frames[-1]]._replace(variable=text)}
            elif tag is Tag.LABEL:
                slot = Slot.CONCEPT
                nodes = {**nodes, frames[-1]: Node(nodes[frames[-1]].variable, text, (here,), 1)}
        if tag is not Tag.ECHO:
            stack = stack ^ children | 1 << here
        return State(self.syntax, here + 1, stack, children, frames, due, slot, nodes, edges)

    def reduced(self, node: int) -> tuple[Mapping[int, Node], tuple[Edge, ...]]:
        """The nodes and edges once `node` closes.

        Where nothing marks the start of a node, each label is read as one until a `■` points past it. That
        shows it to be a constant, and the edges that followed it to belong to `node`.
        """
        skipped = {later: self.nodes[later].concept for later in self.frames[self.frames.index(node) + 1 :]}
        if not skipped:
            return self.nodes, self.edges
        edges = tuple(
            Edge(node if source in skipped else source, role, skipped.get(target, target))  # type: ignore[arg-type]
            for source, role, target in self.edges
        )
        return {start: kept for start, kept in self.nodes.items() if start not in skipped}, edges

    def tree(self) -> penman.Tree:
        """The graph of a finished state, nested as it was written, with variables named after concepts."""
        taken = {edge.target for edge in self.edges}  # a variable must not be spelled like a constant
        counts: Counter[str] = Counter()
        built: dict[int, tuple[str, list[tuple[str, Any]]]] = {}
        for start, node in self.nodes.items():
            letter = name = initial(node.concept)
            while name in taken:
                counts[letter] += 1
                name = f"{letter}{counts[letter] + 1}"
            taken.add(name)
            built[start] = (name, [("/", node.concept)])
        root = next(iter(built))
        placed = {root}
        for source, role, target in self.edges:
            value: Any = target
            if isinstance(target, int):
                value = built[target][0] if target in placed else built[target]
                placed.add(target)
            built[source][1].append((role, value))
        return penman.Tree(built[root])

    def _referent(self, tag: Tag, text: str, pointer: int) -> int | None:
        """The earlier node that this token mentions, if it does."""
        if tag is Tag.VARIABLE:
            return next((start for start, node in self.nodes.items() if node.variable == text), None)
        if pointer == NO_POINTER:
            return None
        for start, node in self.nodes.items():
            if pointer in node.mentions:
                return start
        raise DataError(f"position {self.length} points to {pointer}, where no concept or mention starts")

    def _aimed(self, target: int | str) -> tuple[Edge, ...]:
        source, role, _ = self.edges[-1]
        return (*self.edges[:-1], Edge(source, role, target))

    def _extended(self, text: str) -> tuple[Mapping[int, Node], tuple[Edge, ...]]:
        if self.slot is Slot.CONCEPT:
            variable, concept, mentions, width = self.nodes[self.frames[-1]]
            longer = Node(variable, concept + text, mentions, width + 1)
            return {**self.nodes, self.frames[-1]: longer}, self.edges
        if self.slot is Slot.ROLE:
            return self.nodes, (*self.edges[:-1], Edge(self.frames[-1], f"{self.text}{text}", None))
        return self.nodes, self._aimed(f"{self.text}{text}") if self.slot is Slot.CONSTANT else self.edges


def initial(concept: str) -> str:
    """The letter that a concept's variable starts with."""
    letter = concept[:1].lower()
    return letter if len(letter) == 1 and "a" <= letter <= "z" else "x"


def run(target: Target) -> Iterator[State]:
    """The state after each symbol of a target. A symbol that is out of place is a `DataError`."""
    state = State.start(target.syntax)
    for tag, symbol, pointer in zip(target.tags, target.symbols, target.pointers, strict=True):
        if tag not in state.expects() or (tag is Tag.REDUCE and pointer not in state.frames):
            raise DataError(f"the symbol {symbol!r} cannot stand at position {state.length} of a target")
        state = state.advance(tag, symbol, pointer)
        yield state
