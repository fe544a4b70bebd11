"""Sentences and graphs as the tensors that the network reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from chap.linearize import NO_POINTER, Grammar, Move
from chap.masks import MaskPolicy, unpack
from chap.models import Batch


class Example(NamedTuple):
    """A sentence with its target. Position `i` reads `tokens[i]`, and predicts position `i + 1`."""

    source: list[int]
    tokens: list[int]
    """The start tokens, and then the target's."""
    pointers: list[int]
    rows: list[int]
    """What each position sees."""
    scored: list[int]
    """The positions whose next move is not forced."""

    @classmethod
    def of(cls, source: list[int], moves: Sequence[Move], grammar: Grammar, mask: MaskPolicy) -> "Example":
        """Fold the stack machine over the gold moves, just as search does over its own."""
        start = grammar.vocabulary.start
        rows, scored = start_rows(len(start)), []
        for position, prefix in enumerate(grammar.run(moves), len(start) - 1):
            if position >= len(start):
                rows.append(mask.row(prefix.state))
            if not prefix.forced and not prefix.state.finished:
                scored.append(position)
        tokens, pointers = zip(*map(Move, start), *moves, strict=True)
        return cls(source, list(tokens), list(pointers), rows, scored)


_NOTHING = Example([0], [], [], [], [])
_UNSCORED = (0, -100)  # a position, and the label that losses ignore


def start_rows(count: int) -> list[int]:
    """The start tokens see one another causally, under every policy."""
    return [(2 << i) - 1 for i in range(count)]


def pad_sources(sources: Sequence[Sequence[int]], length: int | None = None) -> tuple[Tensor, Tensor]:
    """Ids `[B, S]`, and where they are not padding."""
    ids = _padded(sources, length or max(map(len, sources)), -1)
    return torch.from_numpy(ids.clip(min=0)), torch.from_numpy(ids >= 0)


def collate(examples: Sequence[Example], round_within: int = 0) -> Batch:
    """One padded batch.

    With `round_within`, the most positions there may be, it has one of few shapes, as a CUDA graph needs.
    """
    width = max(len(example.source) for example in examples)
    length = max(example.scored[-1] + 1 for example in examples)  # nothing later can change a score
    if round_within:
        width = length = min(_round_up(max(width, length, 16)), round_within)
        examples = [*examples, *[_NOTHING] * (_round_up(len(examples)) - len(examples))]
    rows = [1 << i for i in range(length)] * len(examples)  # padding sees itself
    scored = []
    for start, (_, tokens, pointers, own, positions) in zip(
        range(0, len(rows), length), examples, strict=True
    ):
        rows[start : start + min(len(own), length)] = own[:length]
        scored += [(start + i, tokens[i + 1], pointers[i + 1]) for i in positions]
    predict = np.array([(at, token) for at, token, _ in scored], np.int64)
    point = np.array([(at, to) for at, _, to in scored if to != NO_POINTER], np.int64).reshape(-1, 2)
    if round_within:
        predict, point = (
            np.vstack([each, np.tile(_UNSCORED, (len(rows) - len(each), 1))]) for each in (predict, point)
        )
    arrays = (
        _padded([example.tokens[:length] for example in examples], length, 0),
        _padded([example.pointers[:length] for example in examples], length, NO_POINTER),
        unpack(rows, length).reshape(-1, length, length),
        *predict.T.copy(),
        *point.T.copy(),
    )
    return Batch(
        *pad_sources([example.source for example in examples], width), *map(torch.from_numpy, arrays)
    )


def _round_up(size: int) -> int:
    """The next of 1, 2, 3, 4, 6, 8, 12, 16, 24 and so on."""
    power = 1 << (size - 1).bit_length()
    return power * 3 // 4 if size <= power * 3 // 4 else power


def _padded(sequences: Sequence[Sequence[int]], length: int, filler: int) -> NDArray[np.int64]:
    array = np.full((len(sequences), length), filler, dtype=np.int64)
    for row, sequence in zip(array, sequences, strict=True):
        row[: len(sequence)] = sequence
    return array
