"""Any graph bank in PENMAN notation."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Self

import penman

from chap.tasks.base import Task


class Bank(Task):
    """Any rooted graphs in PENMAN notation, such as EDS or UMR. It learns the roles of its corpus."""

    kind = "penman"

    ending: re.Pattern[str] = re.compile(r"-[0-9]{2}$")
    """Finds the ending of a concept, such as its sense, that deserves a token of its own."""
    known_roles: tuple[str, ...] = ()
    """The roles that a parser may write. Training adds those of its corpus, each also as its inverse."""
    constant_roles: tuple[str, ...] = ()
    """Those of them that may have a constant."""

    @property
    def suffix(self) -> re.Pattern[str]:  # type: ignore[override]
        return self.ending

    def fitted(self, graphs: Iterable[penman.Graph]) -> Self:
        known, constant = set(self.known_roles), set(self.constant_roles)
        for graph in graphs:
            constant.update(role for _, role, _ in graph.attributes())
            known.update(
                name for _, role, _ in graph.edges() for name in (role, self.model.invert_role(role))
            )
        roles = sorted(filter(self.allows_role, known | constant))
        return self.check({**dict(self), "known_roles": roles, "constant_roles": sorted(constant)})

    @cached_property
    def _known(self) -> frozenset[str] | None:
        return frozenset(self.known_roles) or None

    def roles(self, concept: str) -> frozenset[str] | None:
        return self._known

    def allows_constant(self, role: str) -> bool:
        return super().allows_constant(role) and (role in self.constant_roles or not self.known_roles)
