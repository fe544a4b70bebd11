import math
from collections import Counter
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from chap.decode import Decoder, Job, Scores, ensemble, search
from chap.decode.ranking import _top
from chap.errors import ModelError
from chap.linearize import NO_POINTER, Grammar, Move, Symbol, Tag, Vocabulary
from chap.linearize.vocabulary import QUOTE
from chap.tasks import AMR
from chap.testing import FakeStepper, check_decoder, tiny_parser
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
    return found(FakeStepper(grammar, seeds), grammar, Decoder.named(kind, **fields), [budget] * len(seeds))


def found(stepper, grammar, decoder, budgets, **limits):
    jobs = [Job(budget, str(i)) for i, budget in enumerate(budgets)]
    return [hypotheses for _, hypotheses in sorted(search(stepper, grammar, decoder, jobs, **limits))]


@pytest.mark.parametrize("kind", Decoder.kinds())
def test_contract(kind):
    check_decoder(Decoder.named(kind))


@pytest.mark.parametrize(
    ("name", "budget"), [("down-double-pointer", 17), ("up-pointer", 13), ("spring", 17)]
)
def test_a_wide_beam_equals_exhaustive_search(name, budget):
    grammar = small_grammar(name)
    for seed, hypotheses in enumerate(run(grammar, [0, 1], budget, "beam", width=10**6, margin=None)):
        everything = dict(exhaustive(grammar, seed, grammar.start(budget)))
        assert len(everything) > 50
        assert {each.moves: each.score for each in hypotheses} == pytest.approx(everything, abs=1e-4)
        assert hypotheses[0].moves == max(everything, key=lambda moves: everything[moves] / len(moves))
        assert name == "spring" or any(move.pointer > 0 for moves in everything for move in moves)


@pytest.mark.parametrize(("width", "margin"), [(1, None), (2, None), (4, None), (4, 1.5)])
@pytest.mark.parametrize("name", ["down-double-pointer", "up-pointer"])
def test_a_narrow_beam_equals_a_plain_one(name, width, margin):
    grammar, seeds = small_grammar(name), range(8)

    def forced(score, moves, prefix):
        while prefix.forced:
            move = Move(prefix.forced[0])
            moves, prefix = (*moves, move), grammar.advance(prefix, move)
        return score, moves, prefix

    searched = run(grammar, seeds, 40, "beam", width=width, margin=margin, merge=None)
    for seed, hypotheses in zip(seeds, searched, strict=True):
        beam, done = [forced(0.0, (), grammar.start(40))], []
        while beam:
            longer = [
                forced(score + gain, (*moves, move), grammar.advance(prefix, move))
                for score, moves, prefix in beam
                for move, gain in gains(grammar, seed, prefix, moves).items()
            ]
            best = sorted(longer, key=lambda each: -each[0])[: width - len(done)]
            best = [each for each in best if best[0][0] - each[0] <= (margin or math.inf)]
            done += [moves for _, moves, prefix in best if prefix.state.finished]
            beam = [each for each in best if not each[2].state.finished]
        assert {each.moves for each in hypotheses} == set(done)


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
    grammar = small_grammar("down-double-pointer")

    def broken(steps):
        return Scores(lambda rows: torch.full((len(rows), len(grammar.vocabulary)), torch.nan))

    with pytest.raises(ModelError, match="not numbers"):
        found(broken, grammar, Decoder.named(kind), [30])


@pytest.mark.parametrize("limits", [{"batch_size": 1}, {"batch_size": 3}, {"room": 70}])
def test_sentences_join_as_others_finish_and_get_the_same_graphs(limits):
    grammar, budgets, together = small_grammar("down-double-pointer"), [40, 14, 30, 14, 20, 35, 14], []
    stepper = FakeStepper(grammar, range(7))

    def watched(steps):
        together.append({step.sentence: step.parent is None for step in steps})
        return stepper(steps)

    beam = Decoder.named("beam")
    assert found(watched, grammar, beam, budgets, **limits) == found(stepper, grammar, beam, budgets)
    assert max(map(len, together)) <= limits.get("batch_size", 4)
    assert any(len({*joining.values()}) == 2 for joining in together) == (limits != {"batch_size": 1})


@pytest.mark.parametrize("kind", ["greedy", "beam", "sample"])
def test_a_true_glance_saves_rows_and_changes_nothing(kind):
    grammar, asked = tiny_parser().grammar, {False: 0, True: 0}
    words = len(grammar.vocabulary.subwords.pieces)

    def model(glances):
        fake = FakeStepper(grammar, range(6))

        def step(steps):
            tokens, pointers, _ = fake(steps)
            table = tokens([*range(len(steps))])
            table[:, :words] -= 12
            glance = torch.cat([table[:, :words].amax(1, keepdim=True), table[:, words:]], 1)

            def some(rows):
                asked[glances] += len(rows)
                return table[rows]

            return Scores(some, pointers, glance if glances else None)

        return found(step, grammar, Decoder.named(kind), [40] * 6)

    assert model(True) == model(False)
    assert 0 < asked[True] < asked[False]


@given(st.integers(1, 4000), st.integers(1, 9))
def test_the_top_of_blocks_is_the_top_of_the_row(width, count):
    table = torch.randn(3, width, generator=torch.Generator().manual_seed(width))
    table[0, -1] = 9
    best, ids = _top(table, count)
    assert torch.equal(best.sort(descending=True).values, table.topk(min(count, width)).values)
    assert torch.equal(table.gather(1, ids), best)


def test_an_ensemble_scores_the_mean_of_its_members():
    grammar = small_grammar("up-pointer")
    both = ensemble([FakeStepper(grammar, [seed]) for seed in (0, 1)])
    [hypotheses] = found(both, grammar, Decoder.named("beam", width=10**6, margin=None), [13])
    first, second = (dict(exhaustive(grammar, seed, grammar.start(13))) for seed in (0, 1))
    means = {moves: (first[moves] + second[moves]) / 2 for moves in first}
    assert {each.moves: each.score for each in hypotheses} == pytest.approx(means, abs=1e-4)


def test_mbr_picks_the_graph_that_agrees_best_with_all_the_samples():
    grammar, sample = small_grammar("down-double-pointer"), {"kind": "sample", "count": 9}
    samples, chosen = (
        run(grammar, range(4), 24, **sample),
        run(grammar, range(4), 24, "mbr", candidates=sample),
    )
    for drawn, (best, *_) in zip(samples, chosen, strict=True):
        graphs = {each.moves: grammar.graph(each.prefix) for each in drawn}
        expected = {
            moves: sum(AMR().score([graph], [graphs[other.moves]]).smatch.f1 for other in drawn)
            for moves, graph in graphs.items()
        }
        assert expected[best.moves] == pytest.approx(max(expected.values()))
    assert [own[0] for own in samples] != [own[0] for own in chosen]
