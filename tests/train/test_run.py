import json
from itertools import islice

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from chap import Parser
from chap.errors import DataError, TrainingError
from chap.evaluate import Counts
from chap.models import Output
from chap.parser.examples import Example, collate
from chap.testing import tiny_parser
from chap.train import Recipe, Training, batches, run, train
from chap.train.loop import Trainer
from chap.train.objective import loss
from tests.helpers import TOY, decode


def short(*overrides):
    brief = [
        "train.steps=9",
        "train.device=cpu",
        "model.max_target=64",
        "model.decoder=greedy",
        "data.test=null",
    ]
    return Recipe.load("smoke", [*brief, *overrides])


def test_the_smoke_run_learns_and_leaves_its_record(smoke):
    record = json.loads((smoke / "results.json").read_text())
    assert record["history"][-1]["loss"] < 0.3
    assert min(record[split]["smatch"]["f1"] for split in ("dev", "test")) > 0.3
    assert len(Parser.load(smoke).spec.task.read(smoke / "test.predicted.txt")) == 10
    assert not (smoke / "checkpoint.pt").exists()


def test_the_best_model_is_kept_and_not_the_last(tmp_path, monkeypatch):
    matches, weights = iter([1, 9, 5, 0]), []

    def evaluate(parser, gold, decoder=None):
        weights.append(parser.network.embedding.weight.clone())
        return [], Counts(next(matches), 10, 10)

    monkeypatch.setattr(run, "_evaluate", evaluate)
    kept = train(short(), tmp_path, quiet=True).parser.network.embedding.weight
    assert [torch.equal(kept, each) for each in weights[:3]] == [False, True, False]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_an_interrupted_run_resumes_as_if_left_alone(tmp_path, monkeypatch, capsys, device):
    recipe, update = short(f"train.device={device}"), Trainer.update
    train(recipe, tmp_path / "whole", quiet=True)

    def interrupted(self, examples):
        if self.step == 5:
            raise KeyboardInterrupt
        return update(self, examples)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "update", interrupted)
        train(recipe, tmp_path / "cut", quiet=True)
    with pytest.raises(TrainingError, match="another recipe"):
        train(short("train.seed=1"), tmp_path / "cut")
    train(recipe, tmp_path / "cut")
    assert "resuming from step 3" in capsys.readouterr().err
    whole, cut = (
        [row["loss"] for row in json.loads((tmp_path / name / "results.json").read_text())["history"]]
        for name in ("whole", "cut")
    )
    assert cut == (whole if device == "cpu" else pytest.approx(whole, rel=1e-4))


def test_nothing_is_overwritten(smoke, tmp_path):
    with pytest.raises(TrainingError, match="finished run"):
        train(short(), smoke)
    tiny_parser().save(tmp_path)
    with pytest.raises(TrainingError, match="would be lost"):
        train(short(), tmp_path)


def test_a_loss_that_is_not_finite_stops_the_run(tmp_path):
    with pytest.raises(TrainingError, match=r"lower train\.rate"):
        train(short("train.rate=1e30"), tmp_path, quiet=True)


def test_graphs_left_out_are_counted(tmp_path, capsys):
    train(short("model.max_target=24", "train.validations=1"), tmp_path)
    assert "of 84 training graphs" in capsys.readouterr().err


def test_a_graph_without_a_sentence_is_refused(tmp_path):
    (tmp_path / "bare.txt").write_text("(y / yes)")
    with pytest.raises(DataError, match="graph 1 has no sentence"):
        train(short(f"data.train={tmp_path / 'bare.txt'}"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_loss_is_the_token_loss_plus_the_weighted_pointer_loss():
    parser = tiny_parser(TOY)
    for text, pointed in [("(w / want-01 :polarity - :ARG0 w)", True), ("(w / want-01)", False)]:
        batch = collate([parser.example("Go.", decode(text))])
        assert len(batch.point) == 2 * pointed
        assert parser.vocabulary.ids[parser.grammar.syntax.tail[1]] not in batch.next_tokens
        uniform = Output(torch.zeros(len(batch.predict), 1000), torch.full((len(batch.point), 20), -2.0))
        assert loss(uniform, batch, 0.075).item() == pytest.approx(6.90776 + 0.15 * pointed)


@given(st.lists(st.integers(1, 60), min_size=1, max_size=40), st.integers(1, 9), st.integers(0, 50))
def test_batches_cover_each_epoch_within_their_limits(lengths, size, start):
    examples = [Example([i], [0] * length, [], [], []) for i, length in enumerate(lengths)]
    settings = Training(batch_sentences=size, batch_tokens=50)
    epoch = batches.epoch(examples, settings, 1)
    assert sorted(example for batch in epoch for example in batch) == examples
    for batch in epoch:
        assert len(batch) == 1 or (
            len(batch) <= size and len(batch) * max(len(e.tokens) for e in batch) <= 50
        )
    resumed = list(islice(batches.stream(examples, settings, start), 5))
    assert resumed == list(islice(batches.stream(examples, settings, 0), start, start + 5))
