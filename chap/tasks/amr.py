"""Abstract Meaning Representation."""

import re

import penman
from penman.models import amr

from chap.tasks.base import Task


class AMR(Task):
    """Abstract Meaning Representation, learnt without `:wiki` links."""

    kind = "amr"
    model = amr.model
    suffix = re.compile(r"-[0-9]{2}$")
    placeholder = "amr-empty"
    fine_grained = True

    def prepare(self, graph: penman.Graph) -> penman.Graph:
        """Drop `:wiki`, whose values cannot be told from the sentence alone."""
        tree = penman.configure(super().prepare(graph), model=self.model)
        for _, branches in tree.nodes():
            branches[:] = [
                (role, value) for role, value in branches if role != ":wiki" or type(value) is tuple
            ]
        return penman.interpret(tree, self.model)
