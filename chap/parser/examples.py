"""Sentences and graphs as the tensors that the network reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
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


def start_rows(count: int) -> list[int]:
    """The start tokens see one another causally, under every policy."""
    return [(2 << i) - 1 for i in range(count)]


def pad_sources(sources: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    """Ids `[B, S]`, and where they are not padding."""
    ids = _padded(sources, -1)
    return ids.clamp(min=0), ids >= 0


def collate(examples: Sequence[Example]) -> Batch:
    """One padded batch."""
    read = [example.scored[-1] + 1 for example in examples]  # nothing later can change a score
    length = max(read)
    rows = [
        example.rows[i] if i < end else 1 << i
        for example, end in zip(examples, read, strict=True)
        for i in range(length)
    ]
    scored = torch.tensor(
        [
            (row * length + i, example.tokens[i + 1], example.pointers[i + 1])
            for row, example in enumerate(examples)
            for i in example.scored
        ]
    )
    pointing = scored[scored[:, 2] != NO_POINTER]
    return Batch(
        *pad_sources([example.source for example in examples]),
        tokens=_padded([example.tokens[:length] for example in examples], 0),
        pointers=_padded([example.pointers[:length] for example in examples], NO_POINTER),
        visible=torch.from_numpy(unpack(rows, length)).view(-1, length, length),
        predict=scored[:, 0],
        next_tokens=scored[:, 1],
        point=pointing[:, 0],
        next_pointers=pointing[:, 2],
    )


def _padded(sequences: Sequence[Sequence[int]], filler: int) -> Tensor:
    array = np.full((len(sequences), max(map(len, sequences))), filler, dtype=np.int64)
    for row, sequence in zip(array, sequences, strict=True):
        row[: len(sequence)] = sequence
    return torch.from_numpy(array)
