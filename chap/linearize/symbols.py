"""What targets are made of."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

NO_POINTER = -1
NO_ANTECEDENT = 0
"""Among sub-word ids, a pointer to the start token says that a label is not a mention."""


class Tag(Enum):
    """The lexical class of a symbol."""

    MARK = auto()
    """Fixed punctuation that starts a node or stands inside its head: `(` and `/`."""
    CLOSE = auto()
    """Composes the innermost open node: `)` and `)₁`."""
    REDUCE = auto()
    """Composes the open node that it points to: `■`."""
    ECHO = auto()
    """Follows a composition, and is never seen again: `)₂`."""
    VARIABLE = auto()
    ROLE = auto()
    LABEL = auto()
    """A concept, a constant or a mention, bare or in quotes."""
    PIECE = auto()
    """A sub-word that continues the role or label before it."""


class Symbol(NamedTuple):
    """A piece of text with its class. In a `Syntax`, empty text is a slot that the graph fills."""

    tag: Tag
    text: str = ""


@dataclass(frozen=True)
class Syntax:
    """How a node is written: its `head`, then each role with its value, then its `tail`."""

    head: tuple[Symbol, ...]
    tail: tuple[Symbol, ...]
    variables: tuple[tuple[str, ...], ...] = ()
    """Series of variable names, each used in order. With none, coreference is written as pointers."""

    @property
    def marks(self) -> tuple[Symbol, ...]:
        """The fixed symbols."""
        return tuple(symbol for symbol in self.head + self.tail if symbol.text)

    @property
    def capacity(self) -> int | None:
        """How many nodes can be named, or `None` if they need no names."""
        return sum(map(len, self.variables)) or None

    def fresh(self, used: set[str]) -> list[str]:
        """The next unused variable of each series."""
        names = (next((name for name in series if name not in used), None) for series in self.variables)
        return [name for name in names if name]


@dataclass(frozen=True)
class Target:
    """A linearised graph, in the paper's three layers. Pointers are positions, or -1 for none."""

    symbols: tuple[str, ...]
    coref: tuple[int, ...]
    """For a later mention of a node, the position of the nearest earlier one."""
    struct: tuple[int, ...]
    """For a `■`, the position where its node starts."""
    tags: tuple[Tag, ...]
    """What each symbol is, so that a constant spelled `■` or `<R1>` stays a constant."""
    syntax: Syntax

    @property
    def pointers(self) -> tuple[int, ...]:
        """Both pointer layers in one, as no symbol has two pointers."""
        return tuple(map(max, self.coref, self.struct))

    def __len__(self) -> int:
        return len(self.symbols)

    def __str__(self) -> str:
        pairs = zip(self.symbols, self.pointers, strict=True)
        return " ".join(symbol if to == NO_POINTER else f"{symbol}→{to}" for symbol, to in pairs)

    def __repr__(self) -> str:
        return f"<Target {self}>"
