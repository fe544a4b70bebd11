"""The `Task` family."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import penman
from penman.model import Model

from chap.files import PathLike, find_files, read_lines, write_text
from chap.spec import Component
from chap.tasks.notation import Malformed, format_entry, read_entries, sound

if TYPE_CHECKING:
    from chap.evaluate import Report


class Task(Component):
    """A kind of graph. The defaults suit any rooted graph in PENMAN notation."""

    default_kind = "amr"

    model: ClassVar[Model] = Model()
    """penman's model of the roles, which says which of them are inverses."""
    suffix: ClassVar[re.Pattern[str] | None] = None
    """Finds the ending of a concept, such as its sense, that deserves a token of its own."""
    placeholder: ClassVar[str] = "empty"
    """The concept that keeps an input's place in a file when it has no graph."""

    def entries(self, path: PathLike, need_sentence: bool = False) -> Iterator[penman.Graph | Malformed]:
        """Every entry of a file, folder or pattern, readable or not. `-` is standard input."""
        for file in find_files(path):
            yield from read_entries(read_lines(file), self.model, str(file), need_sentence)

    def read(self, path: PathLike) -> list[penman.Graph]:
        """The graphs there, with their metadata. A `DataError` lists the malformed entries."""
        return list(sound(self.entries(path)))

    def format(self, graph: penman.Graph) -> str:
        """One graph as text, under its metadata."""
        return format_entry(graph, self.model)

    def write(self, path: PathLike, graphs: Iterable[penman.Graph]) -> None:
        """Write a file that `read` reads back."""
        write_text(path, "".join(f"{self.format(graph)}\n\n" for graph in graphs))

    def prepare(self, graph: penman.Graph) -> penman.Graph:
        """A corpus graph as the parser should learn to write it: with accents encoded as in its input."""
        variables = graph.variables()

        def composed(triple: Any) -> Any:
            source, role, target = triple
            constant = type(target) is str and (role == ":instance" or target not in variables)
            return source, role, unicodedata.normalize("NFC", target) if constant else target

        markers = {composed(triple): own for triple, own in graph.epidata.items()}
        return penman.Graph([*map(composed, graph.triples)], graph.top, markers, graph.metadata)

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
