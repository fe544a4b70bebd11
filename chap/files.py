"""Reading text, and writing files so that a failure leaves the old one in place."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chap.errors import DataError

PathLike = str | os.PathLike[str]

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def read_lines(path: PathLike) -> list[str]:
    """The lines of a UTF-8 file, or of standard input for `-`, without line ends or byte-order marks."""
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise DataError(f"cannot read {path}: {error.strerror}") from None
    lines = []
    for number, line in enumerate(data.splitlines(), 1):  # as bytes, so that U+0085 does not end a line
        try:
            lines.append(
                line.replace(b"\0", b"\xff").decode("utf-8-sig")
            )  # no text has a NUL, but UTF-16 does
        except UnicodeDecodeError:
            raise DataError(f"{path}, line {number}: this is not UTF-8; save the file as UTF-8") from None
    return lines


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only if the block succeeds."""
    final = Path(path)
    if final.is_dir() or str(path).endswith(os.sep):
        raise DataError(f"cannot write {path}: it is a folder")
    try:
        if final.exists() and not final.is_file():  # a pipe or a device has nothing to lose
            yield final
        else:
            yield from _drafted(final.resolve())
    except OSError as error:
        raise DataError(f"cannot write {path}: {error.strerror or error}") from None


def _drafted(final: Path) -> Iterator[Path]:
    draft = final.with_name(f".{final.name}.partial")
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
