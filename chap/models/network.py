"""The whole network. Training and search share its one decoder forward, `Network.decode`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from chap.errors import ModelError, SpecError
from chap.models.adapters import Adapter
from chap.models.attention import RelativeBias, View
from chap.models.cache import Cache
from chap.models.dropout import Dropout
from chap.models.glance import Glance
from chap.models.layers import DecoderLayer, EncoderLayer, Sources, norm
from chap.models.pointers import Pointer, PointerEncoder
from chap.models.shape import Shape


class Memory(NamedTuple):
    """The encoded sources."""

    states: Tensor
    """`[B, S, D]`. With a cache, `[N, D]`: just the positions of the sentences that join, in a row."""
    visible: Tensor
    """`[B, S]`, false for padding."""


class Batch(NamedTuple):
    """Sources with their whole targets. `predict` and `point` index the flattened `[B * T]` positions."""

    source: Tensor
    source_visible: Tensor
    tokens: Tensor
    pointers: Tensor
    visible: Tensor
    predict: Tensor
    """The positions whose next token is scored."""
    next_tokens: Tensor
    """Here and in `next_pointers`, -100 is padding."""
    point: Tensor
    """The positions whose next pointer is scored."""
    next_pointers: Tensor


class Output(NamedTuple):
    """Predictions at a batch's scored positions."""

    logits: Tensor
    """`[len(predict), V]`"""
    pointers: Tensor
    """`[len(point), T]` log-probabilities."""


class TiedEmbedding(nn.Embedding):
    """On a CPU its gradient is sparse, so it is added to the output layer's with no second matrix."""

    def forward(self, input: Tensor) -> Tensor:
        return nn.functional.embedding(input, self.weight, sparse=input.is_cpu)


class OutputLayer(nn.Linear):
    def forward(self, input: Tensor, among: Tensor | None = None) -> Tensor:
        return super().forward(input) if among is None else some_rows(input, self.weight, self.bias, among)


def some_rows(x: Tensor, weight: Tensor, bias: Tensor | None, rows: Tensor) -> Tensor:
    """Some of a linear layer's outputs."""
    return nn.functional.linear(x, weight.index_select(0, rows), None if bias is None else bias[rows])


class Stack(nn.Module):
    """The layers of the encoder or the decoder, with what stands before and after them."""

    def __init__(self, shape: Shape, layers: Iterable[nn.Module], both_ways: bool) -> None:
        super().__init__()
        relative = shape.buckets > 0
        self.positions = None if relative else nn.Embedding(shape.positions, shape.width)
        self.distances = (
            RelativeBias(shape.heads, shape.buckets, shape.max_distance, both_ways) if relative else None
        )
        self.first_norm = nn.Identity() if relative else norm(shape)
        self.layers = nn.ModuleList(layers)
        self.last_norm = norm(shape) if shape.pre_norm else nn.Identity()
        self.dropout = Dropout(shape.dropout)
        self.last_dropout = Dropout(shape.dropout if relative else 0)
        self.recompute = False
        """Whether to keep no activations, and run each layer again in the backward pass."""

    def call(self, layer: nn.Module, x: Tensor, context: Sources | View) -> Any:
        if self.recompute and torch.is_grad_enabled():
            return checkpoint(layer, x, context, use_reentrant=False)
        return layer(x, context)

    def place(self, embedded: Tensor, length: int, at: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Embeddings with their positions, and each key's position minus each query's, `[1 or B, Q, T]`."""
        keys = torch.arange(length, device=embedded.device)
        at = keys[None] if at is None else at
        return embedded if self.positions is None else embedded + self.positions(at), keys - at[..., None]

    def bias(self, offsets: Tensor, visible: Tensor, like: Tensor) -> Tensor:
        """What self-attention adds to its scores."""
        scores = like.new_zeros(1, 1, 1, 1) if self.distances is None else self.distances(offsets)
        return torch.where(visible, scores, -torch.inf)


class Network(nn.Module):
    """A backbone with adapters and, unless `pointer` is `None`, a pointer encoder and a pointer head."""

    def __init__(self, shape: Shape, adapter: Adapter, pointer: Pointer | None) -> None:
        super().__init__()
        self.shape, self.masked_heads = shape, adapter.masked_heads
        adapted = adapter.placed(shape)
        pointing = {shape.decoder_layer(pointer.layer, "pointer.layer"): pointer.heads} if pointer else {}
        for layer in range(shape.decoder_layers):
            masked, heads = adapter.masked_heads * (layer in adapted), pointing.get(layer, 0)
            if masked + heads > shape.heads:
                raise SpecError(
                    f"decoder layer {layer} has {shape.heads} heads, too few for {masked} masked ones "
                    f"(adapter.heads) and {heads} others that point (pointer.heads)"
                )
        self.embedding = (TiedEmbedding if shape.tied else nn.Embedding)(shape.vocabulary, shape.width)
        self.encoder = Stack(
            shape, (EncoderLayer(shape) for _ in range(shape.encoder_layers)), both_ways=True
        )
        layers = (
            DecoderLayer(shape, adapter if layer in adapted else None, pointing.get(layer, 0))
            for layer in range(shape.decoder_layers)
        )
        self.decoder = Stack(shape, layers, both_ways=False)
        self.pointer_encoder = PointerEncoder(shape) if pointer and pointer.encoder else None
        self.output = OutputLayer(shape.width, shape.vocabulary, shape.bias)
        self.glance: Glance | None = None
        self.rounded = False
        """Whether this copy for parsing gives up precision for speed. Only those have a `glance`."""
        self.tie()

    def tie(self) -> None:
        """Share the embeddings with the output layer, if the backbone does."""
        if self.shape.tied:
            self.output.weight = self.embedding.weight

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    def embed(self, ids: Tensor) -> Tensor:
        return self.embedding(ids) * self.shape.embedding_scale

    def encode(self, source: Tensor, visible: Tensor) -> Memory:
        """Encode padded sources `[B, S]`."""
        stack = self.encoder
        x, offsets = stack.place(self.embed(source), source.shape[1])
        real = visible.flatten().nonzero()[:, 0] if visible.is_cpu else None  # a GPU prefers fixed shapes
        sources = Sources(stack.bias(offsets, visible[:, None, None], x), real)
        x = stack.dropout(stack.first_norm(sources.pack(x)))
        for layer in stack.layers:
            x = stack.call(layer, x, sources)
        return Memory(sources.pad(stack.last_dropout(stack.last_norm(x))), visible)

    def decode(
        self, memory: Memory, tokens: Tensor, pointers: Tensor, visible: Tensor, cache: Cache | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """States `[B, Q, D]` and pointer log-probabilities `[B, Q, T]` for new `tokens` and `pointers`.

        Training passes the whole target and no cache. Search passes one new token a row, and its cache.
        `visible` is `[B, Q, T]`, the mask policy's rows for the new tokens.
        """
        stack, visible = self.decoder, visible[:, None]
        x, offsets = stack.place(self.embed(tokens), visible.shape[-1], cache.positions if cache else None)
        if self.pointer_encoder is not None:
            x = x + self.pointer_encoder(x, pointers, cache)
        causal = restricted = stack.bias(offsets, offsets[:, None] <= 0, x)
        if self.masked_heads:
            free = torch.arange(self.shape.heads, device=x.device) >= self.masked_heads
            restricted = torch.where(visible | free[:, None, None], causal, -torch.inf)
        view = View(causal, restricted, visible, memory.states, memory.visible[:, None, None], cache)
        x, pointed = stack.dropout(stack.first_norm(x)), None
        for layer in stack.layers:
            x, found = stack.call(layer, x, view)
            pointed = pointed if found is None else found
        return stack.last_dropout(stack.last_norm(x)) * self.shape.output_scale, pointed

    def forward(self, batch: Batch, among: Tensor | None = None) -> Output:
        """Logits for every id or, in training, `among` some, which end with all the added ids in order."""
        memory = self.encode(batch.source, batch.source_visible)
        states, pointed = self.decode(memory, batch.tokens, batch.pointers, batch.visible)
        scored = states.flatten(0, 1).index_select(0, batch.predict)
        logits = self.output(scored) if among is None else self.output(scored, among)
        if pointed is None:
            return Output(logits, torch.zeros(len(batch.point), states.shape[1], device=states.device))
        return Output(logits, pointed.flatten(0, 1).index_select(0, batch.point))

    def log_likelihood(self, batch: Batch) -> Tensor:
        """`[B]`: the log-probability of each target's scored tokens and pointers."""
        batch = Batch(*(tensor.to(self.device) for tensor in batch))
        logits, pointers = self(batch)
        terms = torch.zeros(batch.tokens.numel(), device=self.device)
        terms[batch.predict] = -nn.functional.cross_entropy(
            logits.float(), batch.next_tokens, reduction="none"
        )
        terms[batch.point] += pointers.gather(1, batch.next_pointers[:, None])[:, 0]
        return terms.view_as(batch.tokens).sum(1)

    def inherit(self, weights: Mapping[str, Tensor], origins: Sequence[Sequence[int]] = ()) -> None:
        """Load a backbone's or a model's weights. Each last id starts from the mean of its `origins`."""
        missing, unexpected = self.load_state_dict(grown(weights, self.shape, origins), strict=False)
        if lost := unexpected + [name for name in missing if not is_new(name)]:
            raise ModelError(f"the backbone's weights do not fit its shape: {', '.join(lost[:5])}")


def grown(weights: Mapping[str, Tensor], shape: Shape, origins: Sequence[Sequence[int]]) -> dict[str, Tensor]:
    """Weights with rows for the last ids of a vocabulary, each the mean of its `origins`."""
    state, own = dict(weights), shape.vocabulary - len(origins)
    for name, rows in weights.items():
        if name in ("embedding.weight", "output.weight", "output.bias"):
            state[name] = torch.cat([rows[:own], *(rows[list(ids)].mean(0, keepdim=True) for ids in origins)])
        elif name.endswith("lora_rows"):
            state[name] = nn.functional.pad(rows, (0, 0, 0, len(origins)))
    return state


def is_new(name: str) -> bool:
    """Whether a weight or a module is one that no backbone has."""
    return any(part.startswith(("adapter", "pointer_encoder", "lora_")) for part in name.split("."))
