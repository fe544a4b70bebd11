"""Where a recipe's graphs are."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import penman
from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from chap.errors import DataError
from chap.spec import Spec
from chap.tasks import Malformed, Task
from chap.tasks.notation import sound

_DATA = "$CHAP_DATA"


class Download(Spec):
    """Where a public file comes from, when `CHAP_DATA` does not hold it."""

    url: str
    sha256: str


class Corpus(Spec):
    """A file, folder or pattern of graphs. In a recipe, a plain string is its `path`."""

    path: str
    download: Download | None = None
    """With this, `path` is looked for under `CHAP_DATA`, and then in the download cache."""
    tenths: tuple[Annotated[int, Field(ge=0, le=9)], ...] = tuple(range(10))
    """To split one corpus: takes the entries whose places, counted from 0, end in these digits."""

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": os.fspath(value)} if isinstance(value, str | os.PathLike) else value

    def locate(self) -> Path:
        """The file on this machine, downloaded and checked if need be."""
        if self.download is None:
            if _DATA in self.path and not os.environ.get("CHAP_DATA"):
                raise DataError(f"set CHAP_DATA to find {self.path[self.path.index(_DATA) :]}")
            return Path(self.path)
        import pooch

        url, sha256 = self.download.url, self.download.sha256
        if (root := os.environ.get("CHAP_DATA")) and (local := Path(root, self.path)).is_file():
            if pooch.file_hash(str(local)) != sha256:
                raise DataError(f"{local} is not the file that the recipe means: its SHA-256 is not {sha256}")
            return local
        try:
            return Path(pooch.retrieve(url, sha256, fname=f"{sha256}.txt", path=pooch.os_cache("chap")))
        except (OSError, ValueError) as error:
            raise DataError(
                f"cannot download {url} ({type(error).__name__}: {str(error)[:200]}). "
                f"Save that file as {self.path} in a folder, and set CHAP_DATA to the folder."
            ) from None

    def read(self, task: Task, skip: Callable[[str], None] | None = None) -> list[penman.Graph]:
        """The graphs as the task prepares them. Each must carry its sentence.

        Malformed entries are a `DataError`, unless there is a `skip` to tell how many are left out.
        """
        entries = list(task.entries(path := self.locate(), need_sentence=True))
        entries = [entry for place, entry in enumerate(entries) if place % 10 in self.tenths]
        faults = [entry for entry in entries if isinstance(entry, Malformed)]
        if skip and faults:
            skip(f"skipped {len(faults)} of the {len(entries)} entries in {path}, such as {faults[0]}")
            entries = [entry for entry in entries if not isinstance(entry, Malformed)]
        try:
            graphs = [task.prepare(graph) for graph in sound(entries)]
        except DataError as error:
            raise DataError(
                f"{error}\nmend these, or leave them out with --set data.skip_malformed=true"
            ) from None
        if not graphs:
            raise DataError(f"{path} holds no graphs")
        return graphs


class Weighted(Corpus):
    """A training corpus."""

    weight: PositiveFloat = 1
    """How many times each of its graphs comes in an epoch, on average."""


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


class Data(Spec):
    """The splits of a corpus."""

    train: Annotated[tuple[Weighted, ...], Field(min_length=1), BeforeValidator(_listed)]
    """One corpus, or a list."""
    dev: Corpus
    """Chooses the model that is kept."""
    test: Corpus | None = None
    """Parsed and scored once, at the end."""
    skip_malformed: bool = False
    """Leave out and count the entries that are malformed or have no sentence, and do not refuse the file."""
