"""What a corpus holds."""

from collections import Counter
from dataclasses import dataclass, field

import penman

from chap.tasks.notation import Malformed, sentence_of


@dataclass
class Survey:
    """Counts over the entries that are `add`ed."""

    malformed: list[Malformed] = field(default_factory=list)
    nodes: Counter[int] = field(default_factory=Counter)
    """How many graphs have each number of nodes."""
    concepts: Counter[str] = field(default_factory=Counter)
    roles: Counter[str] = field(default_factory=Counter)
    ids: Counter[str] = field(default_factory=Counter)
    reentrancies: int = 0
    without_sentence: int = 0

    def add(self, entry: penman.Graph | Malformed) -> None:
        if isinstance(entry, Malformed):
            self.malformed.append(entry)
            return
        self.nodes[len(entry.variables())] += 1
        for _, role, target in entry.triples:
            if role == ":instance":
                self.concepts[str(target)] += 1
            else:
                self.roles[role] += 1
        self.ids.update([entry.metadata["id"]] if "id" in entry.metadata else [])
        self.reentrancies += len(entry.edges()) - len(entry.variables()) + 1
        self.without_sentence += not sentence_of(entry)

    def as_dict(self) -> dict[str, int]:
        """The headline counts."""
        return {
            "entries": self.nodes.total() + len(self.malformed),
            "graphs": self.nodes.total(),
            "malformed": len(self.malformed),
            "without_sentence": self.without_sentence,
            "repeated_ids": self.ids.total() - len(self.ids),
            "nodes": self.concepts.total(),
            "most_nodes": max(self.nodes, default=0),
            "reentrancies": self.reentrancies,
            "distinct_concepts": len(self.concepts),
            "distinct_roles": len(self.roles),
        }
