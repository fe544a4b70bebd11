import csv
import json
import shutil
import signal
from itertools import count

import pytest
import torch
from safetensors.torch import load_file

from chap import Parser
from chap.errors import DataError, Interrupted, SpecError, TrainingError
from chap.evaluate import Counts
from chap.linearize import Symbol, Tag
from chap.testing import tiny_parser
from chap.train import Recipe, Trainer, run, train
from chap.train.folder import RunFolder
from tests.helpers import SAMPLE, SHORT


def short(*overrides):
    return Recipe.load("smoke", [*SHORT, *overrides])


def curves(folder):
    with (folder / "curves.csv").open() as file:
        return list(csv.DictReader(file))


def interrupt(monkeypatch, recipe, folder, step):
    update = Trainer.update

    def interrupted(self, examples):
        if self.step == step:
            raise KeyboardInterrupt
        return update(self, examples)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "update", interrupted)
        train(recipe, folder, quiet=True)


def test_the_smoke_run_learns_and_leaves_its_record(smoke):
    results = json.loads((smoke / "results.json").read_text())
    assert float(curves(smoke)[-1]["loss"]) < 0.3 and results["steps"] == 360
    assert min(results[split]["smatch"]["f1"] for split in ("dev", "test")) > 0.3
    assert len(Parser.load(smoke).spec.task.read(smoke / "test.predicted.txt")) == 10
    assert Recipe.model_validate_json((smoke / "recipe.json").read_text()).train.epochs == 60
    assert json.loads((smoke / "versions.json").read_text())["torch"].startswith(torch.__version__[:4])
    assert not (smoke / "checkpoint.pt").exists()


def test_the_best_model_is_kept_and_patience_ends_the_run(tmp_path, monkeypatch):
    matches, weights = iter([1, 9, 5, 6, 0]), []

    def evaluate(self, parser, gold, decoder=None):
        weights.append(parser.network.embedding.weight.clone())
        return "", Counts(next(matches), 10, 10)

    monkeypatch.setattr(run._Run, "evaluate", evaluate)
    kept = train(short("train.validations=9", "train.patience=2"), tmp_path, quiet=True).parser
    assert [torch.equal(kept.network.embedding.weight, each) for each in weights[:4]] == [
        False,
        True,
        False,
        False,
    ]
    results = json.loads((tmp_path / "results.json").read_text())
    assert (results["steps"], results["kept_step"]) == (4, 2)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("extra", ["train.average=0.5", "model.lora.rank=2"])
def test_an_interrupted_run_resumes_as_if_left_alone(tmp_path, monkeypatch, capsys, device, extra):
    recipe = short(f"train.device={device}", extra)
    train(recipe, tmp_path / "whole", quiet=True)
    interrupt(monkeypatch, recipe, tmp_path / "cut", step=5)
    with pytest.raises(TrainingError, match="another recipe"):
        train(short("train.seed=1"), tmp_path / "cut")
    train(recipe, tmp_path / "cut")
    assert "resuming from step 3" in capsys.readouterr().err
    whole, cut = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "cut"))
    torch.testing.assert_close(cut, whole, rtol=0, atol=0 if device == "cpu" else 5e-3)
    whole, cut = ([float(row["loss"]) for row in curves(tmp_path / name)] for name in ("whole", "cut"))
    assert cut == pytest.approx(whole, rel=1e-4)


def test_checkpoints_are_also_saved_by_the_clock(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "monotonic", count(step=200).__next__)
    interrupt(monkeypatch, short("train.steps=99", "train.validations=1"), tmp_path, step=35)
    assert curves(tmp_path)[-1]["step"] == "20"


@pytest.mark.parametrize(("method", "step", "validated"), [("record", 3, False), ("validate", 9, True)])
def test_a_signal_near_a_validation_is_obeyed_at_once(tmp_path, monkeypatch, method, step, validated):
    original = getattr(run._Run, method)

    def signalled(self, *arguments):
        if self.trainer.step == step:
            signal.raise_signal(signal.SIGTERM)
        original(self, *arguments)

    with monkeypatch.context() as patch, pytest.raises(Interrupted, match=f"saved at step {step}"):
        patch.setattr(run._Run, method, signalled)
        train(short(), tmp_path, quiet=True)
    assert bool(curves(tmp_path)[-1]["dev"]) == validated
    train(short(), tmp_path, quiet=True)
    assert [row["step"] for row in curves(tmp_path) if row["dev"]] == ["3", "6", "9"]


def test_a_run_that_saved_nothing_may_be_replaced_but_not_one_that_finished_meanwhile(tmp_path, monkeypatch):
    interrupt(monkeypatch, short("train.seed=1"), tmp_path, step=1)
    late = RunFolder(tmp_path, short())
    train(short(), tmp_path, quiet=True)
    with pytest.raises(TrainingError, match="finished run"), late.claimed():
        pass


def test_changed_data_or_a_damaged_checkpoint_is_not_resumed(tmp_path, monkeypatch):
    corpus = shutil.copy(SAMPLE / "train.txt", tmp_path / "train.txt")
    recipe = short(f"data.train={corpus}")
    interrupt(monkeypatch, recipe, tmp_path / "run", step=5)
    corpus.write_text(corpus.read_text().replace("/ boy", "/ girl"))
    with pytest.raises(TrainingError, match="data has changed"):
        train(recipe, tmp_path / "run", quiet=True)
    (tmp_path / "run/checkpoint.pt").write_bytes(b"PK")
    with pytest.raises(TrainingError, match="damaged"):
        train(recipe, tmp_path / "run", quiet=True)


def test_nothing_is_overwritten(smoke, tmp_path):
    with pytest.raises(TrainingError, match="finished run"):
        train(short(), smoke)
    tiny_parser().save(tmp_path / "model")
    with pytest.raises(TrainingError, match="would be lost"):
        train(short(), tmp_path / "model")
    with (
        RunFolder(tmp_path / "run", short()).claimed(),
        pytest.raises(TrainingError, match="another process"),
    ):
        train(short(), tmp_path / "run", quiet=True)


def test_a_loss_that_is_not_finite_stops_the_run_and_the_good_checkpoint_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "rate", property(lambda self: 1e-3 if self.step < 4 else 1e30))
    with pytest.raises(TrainingError, match=r"by step 6, at rate 1e\+30.*not finite"):
        train(short(), tmp_path, quiet=True)
    checkpoint = torch.load(tmp_path / "checkpoint.pt", weights_only=True)["trainer"]
    assert checkpoint["step"] == 3 and all(weight.isfinite().all() for weight in checkpoint["weights"])


def test_graphs_left_out_are_counted(tmp_path, capsys):
    train(short("model.max_target=24", "train.validations=1"), tmp_path)
    assert "of the 84 graphs in" in capsys.readouterr().err


def test_a_graph_without_a_sentence_is_refused(tmp_path):
    (tmp_path / "bare.txt").write_text("(y / yes)")
    with pytest.raises(DataError, match="line 1: the entry has no sentence"):
        train(short(f"data.train={tmp_path / 'bare.txt'}"), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_starting_from_a_model_with_two_corpora_grows_its_vocabulary(smoke, tmp_path):
    (tmp_path / "new.txt").write_text("# ::snt Zap it.\n(z / zap-77 :wattage 5)")
    (tmp_path / "more.toml").write_text(
        f"""
        data.train = ['{SAMPLE}/dev.txt', {{ path = "new.txt", weight = 6 }}]
        data.dev = '{SAMPLE}/dev.txt'
        model.backbone.dropout = 0.05
        train = {{ start_from = '{smoke}', epochs = 1, batch_sentences = 4, rate = 1e-9, validations = 1 }}
        """
    )
    old, outcome = (
        Parser.load(smoke),
        train(Recipe.load(tmp_path / "more.toml"), tmp_path / "run", quiet=True),
    )
    new = outcome.parser
    assert new.network.shape.dropout == 0.05
    assert new.vocabulary.added == (*old.vocabulary.added, *new.vocabulary.added[len(old.vocabulary.added) :])
    assert {Symbol(Tag.ROLE, ":wattage"), Symbol(Tag.PIECE, "-77")} <= set(new.vocabulary.added)
    torch.testing.assert_close(
        new.network.embedding.weight[: len(old.vocabulary)], old.network.embedding.weight
    )
    assert (
        outcome.dev.f1 > 0.3 and curves(tmp_path / "run")[-1]["step"] == "4"
    )  # 10 + 6 graphs, four at a time
    with pytest.raises(SpecError, match=r"model\.adapter is .* but the model to start from"):
        train(Recipe.load(tmp_path / "more.toml", ["model.adapter=pipeline"]), tmp_path / "other")


def test_malformed_entries_are_refused_all_at_once_or_skipped_and_counted(tmp_path, capsys):
    (corpus := tmp_path / "corpus").write_text(
        (SAMPLE / "dev.txt").read_text() + "\n(a / b)\n\n# ::snt A.\n(c /"
    )
    overrides = [*SHORT, f"data.train={corpus}"]
    with pytest.raises(
        DataError, match=r"line \d+: the entry has no sentence.*\n.*line \d+: expected a concept"
    ):
        train(Recipe.load("smoke", overrides), tmp_path / "run")
    train(Recipe.load("smoke", [*overrides, "data.skip_malformed=true"]), tmp_path / "run")
    assert "skipped 2 of the" in capsys.readouterr().err
