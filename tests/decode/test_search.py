import math
from collections import Counter
from types import SimpleNamespace

import pytest
import torch

from chap.decode import Decoder, Scores, search
from chap.errors import ModelError
from chap.linearize import NO_POINTER, Grammar, Symbol, Tag, Vocabulary
from chap.linearize.vocabulary import QUOTE
from chap.tasks import AMR
from chap.testing import FakeStepper, check_decoder
from tests.helpers import FORMS


def small_grammar(name):
    """One word and one role, so that all targets can be listed."""
    syntax = FORMS[name].syntax
    variables = [Symbol(Tag.VARIABLE, variable) for series in syntax.variables for variable in series[:8]]
    subwords = SimpleNamespace(pieces=[b"", b" a", b"1"])
    return Grammar(
        syntax, Vocabulary(subwords, [*syntax.marks, *variables, QUOTE, Symbol(Tag.ROLE, ":r")], [0], AMR())
    )


def gains(grammar, seed, prefix, moves):
    tokens, pointers = FakeStepper(grammar, []).scores(seed, moves)
    return {
        move: 0
        if prefix.forced
        else float(tokens[move.token] + (move.pointer != NO_POINTER) * pointers[move.pointer])
        for move in grammar.choices(prefix).all()
    }


def exhaustive(grammar, seed, prefix, moves=(), score=0.0):
    if prefix.state.finished:
        yield moves, score
    else:
        for move, gain in gains(grammar, seed, prefix, moves).items():
            yield from exhaustive(grammar, seed, grammar.advance(prefix, move), (*moves, move), score + gain)


def run(grammar, seeds, budget, kind, **fields):
    return search(FakeStepper(grammar, seeds), grammar, Decoder.named(kind, **fields), [budget] * len(seeds))


@pytest.mark.parametrize("kind", Decoder.kinds())
def test_contract(kind):
    check_decoder(Decoder.named(kind))


@pytest.mark.parametrize(
    ("name", "budget"), [("down-double-pointer", 17), ("up-pointer", 13), ("spring", 17)]
)
def test_a_wide_beam_equals_exhaustive_search(name, budget):
    grammar = small_grammar(name)
    for seed, found in enumerate(run(grammar, [0, 1], budget, "beam", width=10**6, margin=None)):
        everything = dict(exhaustive(grammar, seed, grammar.start(budget)))
        assert len(everything) > 50
        assert {each.moves: each.score for each in found} == pytest.approx(everything, abs=1e-4)
        assert found[0].moves == max(everything, key=lambda moves: everything[moves] / len(moves))
        assert name == "spring" or any(move.pointer > 0 for moves in everything for move in moves)


@pytest.mark.parametrize(("width", "margin"), [(1, None), (2, None), (4, None), (4, 1.5)])
@pytest.mark.parametrize("name", ["down-double-pointer", "up-pointer"])
def test_a_narrow_beam_equals_a_plain_one(name, width, margin):
    grammar, seeds = small_grammar(name), range(8)
    for seed, found in zip(seeds, run(grammar, seeds, 40, "beam", width=width, margin=margin), strict=True):
        beam, done = [(0.0, (), grammar.start(40))], []
        while beam:
            longer = [
                (score + gain, (*moves, move), grammar.advance(prefix, move))
                for score, moves, prefix in beam
                for move, gain in gains(grammar, seed, prefix, moves).items()
            ]
            best = sorted(longer, key=lambda each: -each[0])[: width - len(done)]
            best = [each for each in best if best[0][0] - each[0] <= (margin or math.inf)]
            done += [moves for _, moves, prefix in best if prefix.state.finished]
            beam = [each for each in best if not each[2].state.finished]
        assert {each.moves for each in found} == set(done)


def test_greedy_is_a_beam_of_one():
    grammar = small_grammar("down-double-pointer")
    assert run(grammar, range(9), 40, "greedy") == run(grammar, range(9), 40, "beam", width=1)


def test_samples_follow_the_model_and_the_seed():
    grammar = small_grammar("up-pointer")
    [samples] = run(grammar, [3], 12, "sample", count=1000)
    drawn = Counter(each.moves[0] for each in samples)
    odds = {move: math.exp(gain) for move, gain in gains(grammar, 3, grammar.start(12), ()).items()}
    assert len(odds) > 1
    for move, odd in odds.items():
        assert drawn[move] / 1000 == pytest.approx(odd / sum(odds.values()), abs=0.05)
    first, again, other = (run(grammar, [3], 30, "sample", count=9, seed=seed) for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize("kind", Decoder.kinds())
def test_scores_that_are_not_numbers_are_an_error_and_no_graph(kind):
    def broken(steps):
        return Scores(torch.full((len(steps), 9), torch.nan), None)

    with pytest.raises(ModelError, match="not numbers"):
        search(broken, small_grammar("down-double-pointer"), Decoder.named(kind), [30])
