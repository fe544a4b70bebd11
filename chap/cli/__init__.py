"""The `chap` command: thin commands over the library, which import torch only when they need it."""

import io
import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from chap.cli import check, listing, parse, score, train
from chap.cli.options import Plugins
from chap.errors import ChapError
from chap.files import printable

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(parse.parse)
app.command()(train.train)
app.command()(score.score)
app.command()(check.check)
app.command("list")(listing.list_all)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(version("chap-parser"))
        raise typer.Exit


@app.callback()
def options(
    plugins: Plugins = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Parse sentences into meaning graphs."""


def main() -> None:
    """Run a command. A user's mistake exits with 2 and one message on standard error."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch's large tensors then fault far fewer pages
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    logging.getLogger("penman").setLevel(logging.ERROR)  # its warnings name no file, and nothing is lost
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        app()
    except (ChapError, OSError) as error:  # such as a full disk under standard output
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
