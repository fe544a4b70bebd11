import pytest

from chap import Parser
from chap.decode import Decoder
from chap.models import Adapter
from chap.tasks import AMR, sentence_of
from chap.testing import check_graph, check_parser, tiny_parser
from chap.train import Recipe, train
from tests.helpers import SAMPLE

pytestmark = pytest.mark.cuda
SENTENCES = [sentence_of(graph) for graph in AMR().read(SAMPLE / "dev.txt")]


@pytest.mark.parametrize("adapter", Adapter.kinds())
@pytest.mark.parametrize("mask", ["down-double", "up"])
def test_cached_search_equals_the_full_forward(mask, adapter):
    parser = tiny_parser(mask=mask, adapter=adapter)
    parser.network.cuda()
    check_parser(parser)


@pytest.mark.parametrize("decoder", Decoder.kinds())
def test_the_gpu_agrees_with_the_cpu(smoke, decoder):
    cpu, gpu, half = (
        Parser.load(smoke, *where).parse(SENTENCES, decoder=Decoder.named(decoder))
        for where in [("cpu", "fp32"), ("cuda", "fp32"), ("cuda", "bf16")]
    )
    assert [result.penman for result in gpu] == [result.penman for result in cpu]
    assert [result.score for result in gpu] == pytest.approx([result.score for result in cpu], abs=1e-3)
    for result in half:
        check_graph(result.graph)


def test_a_model_trained_on_the_gpu_parses_on_the_cpu(tmp_path):
    outcome = train(Recipe.load("smoke", ["train.device=cuda", "train.precision=bf16"]), tmp_path, quiet=True)
    assert outcome.dev.f1 > 0.3
    assert {result.status for result in Parser.load(tmp_path, "cpu").parse(SENTENCES)} == {"ok"}
