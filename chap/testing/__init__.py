"""Checks for a plug-in's author to run on their own component. Needs `chap-parser[testing]`.

Each check raises an `AssertionError` with a small failing example. The project's own suite runs the same
checks on every registered kind.
"""

from chap.testing.contracts import (
    check_adapter,
    check_decoder,
    check_form,
    check_graph,
    check_mask,
    check_parser,
    check_task,
)
from chap.testing.fakes import FakeStepper, random_walk, tiny_parser
from chap.testing.strategies import graphs, labels, roles

__all__ = [
    "FakeStepper",
    "check_adapter",
    "check_decoder",
    "check_form",
    "check_graph",
    "check_mask",
    "check_parser",
    "check_task",
    "graphs",
    "labels",
    "random_walk",
    "roles",
    "tiny_parser",
]
