import json

import penman
import pytest

from chap import Parser
from chap.linearize import Symbol, Tag
from chap.tasks import AMR, Bank, Task
from chap.testing import check_task
from chap.train import Recipe, train
from tests.helpers import FORMS, SAMPLE, SHORT, TOY, data

# Model-labelled, in the style of elementary dependency structures.
EDS = penman.loads(
    """
    # ::snt The ant naps.
    (e2 / _nap_v_1 :type e :ARG1 (x3 / _ant_n_1 :type x :BV-of (_1 / _the_q)))
    # ::snt Ann wants to hum.
    (e2 / _want_v_1 :ARG1 (x3 / named :carg "Ann") :ARG2 (e4 / _hum_v_1 :ARG1 x3))
    """
)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("task", "corpus"), [(Bank(ending="_[a-z](_[^_]+)?$"), EDS), (AMR(), TOY)], ids=["eds", "amr"]
)
def test_contract(task, corpus, form):
    check_task(task, corpus, examples=20, form=FORMS[form], mask="causal")


def test_roles_and_those_with_constants_are_learnt():
    task = Task.named("penman").fitted(EDS[:1])
    assert task.roles("any") == {":ARG1", ":ARG1-of", ":BV", ":BV-of", ":type"}
    assert task.allows_constant(":type") and not task.allows_constant(":ARG1")
    assert task.fitted(EDS[1:]).constant_roles == (":carg", ":type")


def test_a_bank_needs_no_code_from_training_to_scoring(chap, tmp_path):
    penman.dump(EDS * 5, tmp_path / "bank")
    splits = {"train": [0, 1, 2, 3], "dev": [4, 5, 6]}
    bank = [f"data.{name}={{path='{tmp_path}/bank', tenths={tenths}}}" for name, tenths in splits.items()]
    train(Recipe.load("smoke", [*SHORT, "model.task=penman", *bank]), tmp_path / "run", quiet=True)
    assert len(Bank().read(tmp_path / "run/dev.predicted.txt")) == 3
    out = chap("parse", "--model", tmp_path / "run", "--input", tmp_path / "bank").out
    scored = chap("score", "--task", "penman", "--json", "-", tmp_path / "bank", stdin=out.encode())
    assert json.loads(scored.out)["ill_formed"] == 0

    more = [*SHORT, "model.task=penman", f"train.start_from={tmp_path}/run", f"data.train={SAMPLE}/dev.txt"]
    train(Recipe.load("smoke", more), tmp_path / "more", quiet=True)
    parser = Parser.load(tmp_path / "more")
    assert {":BV", ":ARG0"} <= parser.spec.task.roles("") and Symbol(
        Tag.ROLE, ":ARG0"
    ) in parser.vocabulary.ids


def test_search_may_write_real_eds():
    check_task(Bank(), Bank().read(data("eds-redwoods"))[::100], examples=5)
