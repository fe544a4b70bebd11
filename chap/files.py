"""Reading text, and writing files so that a failure leaves the old one in place."""

import glob
import io
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from chap.errors import DataError

PathLike = str | os.PathLike[str]

MAX_LINE = 1_000_000
"""The most characters in a line."""

PARTIAL = ".partial"
"""Ends the name of what is still being written."""

_SPARE = re.compile(rf"~$|{re.escape(PARTIAL)}($|[/\\])")  # backups, and unfinished output
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # a byte that is not UTF-8, or the NUL that UTF-16 is full of
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def read_lines(path: PathLike) -> Iterator[str]:
    """The lines of a UTF-8 file, or of standard input for `-`, without line ends or byte-order marks."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as data:
            text = io.TextIOWrapper(data, "utf-8", "surrogateescape")  # so that a fault is found in its line
            try:
                for number, line in enumerate(iter(lambda: text.readline(MAX_LINE + 2), ""), 1):
                    if _NOT_TEXT.search(line):
                        raise DataError(f"{path}, line {number}: this is not UTF-8; save the file as UTF-8")
                    if len(line := line.removesuffix("\n")) > MAX_LINE:
                        raise DataError(f"{path}, line {number}: it has more than {MAX_LINE:,} characters")
                    yield line.lstrip("\ufeff")
            finally:
                text.detach()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None


def find_files(path: PathLike) -> list[PathLike]:
    """The files of a folder or a pattern in the order of their names, or else just `path`."""
    name = os.fspath(path)
    if name != "-" and os.path.isdir(name):  # noqa: PTH112 (pathlib's raises for a name that is too long)
        pattern = f"{glob.escape(name)}{os.sep}*"
    elif not os.path.lexists(name) and glob.escape(name) != name:
        pattern = name
    else:
        return [path]
    found = sorted(each for each in glob.glob(pattern, recursive=True) if not _SPARE.search(each))  # noqa: PTH207
    files: list[PathLike] = [each for each in found if not Path(each).is_dir()]
    if len(files) < len(found) and not pattern.endswith(
        "**"
    ):  # they may be other splits, or more of this one
        inner = next(each for each in found if each not in files)
        raise DataError(
            f"{name} includes the folder {inner}; name one folder, or a pattern such as '*/*.txt'"
        )
    if not files:
        raise DataError(f"cannot read {name}: no file is there")
    return files


def require_apart(output: str, source: str | None) -> None:
    """Refuse an output that is a folder, or is one of the input files. Either may be `-`."""

    def identity(path: PathLike, stream: IO[str]) -> tuple[int, int] | None:
        try:
            status = os.fstat(stream.fileno()) if path == "-" else Path(path).stat()
        except OSError:
            return None
        return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None

    _require_no_folder(output)
    written = identity(output, sys.stdout)
    for file in find_files(source) if source and written else ():
        if identity(file, sys.stdin) == written:
            raise DataError(f"{file if output == '-' else output} is both the input and the output")


def _require_no_folder(path: PathLike) -> None:
    if os.path.isdir(path or ".") or str(path).endswith(os.sep):  # noqa: PTH112
        raise DataError(f"cannot write {path}: it is a folder")


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only if the block succeeds."""
    final = Path(path)
    _require_no_folder(path)
    try:
        if final.exists() and not final.is_file():  # a pipe or a device has nothing to lose
            yield final
        else:
            yield from _drafted(final.resolve())
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror or error}") from None


def _drafted(final: Path) -> Iterator[Path]:
    draft = final.with_name(f".{final.name}{PARTIAL}")
    final.parent.mkdir(parents=True, exist_ok=True)
    try:
        draft.touch()
        mode = (final if final.exists() else draft).stat().st_mode
        draft.chmod(mode | 0o200)
        yield draft
        with draft.open("r+b") as written:
            os.fsync(written.fileno())
        draft.chmod(mode)
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write a whole UTF-8 file, or leave it as it was."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def printable(text: str) -> str:
    """Text that a terminal shows and does not obey: control characters are spelled as escapes."""
    return _CONTROL.sub(lambda found: f"\\x{ord(found[0]):02x}", text)
