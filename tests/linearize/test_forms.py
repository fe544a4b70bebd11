from dataclasses import replace

import penman
import pytest
from hypothesis import given

from chap.errors import DataError
from chap.linearize import Form
from chap.tasks import AMR, same_graph
from chap.testing import check_form, graphs, tiny_parser
from tests.helpers import CASES, FORMS, PAPER, data, decode, every_form

CORPORA = ["amr-guidelines", "bio-0.8", "eu-speeches-silver", "little-prince-*", "qald-9", "wiser-dialogue"]


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("penman", "( a / alpha :arg0 ( b / beta ) :arg1 ( g / gamma :arg2 b ) )"),
        ("spring", "( <R0> alpha :arg0 ( <R1> beta ) :arg1 ( <R2> gamma :arg2 <R1> ) )"),
        ("down-single-inline", "( <R0> alpha :arg0 ( <R1> beta ) :arg1 ( <R2> gamma :arg2 <R1> ) )"),
        ("down-single-pointer", "( alpha :arg0 ( beta ) :arg1 ( gamma :arg2 beta→4 ) )"),
        ("down-double-pointer", "( alpha :arg0 ( beta )₁ )₂ :arg1 ( gamma :arg2 beta→4 )₁ )₂ )₁ )₂"),
        ("up-pointer", "alpha :arg0 beta ■→2 :arg1 gamma :arg2 beta→2 ■→5 ■→0"),
        ("up-inline", "<R0> alpha :arg0 <R1> beta ■→3 :arg1 <R2> gamma :arg2 <R1> ■→7 ■→0"),
    ],
)
def test_the_papers_example(name, written):
    assert str(FORMS[name].encode(PAPER)) == written


def test_the_two_pointer_layers_are_apart():
    target = Form.named("up").encode(PAPER)
    assert target.coref == (-1, -1, -1, -1, -1, -1, -1, 2, -1, -1)
    assert target.struct == (-1, -1, -1, 2, -1, -1, -1, -1, 5, 0)


def test_a_node_is_spelled_out_at_its_first_mention_and_pointers_go_to_the_nearest():
    graph = decode("(l / like :ARG1-of (d / dog :poss k) :ARG0 (k / kid :mod (s / small)) :ARG2 k)")
    written = "( like :ARG1-of ( dog :poss ( kid :mod ( small ) ) ) :ARG0 kid→7 :ARG2 kid→15 )"
    assert str(Form.named("down-single").encode(graph)) == written


@every_form
def test_contract(form):
    check_form(form)


@every_form
@given(graphs())
def test_decoding_keeps_the_layout(form, graph):
    target = form.encode(graph)
    assert form.encode(form.decode(target)) == target


def assert_survive(form, corpus):
    parser = tiny_parser(corpus[:50], form=form, mask="causal", adapter="none")
    for graph in corpus:
        target = form.encode(graph)
        decoded = form.decode(target)
        # Without forward references, variables keep their order, and the slow comparison is not needed.
        names = {a[0]: b[0] for a, b in zip(graph.instances(), decoded.instances(), strict=True)}
        renamed = [(names[s], r, t if r == ":instance" else names.get(t, t)) for s, r, t in graph.triples]
        assert renamed == decoded.triples or same_graph(decoded, graph), graph.metadata
        assert parser.grammar.decode(parser.vocabulary.encode(target)).triples == decoded.triples


@every_form
def test_awkward_graphs_survive(form):
    assert_survive(form, AMR().read(CASES / "round-trip.txt"))


@pytest.fixture(scope="module")
def public_graphs():
    paths = [path for folder in CORPORA for path in sorted(data("").glob(f"{folder}/*.txt"))]
    return [graph for path in paths for graph in AMR().read(path)]


@every_form
def test_every_public_graph_survives(form, public_graphs):
    assert len(public_graphs) > 12_000
    assert_survive(form, public_graphs)


def test_alignments_and_repeated_triples_from_penman_are_dropped():
    graph = penman.decode('(a / x~e.1 :r~e.2 "y"~e.3 :q 1 :q 1)')
    assert str(Form.named("down-single").encode(graph)) == '( x :r "y" :q 1 )'


def test_a_graph_without_a_layout_is_given_one():
    graph = penman.Graph([("b", ":instance", "y"), ("b", ":r", "a"), ("a", ":instance", "x")], top="a")
    assert str(Form.named("down-single").encode(graph)) == "( x :r-of ( y ) )"


@pytest.mark.parametrize(
    ("triples", "message"),
    [
        ([], "needs a concept"),
        ([("a", ":instance", None)], "needs a concept"),
        ([("a", ":instance", "x"), ("a", ":instance", "y")], "two concepts"),
        ([("a", ":instance", "x"), ("b", ":instance", "y")], "not connected"),
    ],
)
def test_an_invalid_graph_is_refused(triples, message):
    with pytest.raises(DataError, match=message):
        Form.named("down-double").encode(penman.Graph(triples))


def test_an_invalid_target_is_refused():
    form = Form.named("down-single")
    target = form.encode(PAPER)
    cut = {name: getattr(target, name)[:-1] for name in ("symbols", "coref", "struct", "tags")}
    with pytest.raises(DataError, match="ends before"):
        form.decode(replace(target, **cut))
    with pytest.raises(DataError, match="cannot stand"):
        form.decode(replace(target, tags=target.tags[::-1]))
    with pytest.raises(DataError, match="points to 2"):
        form.decode(replace(target, coref=tuple(2 if to > 0 else to for to in target.coref)))
