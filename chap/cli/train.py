"""`chap train`"""

from pathlib import Path
from typing import Annotated

import typer

from chap.cli.options import Plugins
from chap.errors import Interrupted


def train(
    recipe: Annotated[str, typer.Argument(help="A built-in recipe (see `chap list`) or a TOML file.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run's folder. By default, runs/RECIPE.")
    ] = None,
    overrides: Annotated[
        list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Change one field of the recipe.")
    ] = None,
    plugins: Plugins = None,
) -> None:
    """Train a parser. The same command again resumes an unfinished run.

    Example: chap train smoke --out runs/up --set model.mask=up
    """
    from chap import train as training

    try:
        training.train(training.Recipe.load(recipe, overrides or ()), out or Path("runs", Path(recipe).stem))
    except Interrupted as stop:
        typer.echo(str(stop), err=True)
        raise typer.Exit(128 + stop.signal) from None
