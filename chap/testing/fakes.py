"""Small stand-ins for a trained model."""

from collections.abc import Sequence
from random import Random
from typing import Any

import penman
import torch
from torch.nn.utils.rnn import pad_sequence

from chap.decode import Scores, Step
from chap.linearize import Grammar, Move
from chap.parser import Parser, ParserSpec

_CORPUS = """
# ::snt The boy wants to go.
(w / want-01 :ARG0 (b / boy) :ARG1 (g / go-02 :ARG0 b))

# ::snt The girl who wants Rome did not go.
(g / go-02 :polarity -
    :ARG0 (g2 / girl :ARG0-of (w / want-01 :ARG1 (c / city :name (n / name :op1 "Rome")))))
"""


def tiny_parser(corpus: Sequence[penman.Graph] = (), *, noise: float = 0.3, **components: Any) -> Parser:
    """A parser on a tiny backbone, with the given fields of `ParserSpec`.

    `noise` is added to every weight, so that the parts which start at zero take part too.
    """
    backbone = {"kind": "random", "width": 32, "vocabulary": 300}
    spec = ParserSpec.check({"backbone": backbone, "max_target": 48, **components})
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        parser = Parser.build(spec, corpus or penman.loads(_CORPUS))
        for weight in parser.network.parameters():
            weight.add_(noise * torch.randn_like(weight) / weight.shape[-1] ** 0.5)
        if parser.network.output.bias is not None:  # or random weights would spell one endless word
            parser.network.output.bias[len(parser.vocabulary.subwords.pieces) :] += 10 * noise
    return parser


def random_walk(grammar: Grammar, budget: int, rng: Random) -> list[Move]:
    """Legal moves, drawn at random until the graph is finished. Rare kinds of move are as likely as any."""
    prefix, moves = grammar.start(budget), []
    while not prefix.state.finished:
        sets, singles = grammar.choices(prefix)
        options = [Move(int(rng.choice(tokens.ids)), pointer) for tokens, pointer in sets]
        moves.append(rng.choice(options + rng.sample(singles, min(len(singles), 2))))
        prefix = grammar.advance(prefix, moves[-1])
    return moves


class FakeStepper:
    """A model whose scores are a fixed random function of the sentence and the moves so far."""

    def __init__(self, grammar: Grammar, seeds: Sequence[int]) -> None:
        self.size, self.start, self.seeds = len(grammar.vocabulary), len(grammar.vocabulary.start), seeds
        self._moves: list[tuple[Move, ...]] = []

    def scores(self, seed: int, moves: Sequence[Move]) -> tuple[torch.Tensor, torch.Tensor]:
        """The log-probabilities of the next token and of the next pointer."""
        generator = torch.Generator().manual_seed(hash((seed, *moves)) % 2**32)
        noise = 2 * torch.randn(self.size + self.start + len(moves), generator=generator)
        return noise[: self.size].log_softmax(0), noise[self.size :].log_softmax(0)

    def __call__(self, steps: Sequence[Step]) -> Scores:
        self._moves = [
            (*(() if step.parent is None else self._moves[step.parent]), *(move for move, _ in step.path))
            for step in steps
        ]
        rows = [self.scores(self.seeds[step.sentence], self._moves[i]) for i, step in enumerate(steps)]
        tokens, pointers = (pad_sequence(list(part), True, -torch.inf) for part in zip(*rows, strict=True))
        return Scores(lambda some: tokens[some], pointers)
