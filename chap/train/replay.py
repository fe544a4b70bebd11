"""CUDA graphs. A step has thousands of small kernels, which a GPU runs faster than Python launches them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_MOST_GRAPHS = 256


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class Replay:
    """Calls a function of tensors, and replays its kernels once it has met the same shapes twice.

    The function may change only tensors that outlive it and stay in place, such as existing gradients.
    """

    def __init__(self, function: Callable[[Sequence[Tensor]], Tensor], device: torch.device) -> None:
        self._function, self._device = function, device
        self._recordings: dict[tuple[torch.Size, ...], _Recording | None] = {}
        self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def __call__(self, tensors: Sequence[Tensor]) -> Tensor:
        """The function's result for tensors that are on the host. This does not wait for the GPU."""
        shapes, pinned = (
            tuple(tensor.shape for tensor in tensors),
            [tensor.pin_memory() for tensor in tensors],
        )
        if recording := self._recordings.get(shapes):
            for place, tensor in zip(recording.inputs, pinned, strict=True):
                place.copy_(tensor, non_blocking=True)
        else:
            inputs = [tensor.to(self._device, non_blocking=True) for tensor in pinned]
            if shapes not in self._recordings:
                if len(self._recordings) < _MOST_GRAPHS:
                    self._recordings[shapes] = None
                return self._function(inputs)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, self._pool, self._stream):
                output = self._function(inputs)
            recording = self._recordings[shapes] = _Recording(graph, inputs, output)
        recording.graph.replay()
        return recording.output.clone()
