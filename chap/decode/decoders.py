"""Decoders: which candidates survive each step of the one search loop."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from operator import attrgetter
from random import Random
from typing import Annotated, NamedTuple

from pydantic import Field, PositiveFloat, PositiveInt

from chap.linearize import Grammar, Move, Prefix
from chap.spec import Component

_NEGLIGIBLE = 7  # a move this far behind the best would be drawn less than once in a thousand times


class Hypothesis(NamedTuple):
    """A target, whole or in part."""

    prefix: Prefix
    moves: tuple[Move, ...] = ()
    score: float = 0.0
    """The log-probability of its tokens and pointers."""


class Candidate(NamedTuple):
    """A legal move from a live hypothesis."""

    score: float
    """The log-probability of the hypothesis with this move."""
    parent: int
    """The hypothesis's place in this step."""
    move: Move
    prefix: Prefix
    """The hypothesis's, before the move."""


class Decoder(Component):
    """A search strategy. It sees only legal moves, so whatever it picks ends in a valid graph."""

    default_kind = "beam"

    @property
    def fanout(self) -> int:
        """How many of each hypothesis's best moves `select` needs to see."""
        return 1

    @property
    def starts(self) -> int:
        """How many hypotheses each sentence starts with."""
        return 1

    @property
    def reach(self) -> float:
        """How far behind a hypothesis's best move, in log-probability, `select` still needs to see one."""
        return math.inf

    @property
    def breadth(self) -> float:
        """Roughly how much memory a sentence takes, against the default beam. It sizes the batch."""
        return self.starts

    @abstractmethod
    def select(
        self, options: Sequence[Sequence[Candidate]], finished: Sequence[Hypothesis], rng: Random
    ) -> list[Candidate]:
        """The candidates to go on with, for one sentence.

        `options` has a list for each live hypothesis, best first. `finished` has the whole graphs so far;
        until there is one, something must be selected.
        """

    def generator(self, key: str) -> Random:
        """The source of randomness for one sentence. `key` identifies it, whatever batch it is in."""
        return Random(key)

    def merit(self, hypothesis: Hypothesis) -> float:
        """What finished hypotheses are ranked by."""
        return hypothesis.score / len(hypothesis.moves)

    def order(self, finished: Sequence[Hypothesis], grammar: Grammar) -> list[Hypothesis]:
        """One sentence's finished hypotheses, best first."""
        return sorted(finished, key=self.merit, reverse=True)


class Beam(Decoder):
    """Beam search over tokens and pointers."""

    kind = "beam"

    width: PositiveInt = 4
    """How many hypotheses are kept. Each that finishes narrows the beam by one."""
    margin: PositiveFloat | None = 1
    """A candidate that is further than this behind the best, in log-probability, is dropped.

    With `None`, the beam stays full, and nothing is merged either.
    """
    merge: PositiveInt | None = 3
    """Of candidates that make one move after this many equal tokens, at one depth, only the best is kept."""
    length_penalty: Annotated[float, Field(ge=0, le=10)] = 1
    """A finished score is divided by its length to this power."""

    @property
    def fanout(self) -> int:
        return self.width

    @property
    def reach(self) -> float:
        return self.margin or math.inf

    @property
    def breadth(self) -> float:
        return max(1, self.width / (4 if self.margin else 2))

    def select(
        self, options: Sequence[Sequence[Candidate]], finished: Sequence[Hypothesis], rng: Random
    ) -> list[Candidate]:
        candidates = [candidate for own in options for candidate in own]
        best = sorted(candidates, key=attrgetter("score"), reverse=True)[: self.width - len(finished)]
        if self.margin is None or len(best) < 2:
            return best
        distinct: dict[object, Candidate] = {}
        for each in best:
            if each.score >= best[0].score - self.margin:
                ending = each.prefix.tokens[-self.merge :] if self.merge else each.parent
                distinct.setdefault((ending, each.move, len(each.prefix.state.frames)), each)
        return [*distinct.values()]

    def merit(self, hypothesis: Hypothesis) -> float:
        return hypothesis.score / len(hypothesis.moves) ** self.length_penalty


class Greedy(Decoder):
    """The best legal move at each step."""

    kind = "greedy"

    def select(
        self, options: Sequence[Sequence[Candidate]], finished: Sequence[Hypothesis], rng: Random
    ) -> list[Candidate]:
        return [options[0][0]]


class Sample(Decoder):
    """Seeded sampling from the legal moves."""

    kind = "sample"

    count: PositiveInt = 1
    """How many graphs are drawn for each sentence."""
    temperature: PositiveFloat = 1
    top_k: PositiveInt = 50
    """Each move is drawn from this many best ones, without any that are a thousand times less likely."""
    seed: int = 0

    @property
    def fanout(self) -> int:
        return self.top_k

    @property
    def reach(self) -> float:
        return _NEGLIGIBLE * self.temperature

    @property
    def starts(self) -> int:
        return self.count

    def generator(self, key: str) -> Random:
        return Random(f"{self.seed} {key}")

    def select(
        self, options: Sequence[Sequence[Candidate]], finished: Sequence[Hypothesis], rng: Random
    ) -> list[Candidate]:
        return [
            rng.choices(own, [math.exp((each.score - own[0].score) / self.temperature) for each in own])[0]
            for own in options
        ]
