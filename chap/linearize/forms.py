"""Forms: reversible ways to write a graph as a sequence.

For `(a / alpha :arg0 (b / beta) :arg1 (g / gamma :arg2 b))`:

    penman        ( a / alpha :arg0 ( b / beta ) :arg1 ( g / gamma :arg2 b ) )
    spring        ( <R0> alpha :arg0 ( <R1> beta ) :arg1 ( <R2> gamma :arg2 <R1> ) )
    down-single   ( alpha :arg0 ( beta ) :arg1 ( gamma :arg2 beta→4 ) )
    down-double   ( alpha :arg0 ( beta )₁ )₂ :arg1 ( gamma :arg2 beta→4 )₁ )₂ )₁ )₂
    up            alpha :arg0 beta ■→2 :arg1 gamma :arg2 beta→2 ■→5 ■→0

They differ only in their `Syntax`, so one encoder, one stack machine and one grammar serve them all.
"""

from abc import abstractmethod
from collections import deque
from string import ascii_lowercase
from typing import Literal

import penman
from penman.exceptions import LayoutError
from penman.layout import LayoutMarker

from chap.errors import DataError
from chap.linearize.machine import initial, run
from chap.linearize.symbols import NO_POINTER, Symbol, Syntax, Tag, Target
from chap.spec import Component
from chap.tasks import AMR, MAX_DEPTH, Task

OPEN, SLASH = Symbol(Tag.MARK, "("), Symbol(Tag.MARK, "/")
CLOSE, REDUCE = Symbol(Tag.CLOSE, ")"), Symbol(Tag.REDUCE, "■")
COMPOSE, EXPAND = Symbol(Tag.CLOSE, ")₁"), Symbol(Tag.ECHO, ")₂")
VARIABLE, CONCEPT = Symbol(Tag.VARIABLE), Symbol(Tag.LABEL)

NUMBERED = (tuple(f"<R{i}>" for i in range(512)),)
LETTERED = tuple((letter, *(f"{letter}{i}" for i in range(2, 21))) for letter in ascii_lowercase)

Branch = tuple[str, str]
"""A role as written, and a variable or constant."""
_AMR = AMR()


class Form(Component):
    """A reversible linearisation. A kind gives its `syntax`, and may `arrange` children in its own order."""

    @property
    @abstractmethod
    def syntax(self) -> Syntax:
        """How this form writes a node."""

    def arrange(self, branches: list[Branch]) -> list[Branch]:
        """The order in which one node's branches are written: by default, the corpus's."""
        return branches

    def encode(self, graph: penman.Graph, task: Task = _AMR) -> Target:
        """The target for a graph. Each node is spelled out at its first mention, so pointers go backward."""
        syntax = self.syntax
        root, concepts, branches = _layout(task.pack(graph), task)
        if syntax.capacity and len(concepts) > syntax.capacity:
            raise DataError(f"the graph has {len(concepts)} nodes, and this form names {syntax.capacity}")
        rows: list[tuple[str, int, int, Tag]] = []
        latest: dict[str, int] = {}
        names: dict[str, str] = {}

        def emit(tag: Tag, text: str, coref: int = NO_POINTER, struct: int = NO_POINTER) -> None:
            rows.append((text, coref, struct, tag))

        def write(value: str, depth: int) -> None:
            if value not in concepts:
                emit(Tag.LABEL, value)
            elif value in names:
                emit(Tag.VARIABLE, names[value])
            elif value in latest:
                emit(Tag.LABEL, concepts[value], coref=latest[value])
                latest[value] = len(rows) - 1
            else:
                spell_out(value, depth)

        def spell_out(node: str, depth: int) -> None:
            if depth > MAX_DEPTH:
                raise DataError(f"the graph's nodes nest more than {MAX_DEPTH} deep")
            start = len(rows)
            for tag, text in syntax.head:
                if tag is Tag.VARIABLE:
                    fresh, letter = syntax.fresh(set(names.values())), initial(concepts[node])
                    text = names[node] = next((name for name in fresh if name[0] == letter), fresh[0])
                elif tag is Tag.LABEL:
                    text, latest[node] = concepts[node], len(rows)
                emit(tag, text)
            for role, value in self.arrange(branches[node]):
                emit(Tag.ROLE, role)
                write(value, depth + 1)
            for tag, text in syntax.tail:
                emit(tag, text, struct=start if tag is Tag.REDUCE else NO_POINTER)

        spell_out(root, 1)
        symbols, coref, struct, tags = zip(*rows, strict=True)
        return Target(symbols, coref, struct, tags, syntax)

    def decode(self, target: Target, task: Task = _AMR) -> penman.Graph:
        """The graph of a target, with the target's nesting and order as its layout."""
        last = deque(run(target), maxlen=1)
        if not last or not last[0].finished:
            raise DataError("the target ends before its root is closed")
        return task.unpack(penman.interpret(last[0].tree(), task.model))


def _layout(graph: penman.Graph, task: Task) -> tuple[str, dict[str, str], dict[str, list[Branch]]]:
    """The root, and each node's concept and branches as written, without alignments or repeated triples."""
    concepts = {variable: str(concept) for variable, _, concept in graph.instances() if concept is not None}
    triples = list(dict.fromkeys(graph.triples))
    if not concepts or concepts.keys() != graph.variables() or any(value is None for *_, value in triples):
        raise DataError("every node of a graph needs a concept, and every role a value")
    if len(concepts) != sum(role == ":instance" for _, role, _ in triples):
        raise DataError("a node of the graph has two concepts")
    markers = {
        triple: [marker for marker in markers if isinstance(marker, LayoutMarker)]
        for triple, markers in graph.epidata.items()
    }
    try:
        tree = penman.configure(penman.Graph(triples, graph.top, markers), model=task.model)
    except LayoutError:
        raise DataError("the graph is not connected") from None
    branches = {
        variable: [(role, str(to[0] if type(to) is tuple else to)) for role, to in written if role != "/"]
        for variable, written in tree.nodes()
    }
    return tree.node[0], concepts, {variable: branches.get(variable, []) for variable in concepts}


class Layered(Form):
    """The paper's own forms, which write coreference either way."""

    coref: Literal["pointer", "inline"] = "pointer"
    """As a layer of pointers, or as variables in the base layer."""

    def _syntax(self, opening: tuple[Symbol, ...], tail: tuple[Symbol, ...]) -> Syntax:
        if self.coref == "inline":
            return Syntax((*opening, VARIABLE, CONCEPT), tail, NUMBERED)
        return Syntax((*opening, CONCEPT), tail)


class DownDouble(Layered):
    """Top-down, with one closing bracket that composes and a second that expands."""

    kind = "down-double"

    @property
    def syntax(self) -> Syntax:
        return self._syntax((OPEN,), (COMPOSE, EXPAND))


class DownSingle(Layered):
    """Top-down, with one closing bracket."""

    kind = "down-single"

    @property
    def syntax(self) -> Syntax:
        return self._syntax((OPEN,), (CLOSE,))


class Up(Layered):
    """Bottom-up, with no brackets: a square closes each node and points to its start."""

    kind = "up"

    @property
    def syntax(self) -> Syntax:
        return self._syntax((), (REDUCE,))


class Spring(Form):
    """SPRING's depth-first form, with numbered variables."""

    kind = "spring"

    @property
    def syntax(self) -> Syntax:
        return Syntax((OPEN, VARIABLE, CONCEPT), (CLOSE,), NUMBERED)


class Penman(Form):
    """PENMAN notation, with variables named after their concepts."""

    kind = "penman"

    @property
    def syntax(self) -> Syntax:
        return Syntax((OPEN, VARIABLE, SLASH, CONCEPT), (CLOSE,), LETTERED)
