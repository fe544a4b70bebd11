"""Every row of the paper's Tables 3, 4 and 7 learns a toy corpus with re-entrancies exactly."""

import pytest
import torch

from chap import Parser, ParserSpec
from chap.tasks import sentence_of
from chap.train import Training
from chap.train.loop import Trainer
from tests.helpers import TOY

INLINE = {"form": {"coref": "inline"}}
ROWS = {
    **{mask: {**INLINE, "mask": mask} for mask in ("down-single", "expand-causal", "compose-expand", "up")},
    "down-double": INLINE,
    "pipeline": {**INLINE, "adapter": {"kind": "pipeline", "width": 16}},
    "inplace": {**INLINE, "adapter": "inplace"},
    "no-adapter-inline": {**INLINE, "mask": "causal", "adapter": "none"},
    "chap": {},
    "no-pointer-encoder": {"pointer": {"encoder": False}},
    "no-adapter": {"mask": "causal", "adapter": "none"},
    "causal-adapter": {**INLINE, "mask": "causal"},
    "up-with-pointers": {"mask": "up"},
    "penman": {"mask": "causal", "form": "penman", "adapter": "none"},
}


def learn(fields, **settings):
    torch.manual_seed(0)
    backbone = {"kind": "random", "layers": 2, "dropout": 0}
    parser = Parser.build(ParserSpec.check({"backbone": backbone, "adapter": {"width": 16}, **fields}), TOY)
    training = Training(**{"steps": 200, "rate": 5e-3, "device": "cpu", "precision": "fp32", **settings})
    examples = [parser.example(sentence_of(graph), graph) for graph in TOY]
    losses = list(Trainer(parser.network, examples, training).run())
    assert len(losses) == training.steps
    results = parser.frozen(training.device, training.precision).parse([sentence_of(graph) for graph in TOY])
    assert [result.graph for result in results] == TOY


@pytest.mark.parametrize("fields", ROWS.values(), ids=ROWS)
def test_a_toy_corpus_is_learnt_exactly(fields):
    learn(fields)


def test_in_mixed_precision():
    learn({}, precision="bf16")


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("row", ["chap", "inplace", "up-with-pointers", "penman"])
def test_on_cuda(row, precision):
    learn(ROWS[row], device="cuda", precision=precision)
