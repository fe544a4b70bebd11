"""CHAP parses sentences into meaning graphs, with causal hierarchical attention and pointers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from chap.errors import ChapError

if TYPE_CHECKING:
    from chap.parser import Ensemble, Parser, ParserSpec, Result

__all__ = ["ChapError", "Ensemble", "Parser", "ParserSpec", "Result"]


def __getattr__(name: str) -> Any:
    """Import the parser on first use, so that the lower layers load without torch."""
    if name in __all__:
        return getattr(import_module("chap.parser"), name)
    raise AttributeError(f"module 'chap' has no attribute {name!r}")
