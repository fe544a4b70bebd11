import json
import shutil

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from chap import Parser
from chap.decode import Decoder
from chap.errors import DataError, ModelError
from chap.masks import MaskPolicy
from chap.models import Adapter
from chap.tasks import AMR, same_graph, sentence_of
from chap.testing import check_graph, check_parser, tiny_parser
from tests.helpers import FORMS, SAMPLE, TOY, decode

SENTENCES = [sentence_of(graph) for graph in AMR().read(SAMPLE / "dev.txt")]


@pytest.fixture(scope="module")
def parser(smoke):
    return Parser.load(smoke, "cpu", "fp32")


@pytest.mark.parametrize("adapter", Adapter.kinds())
@pytest.mark.parametrize(
    ("mask", "form"),
    [
        (mask, form)
        for mask in MaskPolicy.kinds()
        for form in FORMS
        if MaskPolicy.named(mask).fits(FORMS[form].syntax)
    ],
)
def test_every_valid_combination_builds_and_decodes(mask, form, adapter):
    narrow = {"width": 8} if "width" in Adapter.lookup(adapter).model_fields else {}
    check_parser(tiny_parser(mask=mask, form=FORMS[form], adapter={"kind": adapter, **narrow}))


def test_every_input_gets_a_result_in_order(parser):
    texts = [SENTENCES[0], "", "word " * 600, " \t", "x" * 10**7, SENTENCES[1]]
    results = parser.parse(iter(texts))
    assert [result.status for result in results] == ["ok", "empty", "too-long", "empty", "too-long", "ok"]
    assert [result.text for result in results] == texts
    assert [result.graph is None for result in results] == [False, True, True, True, True, False]
    assert parser.parse([]) == []


@settings(max_examples=20)
@given(st.text())
def test_any_text_gives_one_entry_that_reads_back(parser, text):
    [result] = parser.parse([text])
    [(_, graph)] = AMR().decode(result.entry().split("\n"), "the result")
    check_graph(graph)
    assert graph == result.graph or result.status == "empty"


@pytest.mark.parametrize("bad", ["one string", [None], [b"bytes"]])
def test_only_a_list_of_strings_is_parsed(parser, bad):
    with pytest.raises(DataError):
        parser.parse(bad)


def test_the_batch_does_not_change_a_graph(parser):
    together, alone = (parser.parse(SENTENCES, batch_size=size) for size in (64, 1))
    assert [result.penman for result in together] == [result.penman for result in alone]


def test_a_graph_closed_by_the_budget_says_so(parser):
    short = Parser(parser.spec.model_copy(update={"max_target": 16}), parser.vocabulary, parser.network)
    [result] = short.parse(["Charles Dickens visited Rome in 1845."])
    assert result.status == "truncated" and "# ::status truncated" in result.entry()
    check_graph(result.graph)


def test_log_probability_is_the_score_of_search(parser):
    results = parser.parse(SENTENCES)
    scores = parser.log_probability(SENTENCES, [result.graph for result in results], batch_size=3)
    assert scores == pytest.approx([result.score for result in results], abs=1e-3)
    assert parser.log_probability(["Unseen 茶"], [TOY[2]])[0] < min(scores)


def test_log_probability_ignores_what_the_model_never_writes(parser):
    plain, linked = (
        decode(f'(c / city {wiki} :name (n / name :op1 "Rome"))') for wiki in ("", ':wiki "Rome"')
    )
    assert parser.log_probability(["Rome"], [plain]) == parser.log_probability(["Rome"], [linked])
    for graphs, size in [([None], 1), ([plain], -1), ([], 1)]:
        with pytest.raises(DataError):
            parser.log_probability(["Rome"], graphs, batch_size=size)


def test_n_best_graphs_are_distinct_though_samples_repeat(parser):
    for decoder in (Decoder.named("beam", width=8, margin=None), Decoder.named("sample", count=60)):
        [best] = parser.parse(SENTENCES[:1], decoder=decoder, n_best=5)
        graphs = [result.graph for result in (best, *best.alternatives)]
        assert len(graphs) == 5
        assert not any(same_graph(a, b) for i, a in enumerate(graphs) for b in graphs[:i])


def test_parsing_leaves_a_training_network_training():
    parser = tiny_parser()
    assert parser.parse(["Go."]) == parser.parse(["Go."]) and parser.network.training


def test_saving_loses_nothing_whatever_precision_parses(smoke, tmp_path):
    Parser.load(smoke, "cpu", "bf16").save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "chap.json",
        "model.safetensors",
        "tokenizer.json",
    ]
    for path in tmp_path.iterdir():
        assert path.read_bytes() == (smoke / path.name).read_bytes()


@pytest.mark.parametrize("name", ["chap.json", "model.safetensors", "tokenizer.json"])
def test_a_cut_or_missing_file_is_named(smoke, tmp_path, name):
    path = shutil.copytree(smoke, tmp_path / "model") / name
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(ModelError, match=f"{name} is damaged"):
        Parser.load(path.parent)
    path.unlink()
    with pytest.raises(ModelError, match=f"has no {name}"):
        Parser.load(path.parent)


def test_one_changed_byte_in_the_weights_is_noticed(smoke, tmp_path):
    path = shutil.copytree(smoke, tmp_path / "model") / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    with pytest.raises(ModelError, match="its SHA-256"):
        Parser.load(path.parent)


@pytest.mark.parametrize(
    "edit", [{"start": []}, {"added": [["nope", "("]]}, {"spec": {"mask": "up"}}, {"spec": 1}]
)
def test_a_manifest_that_does_not_fit_is_refused(smoke, tmp_path, edit):
    path = shutil.copytree(smoke, tmp_path / "model") / "chap.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **edit}))
    with pytest.raises(ModelError, match=r"chap\.json"):
        Parser.load(path.parent)


def test_a_newer_format_asks_for_an_upgrade(smoke, tmp_path):
    path = shutil.copytree(smoke, tmp_path / "model") / "chap.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 99}))
    with pytest.raises(ModelError, match="upgrade chap-parser"):
        Parser.load(path.parent)


@pytest.mark.parametrize(
    ("device", "precision"), [("gpu", "auto"), (f"cuda:{torch.cuda.device_count()}", "auto"), ("cpu", "fp8")]
)
def test_an_unknown_device_or_precision_is_refused(smoke, device, precision):
    with pytest.raises(ModelError):
        Parser.load(smoke, device, precision)
