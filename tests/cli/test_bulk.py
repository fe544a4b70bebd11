"""`chap parse` on many inputs: formats, interruptions, pipes and processes."""

import json
import subprocess
import sys
import time
from pathlib import Path

import penman
import pytest

from chap.errors import DataError
from chap.parser.bulk import Bulk
from chap.resumable import resumable
from chap.tasks import AMR, sentence_of
from tests.helpers import CASES, SAMPLE

SENTENCES = [sentence_of(graph) for graph in AMR().read(SAMPLE / "dev.txt")]


@pytest.fixture
def parse(smoke, tmp_path, monkeypatch):
    """The start of a command that parses `in`, a few lines at a time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    (tmp_path / "in").write_text("\n".join([*SENTENCES[:3], "", *SENTENCES[3:]]))
    return ["parse", "--model", str(smoke), "--device", "cpu", "--input", "in", "--window", "3"]


def start(arguments, **streams):
    return subprocess.Popen([sys.executable, "-m", "chap.cli", *arguments], stderr=subprocess.PIPE, **streams)


def interrupt(chap, arguments, monkeypatch):
    """Run until the third window."""
    work, calls = Bulk.work, []

    def failing(self, inputs):
        calls.append(inputs)
        if len(calls) == 3:
            raise DataError("the power went")
        return work(self, inputs)

    with monkeypatch.context() as patch:
        patch.setattr(Bulk, "work", failing)
        assert chap(*arguments).code == 2


@pytest.mark.parametrize("form", ["penman", "jsonl"])
def test_an_interrupted_file_is_continued_and_the_old_one_kept_till_then(
    chap, parse, tmp_path, monkeypatch, form
):
    whole, command = chap(*parse, "--format", form), [*parse, "--format", form, "--output", "out"]
    (tmp_path / "out").write_text("old")
    interrupt(chap, command, monkeypatch)
    assert (tmp_path / "out").read_text() == "old"
    with (tmp_path / "out.partial/entries").open("a") as file:
        file.write("# ::snt half an ent")
    assert chap(*command).err == f"resuming after 6 inputs\n{whole.err}"
    assert (tmp_path / "out").read_text() == whole.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]


@pytest.mark.parametrize(
    "change", [["--format", "jsonl"], ["--decoder", "greedy"], ["--input", SAMPLE / "dev.txt"]]
)
def test_another_run_does_not_continue_a_file_or_destroy_it(chap, parse, monkeypatch, change):
    interrupt(chap, [*parse, "--output", "out"], monkeypatch)
    run = chap(*parse, "--output", "out", *change)
    assert run.code == 2 and "another input, model or settings" in run.err
    assert "resuming" in chap(*parse, "--output", "out").err


def test_two_runs_cannot_write_one_file_and_a_users_folder_is_left_alone(chap, parse, tmp_path):
    with resumable(tmp_path / "out", "") as partial:
        partial.skip(iter([]))
        assert "another process is writing" in chap(*parse, "--output", "out").err
    (tmp_path / "out.partial").mkdir()
    (tmp_path / "out.partial/notes").write_text("mine")
    assert "is in the way" in chap(*parse, "--output", "out").err
    assert (tmp_path / "out.partial/notes").read_text() == "mine"


def test_a_killed_run_loses_and_repeats_no_line(chap, parse, tmp_path):
    texts = [f"{SENTENCES[i % 5]} {i}" for i in range(90)]
    (tmp_path / "in").write_text("\n".join(texts))
    process = start([*parse, "--output", "out"])
    while not (tmp_path / "out.partial/record.json").exists() and process.poll() is None:
        time.sleep(0.01)
    process.kill()
    process.communicate()
    assert "resuming" in chap(*parse, "--output", "out").err
    assert [*map(sentence_of, AMR().read("out"))] == texts


def test_two_processes_write_what_one_does(chap, parse):
    out, err = start([*parse, "--devices", "2"], stdout=subprocess.PIPE).communicate(timeout=180)
    alone = chap(*parse)
    assert out.decode() == alone.out and err.decode().count(alone.err) == 1


def test_a_pipe_is_answered_as_it_comes_and_may_close_early(parse):
    process = start([*parse, "--input", "-", "--window", "1"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdin.write(b"#go\n")
    process.stdin.flush()
    assert process.stdout.readline() == b"# ::snt #go\n"
    process.stdout.close()
    assert process.communicate(b"Stop!\n", timeout=60)[1] == b""


def test_other_fields_of_json_lines_pass_through(chap, parse, tmp_path):
    rows = [
        {"id": "a ::snt b\n(c / d)", "text": "Go!\0\ud800", "tags": [1, None], "score": 7, "input_score": 8},
        {"text": None, "a b": "::id"},
    ]
    (tmp_path / "in").write_text("\n\n".join(map(json.dumps, rows)))
    first, blank, last = map(json.loads, chap(*parse, "--format", "jsonl").out.splitlines())
    assert all(first[name] == rows[0][name] for name in ("id", "text", "tags", "input_score"))
    assert (first["input_input_score"], blank["status"], last["a b"]) == (7, "empty", "::id")
    assert chap(*parse, "--output", "out").code == 0
    assert len(penman.load("out", encoding="utf-8")) == 3
    assert [graph.metadata.get("tags") for graph in AMR().read("out")] == ["[1, null]", None, None]


@pytest.mark.parametrize("name", ["same-windows", "same-spacing", "same-tok-aligned", "broken-no-value"])
def test_a_corpus_is_parsed_with_its_ids_whatever_its_graphs(chap, parse, name):
    run = chap(*parse, "--input", CASES / f"files/{name}.txt")
    assert [graph.metadata for graph in penman.loads(run.out)] == [
        graph.metadata for graph in AMR().read(CASES / "files/clean.txt")
    ]


def test_all_faults_of_an_input_come_before_any_work(chap, parse, tmp_path):
    (tmp_path / "in").write_text('{"text": "a"}\n' * 5 + '{"text": 1}\n{"sentence": "b"}\n[1]\n{"text": \n')
    run = chap(*parse)
    assert (run.code, run.out) == (2, "")
    causes = [
        "line 6: the field 'text' is not a",
        "line 7: there is no field",
        "line 8: exp",
        "line 9: this is not",
    ]
    assert all(cause in run.err for cause in causes)


def test_two_models_parse_as_an_ensemble(chap, parse, smoke):
    assert chap(*parse, "--model", smoke).out == chap(*parse).out


@pytest.mark.parametrize("pattern", [".", "**"])
def test_a_run_does_not_read_its_own_output(chap, parse, pattern):
    assert chap(*parse, "--input", pattern, "--output", "out").code == 0
    assert len(AMR().read("out")) == len(SENTENCES) + 1


def test_a_failed_last_rename_loses_no_work(chap, parse, monkeypatch):
    replace = Path.replace

    def busy(self, target):
        if Path(target).name == "out":
            raise OSError("busy")
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", busy)
        assert "cannot write out: busy" in chap(*parse, "--output", "out").err
    assert f"resuming after {len(SENTENCES) + 1} inputs" in chap(*parse, "--output", "out").err
