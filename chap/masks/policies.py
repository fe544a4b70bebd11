"""The `MaskPolicy` family, and the paper's policies."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from chap.errors import SpecError
from chap.linearize import Form, State, Syntax, Target
from chap.linearize.machine import run
from chap.spec import Component


class MaskPolicy(Component):
    """Says which positions each token sees. The one method `row` serves both training and search."""

    default_kind = "down-double"

    form: ClassVar[str] = "down-single"
    """The form that a parser uses with this policy unless told otherwise."""
    any_form: ClassVar[bool] = True
    """If false, the policy fits only forms that close a node the way `form` does."""
    hides_composed: ClassVar[bool] = False
    """A promise that a composed position is never seen again."""
    composes_locally: ClassVar[bool] = False
    """A promise that a compose row sees exactly its children and itself."""

    @abstractmethod
    def row(self, state: State) -> int:
        """What the latest token sees, itself included: bit `i` is set if position `i` is visible."""

    def mask(self, target: Target) -> NDArray[np.bool_]:
        """The whole mask over a target's symbols: `[i, j]` is true if symbol `i` sees symbol `j`."""
        self.require(target.syntax)
        return unpack([self.row(state) for state in run(target)], len(target))

    def fits(self, syntax: Syntax) -> bool:
        """Whether this policy means what it says on targets of that syntax."""
        own = Form.named(self.form).syntax
        return self.any_form or [tag for tag, _ in syntax.tail] == [tag for tag, _ in own.tail]

    def require(self, syntax: Syntax) -> None:
        """Raise a `SpecError` with the reason, unless this policy fits that syntax."""
        if not self.fits(syntax):
            need, have = (
                " ".join(text for _, text in s.tail) for s in (Form.named(self.form).syntax, syntax)
            )
            raise SpecError(
                f"the {self.kind} mask needs a form that closes a node with {need!r}, such as {self.form}, "
                f"but this form closes it with {have!r}"
            )


def unpack(rows: Sequence[int], width: int) -> NDArray[np.bool_]:
    """Sets of positions as a boolean array `[len(rows), width]`."""
    size = (width + 7) // 8
    packed = np.frombuffer(b"".join(row.to_bytes(size, "little") for row in rows), np.uint8)
    return np.unpackbits(packed.reshape(len(rows), size), axis=1, count=width, bitorder="little").view(bool)


class Hierarchical(MaskPolicy):
    """Causal hierarchical attention: a closing token sees its children, and any other sees the stack."""

    any_form = False
    hides_composed = True
    composes_locally = True

    def row(self, state: State) -> int:
        return (state.children or state.stack) | state.latest


class DownDouble(Hierarchical):
    """The first closing bracket composes; the second expands and is never seen again."""

    kind = "down-double"
    form = "down-double"


class DownSingle(Hierarchical):
    """A closing bracket composes, and every other token expands."""

    kind = "down-single"


class Up(Hierarchical):
    """A square composes the span that it points to, and every other token expands."""

    kind = "up"
    form = "up"


class ExpandCausal(MaskPolicy):
    """Like down-single, but a token that expands also sees what was composed."""

    kind = "expand-causal"
    any_form = False
    composes_locally = True

    def row(self, state: State) -> int:
        return state.children | state.latest if state.children else (1 << state.length) - 1


class ComposeExpand(MaskPolicy):
    """Like down-single, but a closing bracket also sees the rest of the stack."""

    kind = "compose-expand"
    any_form = False
    hides_composed = True

    def row(self, state: State) -> int:
        return state.stack | state.children


class Causal(MaskPolicy):
    """Every token sees all before it: the baseline without structure."""

    kind = "causal"

    def row(self, state: State) -> int:
        return (1 << state.length) - 1
