import json

import penman
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chap import ParserSpec
from chap.errors import SpecError
from chap.tasks import DRS, Malformed, same_graph, sentence_of
from chap.testing import check_graph, check_task, tiny_parser
from tests.helpers import FORMS, data, every_form

drs = DRS()
# Model-labelled, with each kind of edge and constant.
CORPUS = {
    "Ann naps.": 'female.n.02 Name "Ann" nap.v.01 Agent -1 Time +1 time.n.08 EQU now',
    "Which jar is not red?": "jar.n.01 Name ? NEGATION <1 red.a.01 ColourOf -1 Time +1 time.n.08 EQU now",
    "We hope it rains.": "group.n.01 Sub speaker hope.v.01 Proposition >1 Agent -1 CONTINUATION <0 rain.v.01",
    "Go, he said.": "go.v.01 Theme hearer CONTINUATION <0 male.n.02 say.v.01 Proposition <1 Agent -1",
    "Tea. Then 7:30.": "tea.n.01 Time +1 CONTINUATION <0 time.n.08 ClockTime 07:30 Quantity +",
    "All bees hum.": "NEGATION <1 bee.n.01 NEGATION <1 hum.v.01 Agent -1 Experiencer -1 CONTRAST <3 ant.n.01",
    "Odd names.": 'a/c.n.01 Name "50 % \\"off\\"" EQU "+1" EQU box Value b Title "s0"',
}


def read(text):
    return [entry for _, entry in drs.decode(text.split("\n"), "text")]


GRAPHS = read("\n\n".join(f"p{i}\n{sentence}\n{line}" for i, (sentence, line) in enumerate(CORPUS.items())))


def test_a_drs_is_the_meaning_banks_graph():
    assert GRAPHS[1] == penman.decode(
        '(b0 / "box" :member (s0 / "jar.n.01" :Name "?") :NEGATION (b1 / "box" '
        ':member (s1 / "red.a.01" :Colour-of s0 :Time (s2 / "time.n.08" :EQU "now")) :member s2))'
    )
    assert [GRAPHS[3].top, GRAPHS[4].edges(role=":unlinked")] == ["b1", [("b0", ":unlinked", "b1")]]


def test_the_notation_comes_back_letter_for_letter(tmp_path):
    assert [*map(drs.text, GRAPHS)] == [*CORPUS.values()]
    drs.write(tmp_path / "out", GRAPHS)
    assert [(each.metadata, each) for each in drs.read(tmp_path / "out")] == [(g.metadata, g) for g in GRAPHS]


@every_form
def test_a_drs_survives_every_form(form):
    for graph in GRAPHS:
        assert same_graph(read(drs.text(form.decode(form.encode(graph, drs), drs)))[0], graph)


@pytest.mark.parametrize("form", [name for name in FORMS if name != "up-pointer"])
def test_search_writes_the_corpus_and_only_well_formed_structures(form):
    check_task(drs, GRAPHS[:-1], examples=100, form=FORMS[form], mask="causal")


def test_a_form_that_cannot_be_constrained_is_refused():
    with pytest.raises(SpecError, match="constrains concepts"):
        ParserSpec.check({"task": "drs", "mask": "up"})


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("\n".join(CORPUS.values()) + "\n\n", False),
        ("\n\n".join(CORPUS.values()), False),
        ("%%% A header\n" + "\n".join(f"{line} % a remark" for line in CORPUS.values()), False),
        ("\n".join(f"{sentence}\t{line}" for sentence, line in CORPUS.items()), True),
        ("\n".join(f"p1/d1\n{sentence}\n{line}" for sentence, line in CORPUS.items()), True),
        (penman.dumps(GRAPHS), True),
    ],
    ids=["lines", "spaced", "remarks", "tabs", "records without gaps", "penman"],
)
def test_every_layout_reads_the_same(text, sentences):
    assert [(sentence_of(each), each) for each in read(text)] == [
        (sentence if sentences else None, graph) for sentence, graph in zip(CORPUS, GRAPHS, strict=True)
    ]


def test_a_concept_a_line_with_comments():
    one = """%%% A header
female.n.02 Name "Ann"      % Ann   [0-3]
nap.v.01    Agent -1 Time +1 % naps. [4-9]
time.n.08   EQU now          %
"""
    assert [(sentence_of(each), each) for each in read(one * 2)] == [("Ann naps.", GRAPHS[0])] * 2


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("cat.n.01 Agnet +1 dog.n.01", "'Agnet' is no concept"),
        ("cat.n.01 Agent +1", "out of range"),
        ("cat.n.01 Agent -1", "out of range"),
        ("say.v.01 Proposition >1", "out of range"),
        ("cat.n.01 Name", "has no value"),
        ('cat.n.01 Name "Tom', "no closing quote"),
        ("NEGATION cat.n.01", "needs an earlier box"),
        ("", "no DRS"),
        ("cat.n.01 Part +1 " * 300 + "cat.n.01", "more than 200 deep"),
        ("cat.n.01 " * 3000, "more than 2,000 nodes"),
    ],
    ids=lambda text: text[:20],
)
def test_an_ill_formed_line_is_located_and_keeps_its_place(line, cause):
    first, broken, third = read(f"ant.n.01\n{line}\nbee.n.01\ncow.n.01")[:3]
    assert (drs.text(first), broken.line, drs.text(third)) == ("ant.n.01", 2, "bee.n.01")
    assert cause in broken.cause


ONE = 'a.n.01 b.v.02 Agent PartOf Proposition NEGATION -1 +1 +0 <0 <1 <5 >1 now " "x" % %%%'.split()  # noqa: SIM905
WORDS = [*ONE, "\t", "\n", "\n\n", "a.n.01 Agent +1 b.v.02", "NEGATION <1", "CONTINUATION <0"]


@given(st.lists(st.sampled_from(WORDS), max_size=30).map(" ".join) | st.text())
def test_any_text_gives_structures_that_come_back_or_located_errors(text):
    for entry in read(text):
        entry.metadata.clear()
        assert isinstance(entry, Malformed) or drs.fault(entry) or check_graph(entry, drs) is None


def test_the_score_is_the_mean_of_the_sentences_and_0_for_the_ill_formed(chap, tmp_path):
    (tmp_path / "gold").write_text("ant.n.01 EQU now\n" * 4)
    lines = b"ant.n.01 EQU now\nbee.n.01\nant.n.01 Part +1\nant.n.01 Part +1 bee.n.01 PartOf -1"
    run = chap("score", "--task", "drs", "--json", "-", tmp_path / "gold", stdin=lines)
    record = json.loads(run.out)
    assert record["smatch"]["f1"] == pytest.approx((1 + 2 * 2 / (3 + 4)) / 4)
    assert record["ill_formed"] == 2 and "entry 4: the DRS has a cycle" in run.err


@pytest.mark.parametrize("notation", [[], ["--format", "penman"]])
def test_a_parser_writes_either_notation_with_an_entry_for_each_input(chap, tmp_path, notation):
    tiny_parser(GRAPHS, task="drs").save(tmp_path)
    (tmp_path / "in.sbn").write_text("p1\nAnn naps.\nx.n.01\n\np2\n\nx.n.01\n\np3\n50 %\t(a / b)\nx.n.01")
    run = chap("parse", "--model", tmp_path, "--input", tmp_path / "in.sbn", *notation)
    graphs = read(run.out)
    assert run.out.startswith("# ::id p1" if notation else "p1\nAnn naps.\n")
    assert [graph.metadata["id"] for graph in graphs] == ["p1", "p2", "p3"]
    assert [drs.fault(graph) is None for graph in graphs] == [True, False, True]
    assert graphs[1].metadata["status"] == "empty"


def test_the_development_set_equals_the_meaning_banks_own_conversion():
    ours, theirs = (drs.read(data(f"pmb-5.0.0/dev.{notation}")) for notation in ("sbn", "penman"))
    assert [a.metadata["id"] for a, b in zip(ours, theirs, strict=True) if a != b] == ["p27/d1798"]


@every_form
def test_long_gold_texts_survive(form):
    for graph in drs.read(data("pmb-5.0.0/test-long.sbn"))[::8]:
        assert same_graph(read(drs.text(form.decode(form.encode(graph, drs), drs)))[0], graph)
