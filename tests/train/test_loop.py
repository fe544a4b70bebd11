from collections import Counter
from itertools import islice

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from chap.parser.examples import Example, collate
from chap.tasks import sentence_of
from chap.testing import tiny_parser
from chap.train import Trainer, Training, batches
from chap.train.objective import Objective, totals
from tests.helpers import TOY, decode

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def toy(dropout=0, **components):
    backbone = {"kind": "random", "width": 32, "dropout": dropout}
    parser = tiny_parser(TOY, backbone=backbone, adapter={"width": 8}, **components)
    return parser, [parser.example(sentence_of(graph), graph) for graph in TOY]


def losses(dropout=0, **settings):
    parser, examples = toy(dropout)
    training = Training(**{"steps": 8, "rate": 3e-3, "precision": "fp32", "device": "cpu", **settings})
    return [loss.item() for loss in Trainer(parser.network, examples, training).run()]


@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize("lora", [None, {"rank": 2}])
def test_the_loss_and_its_gradient_equal_the_plain_formula(smoothing, lora):
    parser, examples = toy(lora=lora)
    network, batch = parser.network, collate(examples)
    learnt = [weight for weight in network.parameters() if weight.requires_grad]
    logits, pointers = network(batch)
    plain = F.cross_entropy(logits, batch.next_tokens, label_smoothing=smoothing)
    plain = plain + 0.075 * F.nll_loss(pointers, batch.next_pointers)
    ours = Objective(network, examples, Training(label_smoothing=smoothing))(batch, totals(examples))
    assert ours.item() == pytest.approx(plain.item())
    torch.testing.assert_close(torch.autograd.grad(ours, learnt), torch.autograd.grad(plain, learnt))


@pytest.mark.parametrize("lora", [None, {"rank": 2}])
def test_a_sampled_softmax_estimates_the_whole_one(lora):
    parser, examples = toy(lora=lora)
    network, inputs = parser.network, (collate(examples), totals(examples))
    network.output.bias.data.zero_()  # so that the ids outside the data hold most of the probability
    whole, everything, sampled = (
        Objective(network, examples, Training(softmax_samples=samples)) for samples in (None, 10**6, 60)
    )
    torch.manual_seed(0)
    draws = torch.stack([sampled(*inputs) for _ in range(30)])
    assert everything(*inputs).item() == pytest.approx(whole(*inputs).item())
    assert draws.std() > 0 and draws.mean().item() == pytest.approx(whole(*inputs).item(), abs=0.05)


def test_rounded_lora_layers_have_the_gradients_of_the_exact_ones():
    layer, x = (
        toy(lora={"rank": 2})[0].network.decoder.layers[0].feed_forward.up,
        torch.randn(5, 32, requires_grad=True),
    )
    exact = torch.autograd.grad(layer(x).square().mean(), [x, layer.lora_down, layer.lora_up])
    layer.round()
    with torch.autocast("cpu", torch.bfloat16):
        rounded = torch.autograd.grad(layer(x).float().square().mean(), [x, layer.lora_down, layer.lora_up])
    assert all(
        (ours - theirs).norm() < 0.02 * theirs.norm() for ours, theirs in zip(rounded, exact, strict=True)
    )


def test_only_free_moves_are_scored():
    parser, _ = toy()
    for text, pointers in [("(w / want-01 :polarity - :ARG0 w)", 2), ("(w / want-01)", 0)]:
        batch = collate([parser.example("Go.", decode(text))])
        assert len(batch.point) == pointers
        assert parser.vocabulary.ids[parser.grammar.syntax.tail[1]] not in batch.next_tokens


@pytest.mark.parametrize("coref", ["pointer", "inline"])
def test_a_rounded_batch_has_the_same_loss(coref):
    parser, examples = toy(form={"coref": coref})
    sums = []
    for batch in (collate(examples), collate(examples, round_within=1024)):
        logits, pointers = parser.network(batch)
        pointed = F.nll_loss(pointers, batch.next_pointers, reduction="sum")
        sums.append(F.cross_entropy(logits, batch.next_tokens) + pointed)
    assert len(batch.tokens) == 6 and batch.source.shape == batch.tokens.shape
    torch.testing.assert_close(*sums)


@pytest.mark.parametrize("device", DEVICES)
def test_accumulating_equals_a_larger_batch(device):
    expected = losses(batch_sentences=4)  # its other batch has one sentence, so a part is left empty
    assert losses(batch_sentences=2, accumulate=2, device=device) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("device", DEVICES)
def test_recomputing_activations_changes_nothing(device):
    expected = losses(0.3, device=device)
    assert losses(0.3, device=device, activation_checkpointing=True) == pytest.approx(expected, rel=1e-3)


@pytest.mark.cuda
@pytest.mark.parametrize("settings", [{}, {"compile": True}, {"cuda_graphs": True}], ids=str)
def test_the_gpu_takes_the_same_steps_as_the_cpu(settings):
    assert losses(device="cuda", **settings) == pytest.approx(losses(), rel=1e-3)


@pytest.mark.cuda
def test_a_step_does_not_wait_for_the_gpu():
    parser, examples = toy(0.1)
    steps = Trainer(
        parser.network,
        examples,
        Training(steps=9, rate=1e-12, device="cuda", softmax_samples=20, cuda_graphs=True),
    ).run()
    list(islice(steps, 3))
    torch.cuda.set_sync_debug_mode("error")
    try:
        rest = list(steps)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len({loss.item() for loss in rest}) == 6  # a replay draws new dropout


def test_the_average_is_a_mean_and_then_a_moving_one():
    parser, examples = toy()
    trainer = Trainer(parser.network, examples, Training(steps=3, rate=0.1, average=0.5, device="cpu"))
    first, second, third = (parser.network.embedding.weight.detach().clone() for _ in trainer.run())
    torch.testing.assert_close(trainer.weights()["embedding.weight"], (first + second) / 4 + third / 2)


@given(
    st.lists(st.integers(1, 60), min_size=1, max_size=40),
    st.integers(1, 9),
    st.integers(1, 3),
    st.integers(0, 50),
)
def test_batches_cover_each_epoch_within_their_limits(lengths, size, parts, start):
    examples = [Example([i], [0] * length, [], [], []) for i, length in enumerate(lengths)]
    data = examples, [1] * len(examples), Training(batch_sentences=size, batch_tokens=50, accumulate=parts)
    epoch = batches.epoch(*data, 1)
    assert sorted(example for batch in epoch for example in batch) == examples
    for part in (batch[i::parts] for batch in epoch for i in range(parts)):
        assert len(part) <= 1 or (len(part) <= size and len(part) * max(len(e.tokens) for e in part) <= 50)
    assert list(islice(batches.stream(*data, start), 5)) == list(
        islice(batches.stream(*data, 0), start, start + 5)
    )


def test_a_weight_is_how_often_an_example_comes():
    data = [Example([i], [0], [], [], []) for i in range(2)], [0.25, 2.5], Training()
    seen = Counter(
        example.source[0] for n in range(400) for batch in batches.epoch(*data, n) for example in batch
    )
    assert [seen[0] / 400, seen[1] / 400] == pytest.approx([0.25, 2.5], abs=0.07)
