"""The `Task` family."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import penman
from penman.model import Model

from chap.files import PathLike, find_files, read_lines, write_text
from chap.spec import Component
from chap.tasks.notation import (
    NO_SENTENCE,
    Malformed,
    format_entry,
    format_graph,
    read_entries,
    sentence_of,
    sound,
)

if TYPE_CHECKING:
    from chap.evaluate import Report

Edges = Sequence[tuple[int, str, int | str | None]]
"""The edges that search has written. A target is a node, a constant, or `None` if it is yet to come."""


class Task(Component):
    """A kind of graph. The defaults suit any rooted graph in PENMAN notation."""

    default_kind = "amr"

    notation: ClassVar[str] = "penman"
    """The name of what `format` writes."""
    model: ClassVar[Model] = Model()
    """penman's model of the roles, which says which of them are inverses."""
    suffix: ClassVar[re.Pattern[str] | None] = None
    """Finds the ending of a concept, such as its sense, that deserves a token of its own."""
    placeholder: ClassVar[str] = "empty"
    """The concept that keeps an input's place in a file when it has no graph."""
    fine_grained: ClassVar[bool] = False
    """Whether AMR's fine-grained metrics mean something for these graphs."""

    # Files

    def decode(self, lines: Iterable[str], source: str) -> Iterator[tuple[int, penman.Graph | Malformed]]:
        """Every entry in the lines of a file, readable or not, with the number of its line."""
        return read_entries(lines, self.model, source)

    @classmethod
    def recognises(cls, lines: Sequence[str]) -> bool:
        """Whether a file's first lines are in the task's own `notation`, and so are not plain sentences."""
        return False

    def entries(self, path: PathLike, need_sentence: bool = False) -> Iterator[penman.Graph | Malformed]:
        """Every entry of a file, folder or pattern. `-` is standard input."""
        for file in find_files(path):
            for line, entry in self.decode(read_lines(file), str(file)):
                lacking = need_sentence and isinstance(entry, penman.Graph) and not sentence_of(entry)
                yield Malformed(str(file), line, NO_SENTENCE, entry.metadata) if lacking else entry

    def read(self, path: PathLike) -> list[penman.Graph]:
        """The graphs there, with their metadata. A `DataError` lists the malformed entries."""
        return list(sound(self.entries(path)))

    def text(self, graph: penman.Graph) -> str:
        """One graph in the task's notation, without its metadata."""
        return format_graph(graph, self.model)

    def format(self, graph: penman.Graph) -> str:
        """One graph as an entry of a file, with its metadata."""
        return format_entry(graph, self.model)

    def write(self, path: PathLike, graphs: Iterable[penman.Graph]) -> None:
        """Write a file that `read` reads back."""
        write_text(path, "".join(f"{self.format(graph)}\n\n" for graph in graphs))

    def empty(self) -> penman.Graph:
        """The placeholder for an input without a graph."""
        return penman.Graph([("a", ":instance", self.placeholder)])

    # Learning

    def fitted(self, graphs: Iterable[penman.Graph]) -> Self:
        """The task with whatever it learns from a training corpus, in its fields."""
        return self

    def prepare(self, graph: penman.Graph) -> penman.Graph:
        """A corpus graph as the parser should learn to give it: with accents encoded as in its input."""
        variables = graph.variables()

        def composed(triple: Any) -> Any:
            source, role, target = triple
            constant = type(target) is str and (role == ":instance" or target not in variables)
            return source, role, unicodedata.normalize("NFC", target) if constant else target

        markers = {composed(triple): own for triple, own in graph.epidata.items()}
        return penman.Graph([*map(composed, graph.triples)], graph.top, markers, graph.metadata)

    def pack(self, graph: penman.Graph) -> penman.Graph:
        """The graph that a form writes for this one. It may be shorter, as long as `unpack` restores it."""
        return graph

    def unpack(self, graph: penman.Graph) -> penman.Graph:
        """The inverse of `pack`."""
        return graph

    # Scores

    def fault(self, graph: penman.Graph) -> str | None:
        """Why a graph is ill-formed for this task, if it is. Search never writes such a one."""
        return None

    def score(
        self, predicted: Iterable[penman.Graph | None], gold: Iterable[penman.Graph], **settings: Any
    ) -> "Report":
        """The score that chooses a model: by default, Smatch. `settings` go to `chap.evaluate.score`."""
        from chap.evaluate import score  # scipy is slow to import, and parsing does not need it

        return score(predicted, gold, **{"metrics": (), "placeholder": self.placeholder, **settings})

    # What search may write, in a packed graph

    fixed_concepts: ClassVar[tuple[str, ...]] = ()
    """All that `fixed_concept` returns. Each is one token, and stands nowhere else."""
    needs_suffix: ClassVar[bool] = False
    """Whether to ask `allows_concept`, which must then allow any word that ends in a `suffix`."""
    needs_edge: ClassVar[bool] = False
    """Whether a root alone is no graph."""

    def roles(self, concept: str) -> frozenset[str] | None:
        """The roles that a node may have. With `None`, any that `allows_role`, even one spelled in pieces."""
        return None

    def allows_role(self, role: str) -> bool:
        """Those refused here would not read back as they were meant."""
        plain = self.model.deinvert(("", role, ""))[1]
        return plain not in (":", ":instance") and not self.model.is_role_inverted(plain)

    def fixed_concept(self, role: str | None) -> str | None:
        """The one concept that a new node may have under a role, or as the root under `None`."""
        return None

    def allows_concept(self, concept: str) -> bool:
        """Whether a concept that is not fixed is whole."""
        return True

    def allows_constant(self, role: str) -> bool:
        """Whether a role may have a constant. An inverse role cannot."""
        return not self.model.is_role_inverted(role)

    def linkable(self, concepts: Mapping[int, str], edges: Edges) -> Collection[int]:
        """The earlier nodes that the last edge may point to."""
        return concepts
