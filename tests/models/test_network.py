from random import Random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from chap.errors import SpecError
from chap.models import NO_PARENT, Adapter, Cache, Memory, Network, Pointer, Shape
from chap.models.dropout import Dropout
from chap.testing import check_adapter

CPU = torch.device("cpu")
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


def noisy(adapter, pointer=None, shape=SHAPE):
    torch.manual_seed(0)
    network = Network(shape, adapter, pointer or Pointer()).eval().requires_grad_(False)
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


@pytest.mark.parametrize("sparse", [True, False], ids=["in place", "gathered, as on a GPU"])
@pytest.mark.parametrize("buckets", [0, 8])
@pytest.mark.parametrize("kind", Adapter.kinds())
def test_cached_decoding_equals_the_full_forward_as_hypotheses_join_fork_and_die(kind, buckets, sparse):
    shape = SHAPE.model_copy(update={"buckets": buckets, "max_distance": 16})
    network, cache, rng = noisy(Adapter.named(kind), Pointer(layer=-2), shape), Cache(CPU), Random(0)
    cache.source.sparse = cache.target.sparse = sparse
    live = []
    for _ in range(12):
        parents = rng.choices(range(len(live)), k=rng.randint(1, 5)) if live else []
        parents.insert(rng.randint(0, len(parents)), NO_PARENT)
        earlier, live, spans = live, [], []
        for parent in parents:
            sentence, length, old = (rng.randrange(3), 0, ()) if parent == NO_PARENT else earlier[parent]
            fresh = inputs(1, 40)
            for kept, other in zip(old, fresh, strict=False):
                other[:, :length] = kept[:, :length]
            spans.append(slice(length, length + rng.randint(1, 3)))
            live.append((sentence, spans[-1].stop, fresh))
        joining = encode(network, [live[parents.index(NO_PARENT)][0]])
        sources = [int(joining.visible.sum()) * (parent == NO_PARENT) for parent in parents]
        cache.advance(parents, [span.stop - span.start for span in spans], sources)

        def new(tensors, spans=spans):
            return torch.cat([tensor[0, span] for tensor, span in zip(tensors, spans, strict=True)])[:, None]

        longest = max(span.stop for span in spans)
        tokens, pointers, visible = map(new, zip(*(own for *_, own in live), strict=True))
        memory = Memory(joining.states[joining.visible], cache.source_visible)
        states, pointed = network.decode(memory, tokens, pointers, visible[..., :longest], cache)
        whole = [network.decode(encode(network, [sentence]), *own) for sentence, _, own in live]
        all_states, all_pointed = map(new, zip(*whole, strict=True))
        torch.testing.assert_close(states, all_states, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(pointed.exp(), all_pointed[..., :longest].exp(), atol=1e-5, rtol=1e-4)


def test_the_slots_of_dead_hypotheses_are_used_again():
    cache = Cache(CPU)
    for step in range(200):
        cache.advance([NO_PARENT, 0] if step else [NO_PARENT], [3, 1][: step + 1], [5, 0][: step + 1])
        cache.extend("key", torch.zeros(len(cache.positions), 1, 1, 1))
    assert len(cache.target.table("key")) <= 14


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
