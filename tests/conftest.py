import io
import os
import sys
from functools import cache
from types import SimpleNamespace

import pytest
import torch
from huggingface_hub import hf_hub_download
from hypothesis import HealthCheck, settings

from chap.cli import main
from chap.train import Recipe, train

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[*HealthCheck],
)
settings.load_profile("seeded")
torch.set_num_threads(1)  # the models here are too small to share out


@cache
def hub_answers():
    try:
        return bool(hf_hub_download("facebook/bart-base", "config.json"))
    except OSError:
        return False


def pytest_runtest_setup(item):
    if item.get_closest_marker("hub") and not hub_answers():
        pytest.skip("the Hugging Face Hub cannot be reached")
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    if item.get_closest_marker("large") and not os.environ.get("CHAP_LARGE"):
        pytest.skip("CHAP_LARGE is not set")


@pytest.fixture(scope="session")
def smoke(tmp_path_factory):
    """The folder of a finished `smoke` run."""
    folder = tmp_path_factory.mktemp("smoke")
    train(Recipe.load("smoke", ["train.device=cpu"]), folder, quiet=True)
    return folder


@pytest.fixture
def chap(monkeypatch, capsys):
    """Run the command line in this process."""

    def run(*arguments, stdin=b""):
        monkeypatch.setattr(sys, "argv", ["chap", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=stopped.value.code, out=out, err=err)

    return run
