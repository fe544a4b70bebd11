import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from chap.linearize import NO_ANTECEDENT, NO_POINTER, Form, Grammar, Subwords, Tag, Vocabulary
from chap.tasks import AMR, same_graph
from chap.testing import graphs, tiny_parser
from tests.helpers import CASES, TOY, decode

form, amr = Form.named("down-double"), AMR()


@pytest.fixture(
    scope="module",
    params=[
        None,
        pytest.param("facebook/bart-base", marks=pytest.mark.hub),
        pytest.param("google/flan-t5-small", marks=pytest.mark.hub),
    ],
)
def vocabulary(request):
    if request.param is None:
        return tiny_parser(TOY).vocabulary
    subwords = Subwords(AutoTokenizer.from_pretrained(request.param).backend_tokenizer)
    return Vocabulary.build(subwords, (0,), amr, form.syntax, map(form.encode, TOY))


def pieces(vocabulary, ids):
    return [vocabulary.tokens[i][1] for i in ids]


@given(st.text() | st.sampled_from(["</s>", "<mask> <unk><pad>", "a  b ", "▁x", "ﬁ", "{~}"]))
def test_any_text_is_spelled_exactly_and_with_no_special_token(vocabulary, text):
    spelled = pieces(vocabulary, vocabulary.subwords.spell(text))
    assert all(spelled) and b"".join(spelled) == text.encode()


@given(graphs())
def test_no_label_is_lost(vocabulary, graph):
    assert same_graph(Grammar(form.syntax, vocabulary).decode(vocabulary.encode(form.encode(graph))), graph)


def test_awkward_graphs_survive(vocabulary):
    grammar = Grammar(form.syntax, vocabulary)
    for graph in amr.read(CASES / "round-trip.txt"):
        assert same_graph(grammar.decode(vocabulary.encode(form.encode(graph))), graph)


def test_roles_and_senses_are_whole_tokens_in_targets_only(vocabulary):
    added = len(vocabulary.subwords.pieces)
    assert pieces(vocabulary, vocabulary.spell(Tag.ROLE, ":ARG0-of")) == [b":ARG0", b"-of"]
    assert pieces(vocabulary, vocabulary.spell(Tag.LABEL, "want-01"))[-1] == b"-01"
    assert pieces(vocabulary, vocabulary.spell(Tag.ROLE, ":op27"))[0] == b":"
    assert max(vocabulary.spell(Tag.LABEL, '":ARG0-of want-01 ("')[1:-1]) < added
    assert max(vocabulary.subwords.sentence(":ARG0-of want-01 (")) < added


def test_spacing_and_accent_encoding_do_not_change_a_sentence(vocabulary):
    assert vocabulary.subwords.sentence(" cafe\u0301 \t open\xa0") == vocabulary.subwords.sentence(
        "café open"
    )


def test_pointers_join_first_subwords_and_a_constant_points_to_the_start(vocabulary):
    moves = vocabulary.encode(form.encode(decode("(w / wwwant-01 :polarity - :ARG0 w)")))
    concept = len(vocabulary.start) + 1
    assert [(token, to) for token, to in moves if to != NO_POINTER] == [
        (vocabulary.spell(Tag.LABEL, "-")[0], NO_ANTECEDENT),
        (moves[1].token, concept),
    ]
