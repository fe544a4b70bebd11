import gc
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, islice
from threading import get_ident

import pytest
import torch

from chap import Ensemble, Parser
from chap.errors import DataError, ModelError
from chap.models.packed import native_int8
from chap.parser import engine
from chap.tasks import AMR, sentence_of
from chap.testing import check_graph, tiny_parser
from tests.helpers import ROOT, SAMPLE, TOY

SENTENCES = [sentence_of(graph) for graph in AMR().read(SAMPLE / "dev.txt")]
ROUNDED = ["bf16", *["int8"] * native_int8(torch.device("cpu"))]


@pytest.fixture(scope="module")
def parser(smoke):
    return Parser.load(smoke, "cpu")


def test_a_stream_reads_one_window_ahead_and_leaves_no_mode_behind(parser):
    read = count()
    stream = parser.stream((text for text, _ in zip(cycle([*SENTENCES, ""]), read, strict=False)), window=5)
    assert [result.text for result in islice(stream, 12)] == [*islice(cycle([*SENTENCES, ""]), 12)]
    assert next(read) == 15
    assert gc.isenabled() and not torch.is_inference_mode_enabled()


def test_a_stream_refuses_a_bare_string_at_once(parser):
    with pytest.raises(DataError, match="one string"):
        parser.stream("Go.")


def test_threads_that_share_a_parser_get_what_one_thread_gets(smoke):
    jobs, shared = [SENTENCES[i:] for i in range(6)], Parser.load(smoke, "cpu")
    with ThreadPoolExecutor(4) as pool:
        assert [*pool.map(shared.parse, jobs)] == [*map(shared.parse, jobs)]
    assert gc.isenabled()


@pytest.mark.parametrize("precision", ROUNDED)
def test_rounded_weights_stay_close_to_fp32(parser, precision):
    exact, rounded = parser.frozen("cpu", "fp32"), parser.frozen("cpu", precision)
    results = rounded.parse(SENTENCES)
    scores = exact.log_probability(SENTENCES, [result.graph for result in results])
    assert [result.score for result in results] == pytest.approx(scores, abs=0.5)


@pytest.mark.parametrize("precision", ROUNDED)
@pytest.mark.parametrize("adapter", ["pipeline", "inplace"])
def test_rounded_random_weights_give_valid_graphs(precision, adapter):
    for result in tiny_parser(mask="up", adapter=adapter).frozen("cpu", precision).parse(SENTENCES[:4]):
        check_graph(result.graph)


def test_an_ensemble_scores_the_mean_of_members_with_other_masks_and_adapters():
    members = [
        tiny_parser(mask="down-single", adapter={"width": 8}),
        tiny_parser(mask="expand-causal", adapter="inplace", pointer={"layer": 0}),
    ]
    [alone], [twice], [mixed] = (
        model.parse(["Go!"]) for model in (members[0], Ensemble(members[:1] * 2), Ensemble(members))
    )
    assert alone == twice and alone.score != mixed.score
    check_graph(mixed.graph)


@pytest.mark.parametrize(("other", "message"), [({"mask": "up"}, "forms"), ({"corpus": TOY}, "tokenizers")])
def test_models_that_write_other_tokens_form_no_ensemble(other, message):
    with pytest.raises(ModelError, match=f"their {message} differ"):
        Ensemble([tiny_parser(), tiny_parser(**other)])


def test_a_model_of_format_1_loads_and_scores_as_it_did():
    folder = ROOT / "tests" / "models" / "format-1"
    graphs = AMR().read(folder / "expected.txt")
    scores = Parser.load(folder, "cpu", "fp32").log_probability([*map(sentence_of, graphs)], graphs)
    assert scores == pytest.approx([float(graph.metadata["score"]) for graph in graphs], rel=1e-4)


@pytest.fixture
def two_lanes(monkeypatch):
    monkeypatch.setitem(engine._ROOM, "cpu", 300)
    monkeypatch.setattr(engine, "_LANES_FROM", 600)
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


def test_two_lanes_give_the_same_graphs_and_leave_torchs_threads_alone(parser, two_lanes, monkeypatch):
    exact, seen = parser.frozen("cpu", "fp32"), set()
    alone = [exact.parse([text])[0].penman for text in SENTENCES]
    stepper = exact.stepper
    monkeypatch.setattr(
        exact, "stepper", lambda *a: seen.add((get_ident(), torch.get_num_threads())) or stepper(*a)
    )
    assert [result.penman for result in exact.parse(SENTENCES)] == alone
    assert [threads for _, threads in seen] == [1, 1]
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(torch.get_num_threads).result() == torch.get_num_threads() == 2


def test_a_fault_in_a_lane_or_in_the_caller_ends_both_lanes(parser, two_lanes):
    def interrupt(done):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        parser.parse(SENTENCES * 50, progress=interrupt)
    broken = tiny_parser()
    broken.network.embedding.weight.data.fill_(torch.nan)
    with pytest.raises(ModelError, match="not numbers"):
        broken.parse(SENTENCES * 3)
    assert len(parser.parse(SENTENCES)) == len(SENTENCES)


def test_a_loaded_parser_can_be_saved_after_its_folder_is_gone(smoke, tmp_path):
    parser = Parser.load(shutil.copytree(smoke, tmp_path / "old"), "cpu", "bf16")
    shutil.rmtree(tmp_path / "old")
    parser.save(tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == (smoke / "model.safetensors").read_bytes()
