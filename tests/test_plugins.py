"""These run in processes of their own, as a registered kind stays registered."""

import os
import subprocess
import sys

import pytest

PLUGIN = '''
from chap.masks import MaskPolicy

class Recent(MaskPolicy):
    """Only the latest few positions."""

    kind = "recent"
    window: int = 3

    def row(self, state):
        return (1 << state.length) - (1 << max(state.length - self.window, 0))
'''
TRAIN = "train smoke --out model --set model.mask=recent --set model.mask.window=2 --set train.steps=1"
TRAIN += " --set model.max_target=64 --set model.decoder=greedy"


@pytest.fixture
def chap(tmp_path):
    def run(arguments):
        path = os.pathsep.join([str(tmp_path / "site"), *sys.path])
        command = [sys.executable, "-m", "chap.cli", *arguments.split()]
        environment = {**os.environ, "PYTHONPATH": path}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


def test_a_local_file(chap, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    assert chap(f"{TRAIN} --plugin mine.py").returncode == 0
    assert chap("--plugin mine.py parse --model model Go.").stdout.startswith("# ::snt Go.\n(")
    missing = chap("parse --model model Go.")
    assert missing.returncode == 2 and "mask 'recent': pass --plugin mine.py" in missing.stderr


def test_a_broken_file_gets_a_message(chap, tmp_path):
    (tmp_path / "mine.py").write_text("import os\nimport no_such_module")
    assert "mine.py, line 2, failed to load: ModuleNotFoundError" in chap("list --plugin mine.py").stderr
    (tmp_path / "mine.py").write_text(PLUGIN.replace("def row", "def rows"))
    assert "'recent' must define row" in chap(f"{TRAIN} --plugin mine.py").stderr


def test_an_installed_package(chap, tmp_path):
    (info := tmp_path / "site/chap_recent-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: chap-recent\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[chap.plugins]\nrecent = recent_mask\n")
    (tmp_path / "site/recent_mask.py").write_text(PLUGIN)
    assert "Only the latest few positions." in chap("list").stdout
    assert chap(TRAIN).returncode == 0
    assert "recent_mask" not in (tmp_path / "model/chap.json").read_text()
    (info / "entry_points.txt").unlink()
    assert "install the package chap-recent" in chap("parse --model model Go.").stderr
