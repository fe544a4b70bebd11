"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from chap.plugins import load_file


def _load(paths: list[Path] | None) -> None:
    for path in paths or ():
        load_file(path)


Plugins = Annotated[
    list[Path] | None,
    typer.Option(
        "--plugin", metavar="FILE.py", callback=_load, help="Run this file first, to register its components."
    ),
]
