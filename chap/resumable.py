"""A long output file that an interrupted run can go on with.

Until it is whole, the file lies in the folder `NAME.partial`, beside a record of what it covers. So the old
`NAME` survives any failure, and a kill loses only what came after the last `add`.
"""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from chap.errors import DataError
from chap.files import PARTIAL, write_text
from chap.spec import Spec

_ENTRIES, _RECORD, _LOCK = "entries", "record.json", "lock"


class _Record(Spec):
    size: int
    sha256: str
    """Of the settings, and then of each input that the entries cover."""
    statuses: dict[str, int]


class Partial:
    """The entries so far. `statuses` counts them."""

    def __init__(self, folder: Path, settings: str) -> None:
        self.folder, self.statuses = folder, Counter[str]()
        self._digest = hashlib.sha256(settings.encode())

    def skip(self, inputs: Iterator[object]) -> None:
        """Take the inputs that an earlier run has covered, and drop what it wrote after them."""
        entries, size = self.folder / _ENTRIES, 0
        entries.touch()
        if (self.folder / _RECORD).exists():
            try:
                record = _Record.model_validate_json((self.folder / _RECORD).read_bytes())
            except ValueError:
                raise self._refusal("is damaged") from None
            self.statuses, size = Counter(record.statuses), record.size
            self._cover(islice(inputs, self.statuses.total()))
            if self._digest.hexdigest() != record.sha256:
                raise self._refusal("holds an interrupted run with another input, model or settings")
            if entries.stat().st_size < size:
                raise self._refusal("is damaged")
        os.truncate(entries, size)

    def add(self, inputs: Sequence[object], text: str, statuses: Iterable[str]) -> None:
        """Append the entries of some inputs, which must be plain data."""
        with (self.folder / _ENTRIES).open("ab") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
            size = file.tell()
        self._cover(inputs)
        self.statuses.update(statuses)
        record = _Record(size=size, sha256=self._digest.hexdigest(), statuses=self.statuses)
        write_text(self.folder / _RECORD, record.model_dump_json())

    def _cover(self, inputs: Iterable[object]) -> None:
        for each in inputs:
            self._digest.update(json.dumps(each).encode())

    def _refusal(self, cause: str) -> DataError:
        return DataError(f"{self.folder} {cause}; delete that folder to start again")


@contextmanager
def resumable(path: Path, settings: str) -> Iterator[Partial]:
    """A file that takes the place of `path` if the block succeeds. Only the same `settings` continue it."""
    final = path.resolve()
    folder = final.with_name(final.name + PARTIAL)
    ours = {_ENTRIES, _RECORD, _LOCK, f".{_RECORD}{PARTIAL}"}
    try:
        if folder.exists() and (not folder.is_dir() or {each.name for each in folder.iterdir()} - ours):
            raise DataError(f"cannot write {path}: {folder} is in the way")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(folder / _LOCK, timeout=0):
            try:
                yield Partial(folder, settings)
                if final.exists():
                    shutil.copymode(final, folder / _ENTRIES)
                (folder / _ENTRIES).replace(final)
                (folder / _RECORD).unlink(missing_ok=True)
            finally:
                if not (folder / _RECORD).exists():
                    shutil.rmtree(folder, ignore_errors=True)
    except Timeout:
        raise DataError(f"another process is writing {path}") from None
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror or error}") from None
