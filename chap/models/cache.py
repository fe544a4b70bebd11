"""What the decoder remembers between the steps of a search.

Each position is stored once, in a slot, and a hypothesis is a list of slots:

    ( want -01 :ARG0      0 1 2 3
    ( want -01 :ARG1      0 1 2 5       a fork copies no keys or values
    ( sleep               4 6           sentences join and leave at any step

A slot that no hypothesis lists is free again. The network sees each new token as a sequence of its own, so
`Q` is 1 and the rows of one step may stand at different positions.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

NO_PARENT = -1
Indices = NDArray[np.int64]


class Store:
    """The slots of one side, source or target, and tensors `[slots, H, E]` under keys of their owners."""

    def __init__(self, device: torch.device, capacity: int, rounded: bool) -> None:
        self.device, self._capacity, self.rounded = device, capacity, rounded
        self.sparse = device.type == "cpu"
        """Whether attention reads the slots in place, and not a padded copy."""
        self._buffers: dict[Hashable, Tensor] = {}
        self._lists = np.full((1, 0), -1)  # padded with -1; the last is empty, and stands for no parent

    def grow(self, parents: Indices, counts: Indices) -> Indices:
        """Copy each parent's list and append so many fresh slots. Returns the positions of those slots."""
        lengths = (self._lists >= 0).sum(1)[parents]
        lists = np.full((len(parents) + 1, (lengths + counts).max()), -1)
        lists[:-1, : lengths.max()] = self._lists[parents, : lengths.max()]
        free = np.ones(lists.max() + counts.sum() + 2, bool)
        free[lists] = False
        fresh = free.nonzero()[0][: counts.sum()]
        owners = np.arange(len(parents)).repeat(counts)
        positions: Indices = np.arange(len(owners)) + (lengths - counts.cumsum() + counts)[owners]
        lists[owners, positions] = fresh
        self._lists, self._fresh, self._end = lists, self._tensor(fresh), lists.max() + 1
        return positions

    def show(self, owners: Indices) -> Tensor:
        """Give row `i` of the step the list `owners[i]`. Returns where those lists are not padding."""
        rows = self._lists[owners]
        self.slots = np.where(rows < 0, rows[:, :1], rows)  # padding must hold numbers, though it is masked
        self._slots_there = self._tensor(self.slots)
        return self._tensor(rows >= 0)

    def put(self, key: Hashable, new: Tensor, dtype: torch.dtype | None = None) -> None:
        """Fill the fresh slots under a key with `new`, which is `[fresh slots, H, E]`."""
        old = self._buffers.get(key)
        if old is None or len(old) < self._end:
            self._capacity = max(self._capacity, 2 * self._end * (self._end > self._capacity))
            self._buffers[key] = self._empty(new[0], dtype or new.dtype)
            if old is not None:
                self._buffers[key][: len(old)] = old
        buffer = self._buffers[key]
        rows = new.to(buffer.dtype)
        if self.sparse:  # NumPy copies whole rows at a time
            buffer.view(torch.uint8).numpy()[self._fresh.numpy()] = rows.view(torch.uint8).numpy()
        else:
            buffer.index_copy_(0, self._fresh, rows)

    def table(self, key: Hashable) -> Tensor:
        """`[slots, H, E]`, which `slots` indexes for each row."""
        return self._buffers[key]

    def gather(self, key: Hashable, positions: Tensor | None = None) -> Tensor:
        """`[B, H, T, E]`: a copy of each row's positions, or of some, `[B, T]`."""
        slots = self._slots_there if positions is None else self._slots_there.gather(1, positions)
        return self._buffers[key][slots].transpose(1, 2)

    def _empty(self, row: Tensor, dtype: torch.dtype) -> Tensor:
        if not row.is_cpu:
            return row.new_empty(self._capacity, *row.shape, dtype=dtype)
        data = np.empty((self._capacity, *row.shape[:-1], row.shape[-1] * dtype.itemsize), np.uint8)
        return torch.from_numpy(data).view(dtype)  # NumPy asks for huge pages, which fault far less often

    def _tensor(self, array: NDArray[np.generic]) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)


class Cache:
    """The sources and targets of all live hypotheses.

    `capacity` is a guess at the slots that they will need. If `rounded`, keys and values are kept in bf16.
    """

    def __init__(self, device: torch.device, capacity: int = 0, rounded: bool = False) -> None:
        self.source, self.target = Store(device, capacity // 3, rounded), Store(device, capacity, rounded)

    def advance(self, parents: Sequence[int], tokens: Sequence[int], sources: Sequence[int]) -> None:
        """Begin a step, in which hypothesis `i` is the last step's `parents[i]` with `tokens[i]` more rows.

        One that has `NO_PARENT` brings a source of `sources[i]` positions. For any other, that is 0.
        """
        origins, counts = np.array(parents), np.array(tokens)
        owners = np.arange(len(origins)).repeat(counts)
        self.source.grow(origins, np.array(sources))
        self.positions = torch.from_numpy(self.target.grow(origins, counts)[:, None]).to(self.target.device)
        """`[B, 1]`: where each row stands in its target."""
        self.source_visible = self.source.show(owners)
        self.target.show(owners)

    def extend(self, key: Hashable, new: Tensor) -> Tensor:
        """Keep `new`, `[B, H, 1, E]`, and return each row's positions under that key, `[B, H, T, E]`."""
        self.target.put(key, new[:, :, 0])
        return self.target.gather(key)
