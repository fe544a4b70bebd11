import json
import random
import sys

import penman
import pytest
import smatch
from hypothesis import given
from hypothesis import strategies as st

from chap.errors import DataError, SpecError
from chap.evaluate import METRICS, Counts, align, compare, interval, score
from chap.files import read_lines
from chap.tasks import AMR
from chap.testing import graphs
from tests.helpers import CASES, data, decode

PAIRS = [json.loads(line) for line in read_lines(CASES / "graph-pairs.jsonl")]
GOLD = decode(
    """(w / want-01 :polarity -
        :ARG0 (p / person :wiki "Ada_Lovelace" :name (n / name :op1 "Ada"))
        :ARG1 (g / go-02 :ARG0 p :mod (t / too)))"""
)
PREDICTED = decode(
    """(w / want-01
        :ARG0 (p / person :wiki - :name (n / name :op1 "Ada"))
        :ARG2 (g / go-01 :polarity - :ARG0 p :mod (t / too)))"""
)


def outputs(name):
    return AMR().read(data("..") / "parser-outputs" / name)


@pytest.mark.parametrize("case", PAIRS, ids=lambda case: case["name"])
def test_awkward_pairs(case):
    ours = [[each for _, each in AMR().decode([case[side]], side)] for side in ("predicted", "gold")]
    by_penman = [[penman.decode(case[side])] for side in ("predicted", "gold")]
    assert score(*ours).smatch == score(*by_penman).smatch == Counts(**case["counts"])


@pytest.mark.parametrize(
    ("predicted", "gold"),
    [
        ("(a / x :consist (b / y))", "(a / x :consist-of-of (b / y))"),
        ("(a / x :ARG0-of-of (b / y))", "(a / x :ARG0 (b / y))"),
    ],
)
def test_just_one_of_is_removed(predicted, gold):
    assert score([decode(predicted)], [decode(gold)]).smatch == (3, 4, 4)


def test_every_metric_on_a_worked_pair():
    assert score([PREDICTED], [GOLD]).metrics == {
        "smatch": (10, 14, 14),  # misses go-02, :ARG1, :polarity and :wiki
        "unlabeled": (11, 14, 14),
        "no_wsd": (11, 14, 14),
        "concepts": (4, 5, 5),
        "named_entities": (1, 1, 1),
        "negations": (0, 1, 1),
        "wikification": (0, 1, 1),
        "reentrancies": (6, 7, 7),  # three nodes, two edges into p, and an attribute for each
        "srl": (6, 9, 9),
    }


def test_settings():
    assert score([PREDICTED], [GOLD], ignore_wiki=True).smatch == (10, 13, 13)
    cat, dog = decode("(c / cat)"), decode("(d / dog)")
    assert [score([cat], [dog], root_concept=old).smatch.matched for old in (False, True)] == [1, 0]
    with pytest.raises(SpecError, match="did you mean 'srl'"):
        score([cat], [dog], metrics=["sr"])


def test_missing_and_extra_triples_worst_first():
    report = score([GOLD, PREDICTED], [GOLD, GOLD], ignore_wiki=True)
    worst, best = report.worst()
    assert (worst.index, best.missing, best.extra) == (1, [], [])
    assert worst.missing == [("g", "instance", "go-02"), ("w", "polarity", "-"), ("w", "arg1", "g")]
    assert worst.extra == [("g", "instance", "go-01"), ("g", "polarity", "-"), ("w", "arg2", "g")]


def test_with_nothing_to_score_a_metric_has_no_value():
    report = score([decode("(c / cat)")], [decode("(c / cat :polarity -)")])
    assert (report.metrics["wikification"].f1, report.metrics["negations"].f1) == (None, 0)


@pytest.mark.parametrize("solver", ["exact", "smatch"])
def test_an_empty_prediction_matches_nothing_and_counts_against_recall(solver):
    empty = decode("(a / amr-empty)")
    report = score([None, empty, penman.Graph(), GOLD, empty], [GOLD] * 4 + [empty], solver=solver)
    assert (report.smatch, report.empty) == ((16, 16, 58), [0, 1, 2])


@pytest.mark.parametrize(("predicted", "gold"), [([GOLD], [GOLD, GOLD]), ([], []), (["(a / b)"], [GOLD])])
def test_unequal_or_wrong_input_is_an_error(predicted, gold):
    with pytest.raises(DataError):
        score(predicted, gold)


@given(graphs(), graphs(), st.randoms(use_true_random=False))
def test_names_and_order_change_nothing_and_no_score_passes_one(predicted, gold, rng):
    variables = sorted(predicted.variables())
    names = dict(zip(variables, rng.sample(variables, len(variables)), strict=True))
    triples = [
        (names[s], r, names.get(t, t)) for s, r, t in rng.sample(predicted.triples, len(predicted.triples))
    ]
    shuffled = penman.Graph(triples, top=names[predicted.top])
    metrics = score([predicted], [gold]).metrics
    assert score([shuffled], [gold]).metrics == metrics
    assert all(counts.matched <= min(counts.predicted, counts.gold) for counts in metrics.values())
    assert {counts.f1 for counts in score([shuffled], [predicted]).metrics.values()} <= {1, None}


def test_the_hill_climber_is_repeatable_and_leaves_no_global_state():
    state = random.getstate()
    first, second = (score([PREDICTED, GOLD], [GOLD, PREDICTED], solver="smatch") for _ in range(2))
    assert first == second and first.smatch == (20, 28, 28) and "hill climber" in str(first.scoring)
    assert random.getstate() == state and not smatch.match_triple_dict


def test_past_the_work_limit_both_bounds_are_reported(monkeypatch):
    monkeypatch.setattr(sys.modules[align.__module__], "MAX_SIZE", 0)
    record = score([PREDICTED], [GOLD]).as_dict()["smatch"]
    assert record["matched"] < 10 <= record["upper_bound"]["matched"]


def test_the_interval_is_seeded_and_as_wide_as_theory_says():
    right, wrong = decode("(c / cat)"), decode("(d / dog)")
    report = score([right, wrong] * 200, [right] * 400, metrics=())
    assert interval(report) == pytest.approx((0.75 - 0.0245, 0.75 + 0.0245), abs=0.004)  # 1.96 * 0.25 / 20
    assert interval(report) == interval(report) != interval(report, seed=1)


def test_the_paired_test_equals_a_sign_test_where_all_wins_are_alike():
    right, wrong = decode("(c / cat)"), decode("(d / dog)")
    first, second = (
        score(ours, [right] * 20, metrics=())
        for ours in ([right] * 8 + [wrong] * 2 + [right] * 10, [wrong] * 8 + [right] * 12)
    )
    difference, (low, high), p_value = compare(first, second)
    assert low < difference == pytest.approx(0.15) and difference < high
    assert p_value == pytest.approx(2 * (1 + 10 + 45) / 1024, abs=0.01)
    assert compare(first, first) == (0, (0, 0), 1)
    with pytest.raises(DataError, match="same gold"):
        compare(first, score([right], [wrong]))


@pytest.mark.parametrize(
    ("predicted", "gold", "counts"),
    [
        ("little-prince-200.bart.txt", "little-prince-200.gold.txt", (2957, 3973, 3933)),
        ("little-prince-200.t5.txt", "little-prince-200.gold.txt", (2955, 3967, 3933)),
        ("little-prince-1.6-train.camr.txt", "../corpora/little-prince-1.6/train.txt", (10338, 15196, 18106)),
        ("bio-0.8-dev.perturbed.txt", "../corpora/bio-0.8/dev.txt", (20877, 25438, 26178)),
    ],
)
def test_real_parser_output(predicted, gold, counts):
    report = score(outputs(predicted), outputs(gold))
    assert report.smatch == counts and not report.bounds


def test_fine_grained_scores_are_close_to_amrlibs():
    """Unlabeled and Reentrancies differ by a little more, for the reasons in docs/scoring.md."""
    metrics = score(outputs("little-prince-200.bart.txt"), outputs("little-prince-200.gold.txt")).metrics
    theirs = dict(zip(METRICS, [74.8, 80.4, 75.6, 83.4, 54.5, 72.4, None, 64.2, 70.6], strict=True))
    assert metrics.pop("wikification").f1 is None
    for name, counts in metrics.items():
        assert 100 * counts.f1 == pytest.approx(
            theirs[name], abs=0.7 if name in ("unlabeled", "reentrancies") else 0.5
        )
