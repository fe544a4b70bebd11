"""Loading other people's components. Defining a class registers it, so loading is only importing."""

import sys
from functools import cache
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from traceback import extract_tb

from chap.errors import SpecError

ENTRY_POINTS = "chap.plugins"
_FILE_PREFIX = "chap_plugin_"


@cache
def load_installed() -> None:
    """Import the modules that installed packages list as entry points."""
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            raise SpecError(f"the plug-in {entry.value} failed to load: {error!r}") from error


def load_file(path: Path) -> None:
    """Run a Python file as a module."""
    found = spec_from_file_location(f"{_FILE_PREFIX}{path.stem}", path)
    if not path.is_file() or found is None or found.loader is None:
        raise SpecError(f"the plug-in {path} is not a Python file")
    module = sys.modules[found.name] = module_from_spec(found)
    try:
        found.loader.exec_module(module)
    except Exception as error:
        lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == found.origin]
        where = "".join(f", line {line}," for line in lines[-1:])
        raise SpecError(
            f"the plug-in {path}{where} failed to load: {type(error).__name__}: {error}"
        ) from error


def origin(component: type) -> str | None:
    """Where someone else can get a component: a package's name, a file's name, or "" if that is unknown.

    The components of this package have no origin.
    """
    if component.__module__.startswith(_FILE_PREFIX):
        return f"{component.__module__.removeprefix(_FILE_PREFIX)}.py"
    package = component.__module__.partition(".")[0]
    if package == "chap":
        return None
    owners = (
        entry.dist for entry in entry_points(group=ENTRY_POINTS) if entry.module.split(".")[0] == package
    )
    return next((owner.name for owner in owners if owner), "")


def remedy(source: str) -> str:
    """What to do about a missing component, given its `origin`."""
    if source.endswith(".py"):
        return f"pass --plugin {source}, or import that file first"
    return f"install the package {source}" if source else "import the code that defines it first"
