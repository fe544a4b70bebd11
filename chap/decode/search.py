"""The one search loop. The grammar says what is legal, the model scores it, and a decoder chooses.

The live hypotheses of all sentences make one flat batch. Others join as they finish, so it stays full.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from chap.decode.decoders import Decoder, Hypothesis
from chap.decode.ranking import Ranker
from chap.decode.step import Step, Stepper
from chap.linearize import Grammar, Move, Prefix

_REFILL_AT = 0.85  # of the room, so that sentences reach the encoder in groups


class Job(NamedTuple):
    """A sentence to search."""

    budget: int
    """The most moves that its graph may take."""
    key: str
    """Identifies it to a decoder that draws at random, whatever batch it is in."""


@dataclass
class _Sentence:
    index: int
    load: float
    generator: Random
    live: int = 1
    finished: list[Hypothesis] = field(default_factory=list)


def search(
    stepper: Stepper,
    grammar: Grammar,
    decoder: Decoder,
    jobs: Sequence[Job],
    room: float = math.inf,
    batch_size: int | None = None,
) -> Iterator[tuple[int, list[Hypothesis]]]:
    """Yields each job's index with its hypotheses, best first, as it finishes.

    Jobs join in order, at most `batch_size` at a time, and as far as their budgets together fit the `room`.
    """
    ranker, waiting = Ranker(grammar, decoder.fanout, decoder.reach), deque(enumerate(jobs))
    active: list[_Sentence] = []
    live: list[Hypothesis] = []
    steps: list[Step] = []
    while waiting or active:
        load = sum(sentence.load for sentence in active)
        refill = load <= _REFILL_AT * room
        while refill and waiting and load < room and len(active) != batch_size:
            index, (budget, key) = waiting.popleft()
            active.append(_Sentence(index, budget * decoder.breadth, decoder.generator(key)))
            load += active[-1].load
            hypothesis, path = _extend(grammar, Hypothesis(grammar.start(budget)), None, 0.0)
            live.append(hypothesis)
            steps.append(Step(index, None, path, hypothesis.prefix))

        options, parents, earlier = ranker.rank(live, stepper(steps)), live, steps
        live, steps, row = [], [], 0
        for sentence in active:
            own = options[row : row + sentence.live] * (decoder.starts if earlier[row].parent is None else 1)
            row, sentence.live = row + sentence.live, 0
            for score, parent, move, _ in decoder.select(own, sentence.finished, sentence.generator):
                hypothesis, path = _extend(grammar, parents[parent], move, score)
                if hypothesis.prefix.state.finished:
                    sentence.finished.append(hypothesis)
                else:
                    sentence.live += 1
                    live.append(hypothesis)
                    steps.append(Step(sentence.index, parent, path, hypothesis.prefix))
            if not sentence.live:
                yield sentence.index, decoder.order(sentence.finished, grammar)
        active = [sentence for sentence in active if sentence.live]


def _extend(
    grammar: Grammar, hypothesis: Hypothesis, move: Move | None, score: float
) -> tuple[Hypothesis, list[tuple[Move, Prefix]]]:
    """A hypothesis after a move and all that it forces, and the path there."""
    prefix, moves, _ = hypothesis
    path = []
    while move or prefix.forced:
        move = move or Move(prefix.forced[0])
        prefix, moves = grammar.advance(prefix, move), (*moves, move)
        path.append((move, prefix))
        move = None
    return Hypothesis(prefix, moves, score), path
