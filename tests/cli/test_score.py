import json

import pytest

from chap.tasks import AMR
from tests.helpers import CASES

CLEAN = CASES / "files/clean.txt"


@pytest.mark.parametrize("path", sorted(CASES.glob("files/same-*")), ids=lambda path: path.stem)
def test_the_same_graphs_score_one(chap, path):
    run = chap("score", path, CLEAN, "--json")
    expected = {
        "matched": 12,
        "predicted": 12,
        "gold": 12,
        "precision": 1,
        "recall": 1,
        "f1": 1,
        "interval": [1, 1],
    }
    assert (run.code, run.err, json.loads(run.out)["smatch"]) == (0, "", expected)


@pytest.mark.parametrize("path", sorted(CASES.glob("files/broken-*")), ids=lambda path: path.stem)
def test_a_broken_prediction_is_reported_and_a_broken_gold_file_is_refused(chap, path):
    run = chap("score", path, CLEAN, "--json")
    record = json.loads(run.out)
    assert [record["smatch"][key] for key in ("matched", "predicted", "gold")] == [8, 8, 12]
    assert record["empty"] == [2] and f"{path}, line" in run.err
    assert chap("score", CLEAN, path).code == 2


def test_files_of_unequal_length_are_an_error(chap):
    run = chap("score", CASES / "files/short.txt", CLEAN)
    assert run.code == 2 and "2 against 3" in run.err


def test_sentences_that_do_not_line_up_are_an_error(chap, tmp_path):
    first, second, third = AMR().read(CLEAN)
    AMR().write(tmp_path / "swapped", [first, third, second])
    run = chap("score", tmp_path / "swapped", CLEAN)
    assert run.code == 2 and "do not line up; 2 differ, first in entry 2" in run.err
    assert chap("score", tmp_path / "swapped", CLEAN, "--ignore-sentences").code == 0


def test_tokenisation_is_no_mismatch_and_one_odd_sentence_is_a_note(chap):
    text = CLEAN.read_text().replace("The ant sleeps.", "the <i>ant</i> sleeps .")
    assert chap("score", "-", CLEAN, stdin=text.encode()).err == ""
    run = chap("score", "-", CLEAN, stdin=text.replace("The bee hums", "Une abeille bourdonne").encode())
    assert run.code == 0 and "1 differ, first in entry 2" in run.err


def test_the_table_names_its_settings_and_shows_errors_as_text(chap):
    text = CLEAN.read_text().replace("/ bee", "/ \x1b[31m[bold]wasp")
    run = chap("score", "-", CLEAN, "--ignore-wiki", "--errors", 1, "--against", CLEAN, stdin=text.encode())
    lines = [" ".join(line.split()) for line in run.out.splitlines()]
    assert "Smatch 91.67 91.67 91.67 11 12 12" in lines and "Wikification - - - 0 0 0" in lines
    assert "3 sentences, 0 ill-formed; exact alignment, plain root triple, :wiki ignored." in lines
    assert any(line.startswith("Against the other file's 100.00: -8.33") for line in lines)
    assert lines[-3:] == [
        "Entry 2, F1 75.00: The bee hums.",
        "missing instance(b, bee)",
        "extra instance(b, \\x1b[31m[bold]wasp)",
    ]
