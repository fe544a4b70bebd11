import penman
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chap.errors import DataError
from chap.tasks import AMR, MAX_DEPTH, Malformed, same_graph, sentence_of
from chap.testing import check_graph, graphs
from tests.helpers import CASES, SAMPLE, data, decode

amr = AMR()
CLEAN = amr.read(CASES / "files/clean.txt")


def read(text):
    return [entry for _, entry in amr.decode(text.split("\n"), "text")]


@pytest.mark.parametrize("path", sorted(CASES.glob("files/same-*")), ids=lambda path: path.stem)
def test_files_saved_another_way_read_the_same(path):
    assert [(sentence_of(graph), graph) for graph in amr.read(path)] == [(sentence_of(g), g) for g in CLEAN]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("extra-bracket", "line 9: there is a closing bracket too many"),
        ("missing-bracket", "line 9: expected a closing bracket"),
        ("no-graph", "line 6: the entry has no graph"),
        ("no-value", "line 9: expected a value for ':ARG0'"),
        ("none", "line 8: expected a graph"),
        ("open-string", "line 9: a string has no closing quote"),
        ("two-concepts", "line 9: the variable 'h' is defined twice"),
    ],
)
def test_a_broken_entry_is_located_and_harms_no_other(name, message):
    path = CASES / f"files/broken-{name}.txt"
    with pytest.raises(DataError, match=f"broken-{name}.txt, {message}"):
        amr.read(path)
    first, broken, third = amr.entries(path)
    assert isinstance(broken, Malformed) and [first, third] == CLEAN[::2]


def test_entries_without_comments_are_told_apart():
    kinds = [
        type(entry) for entry in read("(a / b)\n(c / d\n(e / f :r\n(g / h))\nNone\n(i / j)\n\nNone\n\nNone")
    ]
    assert kinds == [penman.Graph, Malformed, penman.Graph, Malformed, penman.Graph, Malformed, Malformed]


@pytest.mark.parametrize(
    "broken",
    [
        "(b / y\n  :ARG0 (d / w)\n  (e / f))",
        "(b / y\n  :ARG0 (d / w))\n  foo\n  :ARG1 (e / f))",
        "(b / y\n  :ARG0",
        "(b / y\n  :ARG0 (",
        "(b /",
    ],
)
@pytest.mark.parametrize("comment", ["", "# ::snt A sentence.\n"])
def test_a_broken_or_cut_off_graph_is_one_entry(broken, comment):
    entries = read("\n\n".join(comment + text for text in ["(a / x)", broken, "(c / z)"]))
    assert [type(entry) for entry in entries] == [penman.Graph, Malformed, penman.Graph]


@pytest.mark.parametrize("space", ["\xa0", "\u2003", "\n", "\n\n  "])
def test_any_spacing_reads_the_same(space):
    assert read(f'(a / x :ARG0{space}(b / y{space}:op1 "1\xa02"))') == [
        decode('(a / x :ARG0 (b / y :op1 "1\xa02"))')
    ]


def test_a_sentence_runs_to_the_end_of_its_line():
    [graph] = read("# ::id 1 ::date today\n# ::snt Call std::sort ::twice.\n(c / call-01)")
    assert graph.metadata == {"id": "1", "date": "today", "snt": "Call std::sort ::twice."}


def test_a_repeated_edge_is_dropped_and_the_layout_kept():
    [graph] = read("(a / x :r (b / y :q 1 :q 1) :r b :s (c / z :s-of a))")
    assert penman.encode(graph, indent=None) == "(a / x :r (b / y :q 1) :s (c / z))"


def test_deep_nesting_is_refused():
    [entry] = read("".join(f"(v{i} / x :r " for i in range(5000)))
    assert f"more than {MAX_DEPTH} deep" in entry.cause


@given(graphs())
def test_written_graphs_read_back(graph):
    check_graph(graph)


@given(st.text('()/:"\\~# \nab1') | st.text())
def test_any_text_gives_graphs_or_located_errors(text):
    assert all(isinstance(entry, penman.Graph | Malformed) for entry in read(text))


def test_any_sentence_can_be_written(tmp_path):
    graph = decode("(y / yes)")
    graph.metadata["snt"] = "a\nb\x85c\u2028(d / e)"
    amr.write(tmp_path / "out", [graph, graph])
    assert [sentence_of(each) for each in amr.read(tmp_path / "out")] == ["a b c (d / e)"] * 2


def test_prepare_drops_wiki_only():
    graph = decode('(a / x :r (c / city :name (n / name :op1 "A") :wiki "A") :s (p / person :wiki -) :t c)')
    kept = '(a / x :r (c / city :name (n / name :op1 "A")) :s (p / person) :t c)'
    assert penman.encode(amr.prepare(graph), indent=None) == kept


def test_same_graph_minds_the_root_and_which_node_is_shared():
    graph = decode("(a / x :r (b / y) :s (c / y) :t b)")
    assert not same_graph(graph, decode("(a / x :r (b / y) :s (c / y) :t c)"))
    assert not same_graph(graph, decode("(b / y :r-of (a / x :s (c / y) :t b))"))
    assert same_graph(graph, decode("(q / x :t (p / y :r-of q) :s (o / y))"))


def test_the_sample_corpus_is_valid_amr_and_says_who_labelled_it():
    for path in SAMPLE.iterdir():
        assert "Model-labelled" in path.read_text().splitlines()[0]
        assert not any(amr.model.errors(graph) for graph in amr.read(path))


@pytest.mark.parametrize("name", ["little-prince-1.6/train.txt", "bio-0.8/dev-aligned.txt"])
def test_real_corpora_read_as_in_penman(name):
    theirs = penman.load(data(name), model=amr.model, encoding="utf-8")
    assert [set(graph.triples) for graph in amr.read(data(name))] == [set(graph.triples) for graph in theirs]
