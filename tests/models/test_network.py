import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from chap.errors import SpecError
from chap.models import Adapter, Cache, Network, Pointer, Shape
from chap.models.dropout import Dropout
from chap.testing import check_adapter

SHAPE = Shape(
    vocabulary=50,
    width=32,
    heads=8,
    head_width=4,
    hidden=32,
    encoder_layers=1,
    decoder_layers=3,
    positions=64,
)


def noisy(adapter, pointer=None):
    torch.manual_seed(0)
    network = Network(SHAPE, adapter, pointer or Pointer()).eval().requires_grad_(False)
    for weight in network.parameters():
        weight += 0.1 * torch.randn_like(weight)
    return network


def inputs(rows, length):
    """Random tokens, pointers and mask rows."""
    pointers = (torch.rand(rows, length) * torch.arange(length)).long() - 1
    visible = (torch.rand(rows, length, length) < 0.5).tril() | torch.eye(length, dtype=torch.bool)
    return torch.randint(50, (rows, length)), pointers, visible


def encode(network, sentences):
    source = torch.arange(15).view(3, 5)[sentences]
    return network.encode(source, (torch.arange(5) < torch.tensor([[5], [2], [4]]))[sentences])


@pytest.mark.parametrize("kind", Adapter.kinds())
def test_contract(kind):
    check_adapter(Adapter.named(kind))


@pytest.mark.parametrize("kind", Adapter.kinds())
def test_cached_decoding_equals_the_full_forward_after_reordering(kind):
    network, cache = noisy(Adapter.named(kind), Pointer(layer=-2)), Cache()
    sentences, length = torch.arange(3), 0
    memory = encode(network, sentences)
    tokens, pointers, visible = inputs(3, 40)
    for new in [2, 1, 1, 3, 1, 30, 1, 1]:
        if length:  # some rows fork and some die, and each goes on in its own way
            parents = torch.randint(len(sentences), (int(torch.randint(1, 9, ())),))
            cache.reorder(parents.tolist())
            sentences, fresh = sentences[parents], inputs(len(parents), 40)
            for old, other in zip((tokens, pointers, visible), fresh, strict=True):
                other[:, :length] = old[parents, :length]
            tokens, pointers, visible = fresh
        now, length = slice(length, length + new), length + new
        states, pointed = network.decode(
            memory, tokens[:, now], pointers[:, now], visible[:, now, :length], cache
        )
        all_states, all_pointed = network.decode(encode(network, sentences), tokens, pointers, visible)
        torch.testing.assert_close(states, all_states[:, now], atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(pointed.exp(), all_pointed[:, now, :length].exp(), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("kind", "masked"), [("parallel", True), ("pipeline", True), ("inplace", True), ("none", False)]
)
def test_the_mask_matters_unless_there_is_no_adapter(kind, masked):
    network = noisy(Adapter.named(kind, layers=[1]))
    memory, (tokens, pointers, visible) = encode(network, [0]), inputs(1, 9)
    first, second = (network.decode(memory, tokens, pointers, mask)[0] for mask in (visible, inputs(1, 9)[2]))
    assert torch.allclose(first, second) != masked


@pytest.mark.parametrize("kind", ["parallel", "pipeline"])
def test_adapters_follow_the_papers_formulas(kind):
    layer = noisy(Adapter.named(kind)).decoder.layers[0]
    seen = {}
    layer.attention.out.register_forward_hook(lambda _, __, out: seen.update(attended=out))
    layer.adapter.register_forward_hook(lambda _, args, out: seen.update(read=args[0], adapted=out))
    layer.attention_norm.register_forward_hook(lambda _, args, out: seen.update(total=args[0]))
    layer.register_forward_pre_hook(lambda _, args: seen.update(x=args[0]))
    network = noisy(Adapter.named(kind))
    network.decoder.layers[0] = layer
    network.decode(encode(network, [0]), *inputs(1, 9))
    u = seen["x"] + seen["attended"]
    torch.testing.assert_close(seen["read"], u if kind == "pipeline" else seen["x"])
    torch.testing.assert_close(seen["total"], u + seen["adapted"])


def test_only_the_chosen_layers_are_adapted():
    layers = noisy(Adapter.named("parallel", layers=[0, -1], width=6, heads=2)).decoder.layers
    assert [layer.adapter and layer.adapter.down.out_features for layer in layers] == [6, None, 6]


@pytest.mark.parametrize("encoder", [True, False])
def test_only_a_real_pointer_is_encoded(encoder):
    network = noisy(Adapter.named("none"), Pointer(encoder=encoder))
    memory, (tokens, _, visible) = encode(network, [0]), inputs(1, 4)
    none, start, real = (
        network.decode(memory, tokens, torch.tensor([[-1, -1, -1, to]]), visible)[0] for to in (-1, 0, 2)
    )
    assert torch.equal(none, start)
    assert torch.equal(none, real) != encoder


def test_pointers_are_the_mean_attention_of_the_last_heads_even_under_dropout_and_inplace():
    network = noisy(Adapter.named("inplace"), Pointer(layer=1, heads=3)).train()
    attention, seen = network.decoder.layers[1].attention, []
    attention.dropout.p = 0.9
    attention.qkv.register_forward_hook(lambda _, __, out: seen.append(out))
    _, pointed = network.decode(encode(network, [0]), *inputs(1, 7))
    query, key, _ = seen[0][0].view(7, 3, 8, 4).unbind(1)
    scores = (torch.einsum("qhe,khe->hqk", query, key) / 2).masked_fill(
        torch.ones(7, 7).tril() == 0, -torch.inf
    )
    torch.testing.assert_close(pointed[0].exp(), scores.softmax(-1)[-3:].mean(0))


@pytest.mark.parametrize(
    ("adapter", "pointer", "message"),
    [
        (Adapter.named("parallel", layers=[3]), Pointer(), "adapter.layers: there is no layer 3"),
        (Adapter.named("none"), Pointer(layer=-4), "pointer.layer: there is no layer -4"),
        (Adapter.named("inplace", heads=5), Pointer(), "too few for 5 masked ones"),
        (Adapter.named("none"), Pointer(heads=9), "9 others that point"),
    ],
)
def test_parts_that_do_not_fit_the_backbone_are_refused(adapter, pointer, message):
    with pytest.raises(SpecError, match=message):
        Network(SHAPE, adapter, pointer)


@given(st.floats(0, 0.9))
def test_dropout_drops_its_share_and_keeps_the_mean(share):
    torch.manual_seed(0)
    dropped = Dropout(share)(torch.ones(301, 333))
    assert (dropped == 0).float().mean() == pytest.approx(share, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.04)
