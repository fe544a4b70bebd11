import json

import penman
import pytest

from chap.files import read_lines
from chap.tasks import AMR, sentence_of
from tests.helpers import CASES

AWKWARD = CASES / "sentences.txt"


def test_parse_writes_penman_to_standard_output(chap, smoke):
    run = chap("parse", "--model", smoke, "The boy wants to go.", "Go!")
    assert (run.code, run.err) == (0, "")
    assert [sentence_of(graph) for graph in penman.loads(run.out)] == ["The boy wants to go.", "Go!"]


def test_awkward_sentences_as_json_lines(chap, smoke):
    run = chap("parse", "--model", smoke, "--input", "-", "--format", "jsonl", stdin=AWKWARD.read_bytes())
    rows = [json.loads(line) for line in run.out.splitlines()]
    assert run.code == 0 and "18 inputs: 2 empty" in run.err
    assert [row["text"] for row in rows] == [*read_lines(AWKWARD)]
    assert [(i, row["status"]) for i, row in enumerate(rows, 1) if not row["penman"]] == [
        (2, "empty"),
        (3, "empty"),
    ]


def test_awkward_sentences_as_a_penman_file(chap, smoke, tmp_path):
    out = tmp_path / "out.amr"
    assert (
        chap("parse", "--model", smoke, "--input", AWKWARD, "--output", out, "--decoder", "greedy").code == 0
    )
    assert len(penman.load(out, encoding="utf-8")) == 18
    graphs = AMR().read(out)
    assert [sentence_of(g).split() for g in graphs] == [line.split() for line in read_lines(AWKWARD)]
    assert (graphs[1].metadata["status"], graphs[1].triples) == ("empty", [("a", ":instance", "amr-empty")])


def test_a_failed_parse_destroys_no_file(chap, smoke, tmp_path):
    (file := tmp_path / "text").write_text("Keep me.")
    assert chap("parse", "--model", tmp_path, "Go.", "--output", file).code == 2
    assert (
        "both the input and the output"
        in chap("parse", "--model", smoke, "--input", file, "--output", file).err
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["Keep me."]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("parse --model nowhere Go.", "nowhere is not a CHAP model"),
        ("parse --model nowhere", "give either sentences or --input"),
        ("parse --model nowhere --input gone.txt", "cannot read gone.txt"),
        ("parse --model nowhere --decoder bean Go.", "did you mean 'beam'"),
        ("train smoke --set model.maks=up", "did you mean 'mask'"),
        ("train smoke --set model.form=spring", "the down-double mask needs"),
        ("train smoke --set model.pointer.layer=7", "there is no layer 7"),
        ("train smoke --set data.dev=gone.txt", "cannot read"),
        ("list --plugin gone.py", "not a Python file"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(chap, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    run = chap(*arguments.split())
    assert (run.code, run.out, run.err.count("\n")) == (2, "", 1) and message in run.err
    assert not list(tmp_path.iterdir())


def test_list_has_a_line_for_each_component_and_recipe(chap):
    rows = [line.split(maxsplit=2) for line in chap("list").out.splitlines()]
    assert all(len(row) == 3 for row in rows)
    names = {(family, kind) for family, kind, _ in rows}
    assert {
        ("mask", "up"),
        ("form", "up"),
        ("adapter", "none"),
        ("backbone", "t5"),
        ("recipe", "smoke"),
    } <= names
