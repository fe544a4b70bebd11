"""Each page's `python`, `pycon` and `console` examples run in order, in its own process and folder."""

import doctest
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def run_examples(page):
    names = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "python":
            exec(code, names)
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
            assert not doctest.DocTestRunner().run(test, clear_globs=False).failed
            names = test.globs
        elif language == "console":
            for command in re.findall(r"^\$ (.*)", code, re.MULTILINE):
                subprocess.run(command, shell=True, check=True)
        elif language == "toml" and "[data]" in code:
            from chap.train import Recipe

            Recipe.check(tomllib.loads(code))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, smoke, tmp_path):
    shutil.copytree(smoke, tmp_path / "runs/smoke")
    shutil.copy(ROOT / "chap/train/recipes/sample/test.txt", tmp_path / "gold.amr")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command, environment = [sys.executable, __file__, page], {**os.environ, "PATH": path}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link


if __name__ == "__main__":
    run_examples(Path(sys.argv[1]))
