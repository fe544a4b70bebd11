"""The `Task` family."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

import penman
from penman.model import Model

from chap.errors import DataError
from chap.files import PathLike, read_lines, write_text
from chap.spec import Component
from chap.tasks.notation import Malformed, format_entry, read_entries

if TYPE_CHECKING:
    from chap.evaluate import Report

_ERRORS_SHOWN = 20


class Task(Component):
    """A kind of graph. The defaults suit any rooted graph in PENMAN notation."""

    default_kind = "amr"

    model: ClassVar[Model] = Model()
    """penman's model of the roles, which says which of them are inverses."""
    suffix: ClassVar[re.Pattern[str] | None] = None
    """Finds the ending of a concept, such as its sense, that deserves a token of its own."""
    placeholder: ClassVar[str] = "empty"
    """The concept that keeps an input's place in a file when it has no graph."""

    def entries(self, path: PathLike) -> list[penman.Graph | Malformed]:
        """Every entry of a file, readable or not."""
        return list(read_entries(read_lines(path), self.model, str(path)))

    def read(self, path: PathLike) -> list[penman.Graph]:
        """The graphs of a file, with their metadata. Any malformed entry is a `DataError`."""
        entries = self.entries(path)
        faults = [str(entry) for entry in entries if isinstance(entry, Malformed)]
        if len(faults) > _ERRORS_SHOWN:
            faults[_ERRORS_SHOWN:] = [f"and {len(faults) - _ERRORS_SHOWN} more malformed entries"]
        if faults:
            raise DataError("\n".join(faults))
        return [entry for entry in entries if isinstance(entry, penman.Graph)]

    def format(self, graph: penman.Graph) -> str:
        """One graph as text, under its metadata."""
        return format_entry(graph, self.model)

    def write(self, path: PathLike, graphs: Iterable[penman.Graph]) -> None:
        """Write a file that `read` reads back."""
        write_text(path, "".join(f"{self.format(graph)}\n\n" for graph in graphs))

    def prepare(self, graph: penman.Graph) -> penman.Graph:
        """A corpus graph as the parser should learn to write it."""
        return graph

    def score(self, predicted: Iterable[penman.Graph | None], gold: Iterable[penman.Graph]) -> "Report":
        """The score that chooses a model: by default, Smatch."""
        from chap.evaluate import score  # scipy is slow to import, and parsing does not need it

        return score(predicted, gold, metrics=())

    def allows_role(self, role: str) -> bool:
        """Whether search may write this role. Those refused here would not read back as they were meant."""
        plain = self.model.deinvert(("", role, ""))[1]
        return plain not in (":", ":instance") and not self.model.is_role_inverted(plain)

    def allows_constant(self, role: str) -> bool:
        """Whether search may give this role a constant. An inverse role cannot have one."""
        return not self.model.is_role_inverted(role)
