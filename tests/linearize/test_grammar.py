"""Random walks over every form are part of `check_form`. These tests aim at the corners."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chap.errors import DataError
from chap.linearize import NO_POINTER, Move, Tag
from chap.linearize.lexicon import Lexicon, Place
from chap.tasks import AMR, MAX_DEPTH
from chap.testing import check_graph, tiny_parser
from tests.helpers import CASES, FORMS, SAMPLE, TOY, decode, every_form

CORPUS = AMR().read(SAMPLE / "train.txt") + AMR().read(CASES / "round-trip.txt")
GRAMMARS = {
    form: tiny_parser(TOY, form=form, mask="causal", adapter="none").grammar for form in FORMS.values()
}


def walk(grammar, budget, choose):
    prefix = grammar.start(budget)
    while not prefix.state.finished:
        prefix = grammar.advance(prefix, choose(grammar.choices(prefix).all(), prefix))
    assert len(prefix.tokens) - len(grammar.vocabulary.start) <= budget
    return prefix


@every_form
def test_every_gold_move_is_legal(form):
    grammar = GRAMMARS[form]
    for graph in CORPUS:
        moves = grammar.vocabulary.encode(form.encode(graph))
        for prefix, move in zip(grammar.run(moves), moves, strict=False):
            assert move in grammar.choices(prefix).all(), graph.metadata


@every_form
@pytest.mark.parametrize(
    "favourites",
    [
        [":ARG0", "-of", " ", "1"],  # repeats constants and edges
        [":ARG0", '"', "\\", "1"],
        [":", "i", "-of", " ", "#"],
        [":ARG0", " ", '"', b"\xf0", b"\xed", b"\xe2", b"\xc2", b"\x80", b"\x85", b"\xa8", b"\xa0"],
    ],
    ids=["repeats", "escapes", "roles", "bytes"],
)
def test_a_model_stuck_on_a_few_tokens_still_gives_a_valid_graph(form, favourites):
    grammar, rng = GRAMMARS[form], Random(0)
    liked = {text if isinstance(text, bytes) else text.encode() for text in favourites}

    def choose(moves, prefix):
        tokens = grammar.vocabulary.tokens
        few = [
            m for m in moves if tokens[m.token][1] in liked or tokens[m.token][0] in (Tag.VARIABLE, Tag.MARK)
        ]
        few += [m for m in moves if m.pointer > 0 and len(prefix.state.frames) > 1]
        return rng.choice(few if few and rng.random() < 0.95 else moves)

    for budget in range(grammar.shortest, 90, 3):
        check_graph(grammar.graph(walk(grammar, budget, choose)))


@pytest.mark.parametrize("name", ["down-double-pointer", "up-pointer", "spring"])
@pytest.mark.parametrize(
    "text",
    [
        "(a / x :ARG0 (b / y) :ARG1 b)",
        "(a / x :ARG0 (b / y :ARG1-of a))",
        "(a / x :ARG0 a :ARG1-of a)",
        "(a / x :ARG0 1 :ARG1 1)",
        '(a / x :ARG0 "1" :ARG1 "1")',
    ],
)
def test_a_repeated_triple_cannot_be_written(name, text):
    form = FORMS[name]
    grammar = GRAMMARS[form]
    [first], [second] = (grammar.vocabulary.spell(Tag.ROLE, role) for role in (":ARG0", ":ARG1"))

    def legal(moves):
        return all(
            m in grammar.choices(prefix).all() for prefix, m in zip(grammar.run(moves), moves, strict=False)
        )

    moves = grammar.vocabulary.encode(form.encode(decode(text)))
    assert legal(moves)
    assert not legal([Move(first) if move.token == second else move for move in moves])


@pytest.mark.parametrize("role", [":", ":instance", ":instance-of", ":-of", ":ARG0-of-of"])
def test_a_role_that_would_not_read_back_cannot_end(role):
    grammar = GRAMMARS[FORMS["down-single-pointer"]]
    spell = grammar.vocabulary.spell
    ids = [*spell(Tag.MARK, "("), *spell(Tag.LABEL, "x"), *spell(Tag.ROLE, role)]
    *_, prefix = grammar.run(map(Move, ids))
    assert {grammar.vocabulary.tokens[move.token][0] for move in grammar.choices(prefix).all()} == {Tag.PIECE}


def test_the_second_bracket_and_the_rest_of_a_mention_are_forced():
    form = FORMS["down-double-pointer"]
    grammar = GRAMMARS[form]
    moves = grammar.vocabulary.encode(form.encode(decode("(w / want-01 :ARG0 w)")))
    forced = [move for prefix, move in zip(grammar.run(moves), moves, strict=False) if prefix.forced]
    rest = grammar.vocabulary.spell(Tag.LABEL, "want-01")[1:]
    assert forced == [moves[0], *(Move(token, NO_POINTER) for token in rest), moves[-1]]


@every_form
def test_endless_nesting_stops_at_the_limit(form):
    grammar = GRAMMARS[form]
    order = [Tag.ROLE, Tag.MARK, Tag.VARIABLE, Tag.LABEL]
    [role], word = grammar.vocabulary.spell(Tag.ROLE, ":ARG0"), grammar.vocabulary.spell(Tag.LABEL, "go")[0]

    def deeper(moves, prefix):
        tags = {move: grammar.vocabulary.tokens[move.token][0] for move in moves}
        wanted = [m for m in moves if tags[m] in order[1:3] or (m.token in (role, word) and m.pointer <= 0)]
        return min(wanted, key=lambda move: order.index(tags[move]), default=moves[0])

    prefix = walk(grammar, 5000, deeper)
    assert prefix.closing and len(prefix.state.nodes) == MAX_DEPTH
    check_graph(grammar.graph(prefix))


def test_a_budget_too_small_for_any_graph_is_refused():
    with pytest.raises(DataError, match="at least 4"):
        GRAMMARS[FORMS["down-double-pointer"]].start(3)


@given(st.sampled_from(Place), st.randoms(use_true_random=False))
def test_every_unfinished_character_can_be_finished(place, rng):
    vocabulary = GRAMMARS[FORMS["spring"]].vocabulary
    lexicon, pieces = Lexicon(vocabulary), vocabulary.subwords.pieces
    place = Place.BARE if place is Place.WORD else place
    data = rng.choice([pieces[i] for i in lexicon.fitting(place).ids if pieces[i : i + 1] > [b"\x80"]])
    while not data.decode(errors="ignore"):
        data += pieces[rng.choice(lexicon.fitting(place, data, hurry=True).ids)]
    assert len(data.decode()) == 1
