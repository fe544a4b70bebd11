"""What the decoder remembers between the steps of a search."""

from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

_CHUNK = 32  # positions are allocated this many at a time


class Cache:
    """Tensors `[B, H, T, E]` with a row for each hypothesis, each under a key of its owner's choice."""

    def __init__(self) -> None:
        self.length = 0
        """How many target positions have been read."""
        self._rows = 0
        self._buffers: dict[Hashable, Tensor] = {}
        self._used: dict[Hashable, int] = {}

    def extend(self, key: Hashable, new: Tensor) -> Tensor:
        """Append `new` positions to those under `key`, and return them all."""
        self._rows, start = len(new), self._used.get(key, 0)
        end = self._used[key] = start + new.shape[2]
        buffer = self._buffers.get(key, new[:, :, :0])
        if end > buffer.shape[2]:
            buffer = self._buffers[key] = _resized(buffer, self._rows, max(end, start + max(start, _CHUNK)))
        buffer[: self._rows, :, start:end] = new
        return buffer[: self._rows, :, :end]

    def keep(self, key: Hashable, compute: Callable[[], Tensor]) -> Tensor:
        """A tensor that does not grow, computed on the first step only."""
        if key not in self._buffers:
            self._buffers[key] = compute().clone(memory_format=torch.contiguous_format)
            self._rows, _, self._used[key], _ = self._buffers[key].shape
        return self._buffers[key][: self._rows]

    def reorder(self, parents: Sequence[int]) -> None:
        """Make row `i` continue the old row `parents[i]`. Only the rows that move are copied."""
        self._rows = len(parents)
        moves = [(row, parent) for row, parent in enumerate(parents) if row != parent]
        if not moves or not self._buffers:
            return
        rows, sources = torch.tensor(moves, device=next(iter(self._buffers.values())).device).unbind(1)
        for key, buffer in self._buffers.items():
            if self._rows > len(buffer):
                buffer = self._buffers[key] = _resized(buffer, 2 * self._rows, buffer.shape[2])
            used = buffer[:, :, : self._used[key]]
            used.index_copy_(0, rows, used.index_select(0, sources))


def _resized(buffer: Tensor, rows: int, length: int) -> Tensor:
    larger = buffer.new_empty(rows, buffer.shape[1], length, buffer.shape[3])
    larger[: len(buffer), :, : buffer.shape[2]] = buffer[:rows]
    return larger
