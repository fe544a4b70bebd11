import hashlib
import http.server
import threading
from functools import partial

import pytest

from chap.errors import DataError, SpecError
from chap.models import Adapter
from chap.tasks import AMR
from chap.train import Recipe, builtin_recipes
from chap.train.corpora import Corpus
from tests.helpers import SAMPLE, data


@pytest.mark.parametrize("name", builtin_recipes())
def test_a_built_in_recipe_is_valid_and_survives_as_json(name):
    recipe = Recipe.load(name)
    assert recipe.description and Recipe.model_validate_json(recipe.model_dump_json()) == recipe


def test_overrides_reach_any_field():
    overrides = ["model.mask=up", "model.form.coref=inline", "model.adapter.layers=[-1]", "train.rate = 1e-2"]
    overrides += ["model.pointer.encoder=false", "model.decoder.width=2", "data.test=null", "description=a=b"]
    recipe = Recipe.load("smoke", overrides)
    model = recipe.model
    assert (model.form.kind, model.form.coref, model.pointer.encoder, model.decoder.width) == (
        "up",
        "inline",
        False,
        2,
    )
    assert model.adapter == Adapter.named("parallel", width=32, layers=[-1])
    assert (recipe.train.rate, recipe.data.test, recipe.description) == (0.01, None, "a=b")


def test_an_override_leaves_nothing_behind_that_contradicts_it():
    overrides = ["data.train.path=mine.txt", "model.backbone.name=facebook/bart-large", "model.backbone=t5"]
    recipe = Recipe.load("little-prince", overrides)
    assert recipe.data.train[0].locate().name == "mine.txt"
    assert (recipe.model.backbone.name, recipe.model.backbone.dropout) == ("google/flan-t5-small", 0.15)


def test_a_new_kind_keeps_the_settings_that_it_shares():
    assert Recipe.load("smoke", ["model.adapter=pipeline"]).model.adapter == Adapter.named(
        "pipeline", width=32
    )
    assert Recipe.load("smoke", ["model.adapter=none"]).model.adapter == Adapter.named("none")


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.rat=1", "train: unknown field 'rat'; did you mean 'rate'"),
        ("modle.mask=up", "unknown field 'modle'"),
        ("model.adapter=paralel", "did you mean 'parallel'"),
        ("train.rate=fast", "train.rate: .*number"),
        ("train.rate.x=1", "train.rate: .*number"),
        ("train.rate=nan", "finite"),
        ("train={cuda_graphs=true, devices=2}", "needs one process"),
        ("train.rate", "FIELD=VALUE"),
        ("data.train=[1]", "data.train"),
    ],
)
def test_a_bad_override_is_refused(override, message):
    with pytest.raises(SpecError, match=message):
        Recipe.load("smoke", [override])


def test_paths_are_relative_to_whoever_names_them(tmp_path, monkeypatch):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/own.toml").write_bytes(b'\xef\xbb\xbf[data]\r\ntrain = "a.txt"\r\ndev = "b.txt"\r\n')
    monkeypatch.chdir(tmp_path)
    splits = Recipe.load("sub/own.toml", ["data.dev=c.txt"]).data
    assert (splits.train[0].locate(), splits.dev.locate()) == (tmp_path / "sub/a.txt", tmp_path / "c.txt")


def test_a_missing_or_broken_recipe_is_named(tmp_path):
    with pytest.raises(SpecError, match="did you mean 'smoke'"):
        Recipe.load("smok")
    (tmp_path / "bad.toml").write_text("[data\ntrain = 1")
    with pytest.raises(SpecError, match=r"bad\.toml: .*line 1"):
        Recipe.load(tmp_path / "bad.toml")


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("CHAP_DATA", str(tmp_path))
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=SAMPLE)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


def test_a_corpus_is_found_under_chap_data_or_else_downloaded_and_checked(server, tmp_path):
    content = (SAMPLE / "dev.txt").read_bytes()
    download = {"url": f"{server}/dev.txt", "sha256": hashlib.sha256(content).hexdigest()}
    corpus = Corpus(path="dev.txt", download=download)
    assert len(corpus.read(AMR())) == 10
    for fault in ({"sha256": "0" * 64}, {"url": f"{server}/gone.txt", "sha256": "1" * 64}):
        with pytest.raises(DataError, match=r"cannot download .* set CHAP_DATA"):
            Corpus(path="dev.txt", download=download | fault).locate()
    (tmp_path / "dev.txt").write_bytes(content)
    assert corpus.locate() == tmp_path / "dev.txt"
    (tmp_path / "dev.txt").write_bytes(content[:-50])
    with pytest.raises(DataError, match="SHA-256"):
        corpus.locate()


def test_little_prince_is_the_published_split():
    data("little-prince-1.6")
    splits = Recipe.load("little-prince").data
    assert [len(corpus.read(AMR())) for corpus in (*splits.train, splits.dev, splits.test)] == [
        1274,
        145,
        143,
    ]
