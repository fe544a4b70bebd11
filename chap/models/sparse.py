"""Attention for single queries on a CPU, which reads keys and values where they lie.

Gathering them into padded tensors would take several times as long as the arithmetic. Here the visible pairs
of a query and a slot are listed once a step, and each product is one sparse operation.
"""

import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

Indices = NDArray[np.int64]

with warnings.catch_warnings(action="ignore"):  # torch calls its sparse tensors beta, on their first use only
    torch.zeros(1, 1).to_sparse_csr()


class Pairs:
    """The positions that a mask `[B, 1 or H, T]` shows, in the `slots` `[B, T]` of tables with `size` rows.

    Scores are computed in the order of the slots, so that the keys stream through memory, and are then put in
    the order of the queries, which the softmax and the values need.
    """

    def __init__(self, slots: Indices, size: int, mask: Tensor, heads: int) -> None:
        bias = None if mask.dtype is torch.bool else mask.float().numpy()
        shown = mask.numpy() if bias is None else bias > -np.inf
        self._rows, self._positions = rows, positions = np.nonzero(shown.any(1))
        self._shape, each_head = (len(slots), heads, slots.shape[1]), np.arange(heads)
        slot = slots[rows, positions]
        order = slot.argsort(kind="stable")
        self._places, self._counts = _by_head(np.bincount(rows, minlength=len(slots)), heads)
        by_slot, readers = _by_head(np.bincount(slot, minlength=size), heads)
        self._sorter = _filled(self._places[order], by_slot)
        self._starts = _bounds(self._counts)[:-1]
        self._values = torch.from_numpy(_filled(self._places, slot[:, None] * heads + each_head))
        self._pattern = torch.sparse_csr_tensor(
            torch.from_numpy(_bounds(readers)),
            torch.from_numpy(_filled(by_slot, rows[order, None] * heads + each_head)),
            torch.zeros(by_slot.size),
            (size * heads, len(slots) * heads),
            check_invariants=False,
        )
        added = None if bias is None else bias[rows, :, positions]
        self._bias = _filled(self._places, added) if added is not None and added.any() else None

    def _scores(self, query: Tensor, keys: Tensor, scale: float) -> NDArray[np.float32]:
        queries = query.float().reshape(-1, query.shape[-1])
        torch.sparse.sampled_addmm(
            self._pattern, keys.flatten(0, 1), queries.T, beta=0, alpha=scale, out=self._pattern
        )
        scores: NDArray[np.float32] = self._pattern.values().numpy().take(self._sorter)
        return scores if self._bias is None else scores + self._bias

    def scores(self, query: Tensor, keys: Tensor, scale: float) -> Tensor:
        """`[B, H, 1, T]` from queries `[B, H, 1, E]` and a table of keys `[size, H, E]` in fp32."""
        dense = np.full(self._shape, -np.inf, np.float32)
        dense[self._rows, :, self._positions] = self._scores(query, keys, scale)[self._places]
        return torch.from_numpy(dense[:, :, None])

    def mix(self, query: Tensor, keys: Tensor, values: Tensor, scale: float) -> Tensor:
        """`[B, 1, H * E]`: the values, weighted by the softmax of those scores."""
        scores = self._scores(query, keys, scale)
        scores -= np.maximum.reduceat(scores, self._starts).repeat(self._counts)
        shares = torch.from_numpy(scores).exp_()
        scores /= np.add.reduceat(scores, self._starts).repeat(self._counts)
        mixed = F.embedding_bag(
            self._values,
            values.flatten(0, 1),
            torch.from_numpy(self._starts),
            mode="sum",
            per_sample_weights=shares.to(values.dtype),
        )
        return mixed.view(len(query), 1, -1)


def _by_head(counts: Indices, heads: int) -> tuple[Indices, Indices]:
    """Repeat groups of so many pairs for each head. Returns each pair's places, and the new groups' sizes.

    >>> places, sizes = _by_head(np.array([2, 1]), heads=2)
    >>> places.tolist(), sizes.tolist()
    ([[0, 2], [1, 3], [4, 5]], [2, 2, 1, 1])
    """
    first = np.arange(counts.sum()) + (_bounds(counts)[:-1] * (heads - 1)).repeat(counts)
    return first[:, None] + counts.repeat(counts)[:, None] * np.arange(heads), counts.repeat(heads)


def _bounds(counts: Indices) -> Indices:
    return np.concatenate([[0], counts.cumsum()])


def _filled(places: Indices, content: NDArray[Any]) -> NDArray[Any]:
    flat = np.empty(places.size, content.dtype)
    flat[places] = content
    return flat
