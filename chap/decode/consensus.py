"""Minimum Bayes risk decoding."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from random import Random

from chap.decode.decoders import Candidate, Decoder, Hypothesis, Sample
from chap.linearize import Grammar


class Mbr(Decoder):
    """Of another decoder's graphs, the one with the best mean score, such as Smatch, against them all."""

    kind = "mbr"

    candidates: Decoder = Sample(count=16, temperature=0.7, top_k=8)
    """Finds the graphs. Each has one vote for each time that it is found."""

    @property
    def fanout(self) -> int:
        return self.candidates.fanout

    @property
    def reach(self) -> float:
        return self.candidates.reach

    @property
    def starts(self) -> int:
        return self.candidates.starts

    @property
    def breadth(self) -> float:
        return self.candidates.breadth

    def generator(self, key: str) -> Random:
        return self.candidates.generator(key)

    def select(
        self, options: Sequence[Sequence[Candidate]], finished: Sequence[Hypothesis], rng: Random
    ) -> list[Candidate]:
        return self.candidates.select(options, finished, rng)

    def order(self, finished: Sequence[Hypothesis], grammar: Grammar) -> list[Hypothesis]:
        ranked = self.candidates.order(finished, grammar)  # which settles ties
        graphs = {hypothesis.moves: grammar.graph(hypothesis.prefix) for hypothesis in ranked}
        votes = Counter(hypothesis.moves for hypothesis in ranked)
        support = {moves: float(count) for moves, count in votes.items()}
        for one, other in combinations(graphs, 2):
            agreement = grammar.task.score([graphs[one]], [graphs[other]]).smatch.f1 or 0
            support[one] += agreement * votes[other]
            support[other] += agreement * votes[one]
        return sorted(ranked, key=lambda hypothesis: -support[hypothesis.moves])
