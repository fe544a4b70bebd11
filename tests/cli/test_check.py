import json
import subprocess
import sys

import pytest

from tests.helpers import CASES, data


def test_a_corpus_is_described(chap):
    corpus = b"# ::id 1\n# ::snt A.\n(a / x :r (b / y :s a))\n\n# ::id 1\n(a / x :r -)"
    run = chap("check", "-", "--json", stdin=corpus)
    assert (run.code, run.err) == (0, "")
    assert json.loads(run.out) == {
        "entries": 2,
        "graphs": 2,
        "malformed": 0,
        "without_sentence": 1,
        "repeated_ids": 1,
        "nodes": 3,
        "most_nodes": 2,
        "reentrancies": 1,
        "distinct_concepts": 2,
        "distinct_roles": 2,
        "errors": [],
    }


def test_every_fault_of_every_file_is_listed(chap):
    run = chap("check", CASES / "files/broken-*.txt", CASES / "files/clean.txt")
    assert run.code == 2 and run.out.split()[:6] == ["entries", "24", "graphs", "17", "malformed", "7"]
    assert all(f"{path}, line " in run.err for path in CASES.glob("files/broken-*"))


def test_the_persian_corpus_is_accounted_for(chap):
    counts = json.loads(chap("check", data("other-languages/persian-little-prince.txt"), "--json").out)
    assert counts["graphs"] + len(counts["errors"]) == counts["entries"] == 1562


_CAPPED = """
import resource, sys
from chap.cli import main
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "x" * 50_000_000, "line 1: it has more than 1,000,000 characters"),
        (lambda: "".join(f"(v{i} / x :r\n" for i in range(100_000)), "more than 200 deep"),
        (lambda: "(a / x\n" + "".join(f" :r (v{i} / x)\n" for i in range(200_000)), "more than 2,000 nodes"),
        (lambda: "(a / x\n" + " :r 1\n" * 200_000, "more than 10,000 edges"),
        (lambda: '(a / x :r "' + '\\"' * 400_000, "no closing quote"),
        (lambda: "(a / x\n" + " y\n" * 200_000, "but found 'y'"),
    ],
    ids=["line", "depth", "nodes", "edges", "quotes", "words"],
)
def test_input_past_a_limit_is_refused_under_caps_on_memory_and_time(make, message, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    run = subprocess.run(
        [sys.executable, "-c", _CAPPED, "check", "-"], input=make(), text=True, capture_output=True
    )
    assert run.returncode == 2 and message in run.stderr
