"""Real processes: killed, signalled, and several at once."""

import json
import signal
import subprocess
import sys
import time

import pytest
import torch

from chap import Parser
from chap.tasks import AMR, sentence_of
from chap.train import Recipe, train
from tests.helpers import SAMPLE, SHORT

DEV = AMR().read(SAMPLE / "dev.txt")
LONGER = [*SHORT, "train.steps=120", "train.validations=4"]
STEADY = [*SHORT, "model.backbone.dropout=0", "train.average=0.5"]


@pytest.fixture(autouse=True)
def one_thread(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def start(folder, overrides, launcher=()):
    settings = [part for override in overrides for part in ("--set", override)]
    command = [sys.executable, *launcher, "-m", "chap.cli", "train", "smoke", "--out", folder, *settings]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def finish(process, code=0):
    _, err = process.communicate(timeout=180)
    assert process.returncode == code, err
    return err


def stop(process, folder, number):
    while not (folder / "checkpoint.pt").exists() and process.poll() is None:
        time.sleep(0.01)
    process.send_signal(number)


def scores(folder):
    return Parser.load(folder, "cpu", "fp32").log_probability([sentence_of(graph) for graph in DEV], DEV)


@pytest.fixture(scope="module")
def left_alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    train(Recipe.load("smoke", LONGER), folder, quiet=True)
    return (folder / "model.safetensors").read_bytes()


@pytest.mark.parametrize(
    "number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name
)
def test_a_stopped_run_resumes_to_the_same_weights_bit_for_bit(tmp_path, capsys, left_alone, number):
    stop(process := start(tmp_path, LONGER), tmp_path, number)
    err = finish(process, -number if number == signal.SIGKILL else 128 + number)
    step = torch.load(tmp_path / "checkpoint.pt", weights_only=True)["trainer"]["step"]
    assert "Traceback" not in err and (number == signal.SIGKILL or f"saved at step {step};" in err)
    train(Recipe.load("smoke", LONGER), tmp_path)
    assert f"resuming from step {step}" in capsys.readouterr().err
    assert (tmp_path / "model.safetensors").read_bytes() == left_alone


@pytest.mark.parametrize(
    ("strategy", "launcher"),
    [
        ("ddp", ()),
        ("fsdp", ()),
        (
            "ddp",
            ("-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"),
        ),
    ],
    ids=["ddp", "fsdp", "torchrun"],
)
def test_two_processes_match_one_with_twice_the_batch(tmp_path, strategy, launcher):
    shared = [*STEADY, "train.accumulate=2", "train.validations=1"]
    train(Recipe.load("smoke", [*shared, "train.batch_sentences=8"]), tmp_path / "one", quiet=True)
    both = [*shared, "train.batch_sentences=4", "train.devices=2", f"train.strategy={strategy}"]
    assert finish(start(tmp_path / "two", both, launcher)).count("dev Smatch") == 2  # only one process speaks
    assert scores(tmp_path / "two") == pytest.approx(scores(tmp_path / "one"), rel=1e-4)
    for name in ("dev.predicted.txt", "results.json"):
        assert (tmp_path / "two" / name).read_text() == (tmp_path / "one" / name).read_text()


@pytest.mark.parametrize("strategy", ["ddp", "fsdp"])
def test_two_processes_save_together_on_a_signal_and_resume(tmp_path, strategy):
    shared = [*STEADY, "train.steps=60", "train.validations=6", "train.rate=1e-3", "model.lora.rank=2"]
    train(Recipe.load("smoke", shared), tmp_path / "one", quiet=True)
    both = [*shared, "train.batch_sentences=8", "train.devices=2", f"train.strategy={strategy}"]
    stop(process := start(tmp_path / "two", both), tmp_path / "two", signal.SIGTERM)
    assert "saved at step" in finish(process, 128 + signal.SIGTERM)
    assert "resuming" in finish(start(tmp_path / "two", both))
    assert scores(tmp_path / "two") == pytest.approx(scores(tmp_path / "one"), rel=1e-3)


@pytest.mark.cuda
def test_fsdp_on_one_gpu(tmp_path):
    finish(start(tmp_path, [*STEADY, "train.device=cuda", "train.precision=bf16", "train.strategy=fsdp"]))
    assert json.loads((tmp_path / "results.json").read_text())["steps"] == 9
