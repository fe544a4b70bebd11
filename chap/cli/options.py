"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from chap.files import printable
from chap.plugins import load_file


def note(message: str) -> None:
    """Tell the user something, on standard error."""
    typer.echo(printable(message), err=True)


def _load(paths: list[Path] | None) -> None:
    for path in paths or ():
        load_file(path)


Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin", metavar="FILE.py", callback=_load, help="Run this file first, to register its components."
    ),
]
