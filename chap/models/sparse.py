"""Attention for single queries on a CPU, which reads the visible keys and values where they lie.

Gathering them into padded tensors would take several times as long as the arithmetic, so Numba compiles these
loops on first use. A table is `[slots, H, E]`, in fp32 or bf16, and `slots` is `[B, T]`.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[Any]
_LINE, _AHEAD = 64, 3  # bytes in a line of the processor's cache; positions fetched in advance


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # there is no folder to keep the code in
        return numba.njit(**options)(function)


def scores(query: Tensor, keys: Tensor, slots: Array, mask: Tensor, scale: float) -> Tensor:
    """`[B, H, 1, T]` from queries `[B, H, 1, E]`, under a mask that is boolean or is added to the scores."""
    found = np.full((*query.shape[:2], slots.shape[1]), -np.inf, np.float32)
    _run(query, keys, keys, slots, mask, scale, found, np.empty((0, 0), np.float32))
    return torch.from_numpy(found[:, :, None])


def mix(query: Tensor, keys: Tensor, values: Tensor, slots: Array, mask: Tensor, scale: float) -> Tensor:
    """`[B, 1, H * E]`: the values, weighted by the softmax of those scores."""
    out = np.zeros((len(query), query.shape[1] * query.shape[3]), np.float32)
    _run(query, keys, values, slots, mask, scale, np.empty((0, 0, 0), np.float32), out)
    return torch.from_numpy(out[:, None]).to(query.dtype)


def _run(
    query: Tensor, keys: Tensor, values: Tensor, slots: Array, mask: Tensor, scale: float, *results: Array
) -> None:
    """Fill in the scores and the mixed values, or whichever of the two arrays is not empty."""
    queries = (query.float().numpy() * np.float32(scale)).reshape(len(query), -1)
    attend = _attention(query.shape[1], query.shape[3])
    attend(queries, _bits(keys), _bits(values), slots, _bias(mask, slots), *results)


def _bias(mask: Tensor, slots: Array) -> Array:
    """`[B, 1 or H, T]`, with -inf where nothing is seen."""
    mask = mask.expand(len(slots), -1, 1, slots.shape[1])  # the loops check no bounds
    if mask.dtype is torch.bool:
        return np.where(mask.numpy()[:, :, 0], np.float32(0), np.float32(-np.inf))
    return np.ascontiguousarray(mask.float().numpy()[:, :, 0])


def _bits(table: Tensor) -> Array:
    return (
        (table.view(torch.uint16) if table.dtype is torch.bfloat16 else table).numpy().reshape(len(table), -1)
    )


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> Any:
    """Ask for a line of memory that is needed soon. Slots lie scattered, so the processor cannot guess."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, word = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(arguments[0], pointer), word(0), word(2), word(1)])

    return numba.void(numba.uintp), emit


@_compiled
def _fetch(table: Array, slot: int, head: int, width: int) -> None:
    size = width * table.itemsize
    for offset in range(head * size, (head + 1) * size, _LINE):
        _prefetch(table.ctypes.data + slot * table.strides[0] + offset)  # type: ignore[call-arg]


@_compiled
def _number(stored: Any) -> Any:
    """A bf16 number is the upper half of the fp32 one."""
    return stored if isinstance(stored, np.float32) else np.uint32(np.uint32(stored) << 16).view(np.float32)


@cache
def _attention(heads: int, width: int) -> Callable[..., None]:
    """The loops for one shape of head. With its size fixed, the compiler unrolls them."""

    @_compiled
    def attend(
        queries: Array, keys: Array, values: Array, slots: Array, bias: Array, scores: Array, out: Array
    ) -> None:
        seen, shares = np.empty(slots.shape[1], np.int64), np.empty((slots.shape[1], heads), np.float32)
        highest, total = np.empty(heads, np.float32), np.empty(heads, np.float32)
        for b in range(len(queries)):
            count = 0
            for t in range(slots.shape[1]):
                shown = False
                for h in range(bias.shape[1]):
                    shown |= bias[b, h, t] != -np.inf
                seen[count], count = t, count + shown

            highest[:], total[:] = -np.inf, 0
            for i in range(count):
                t, slot = seen[i], slots[b, seen[i]]
                ahead = slots[b, seen[min(i + _AHEAD, count - 1)]]
                for h in range(heads):
                    _fetch(keys, ahead, h, width)
                    score = np.float32(0)
                    for e in range(width):
                        score += queries[b, h * width + e] * _number(keys[slot, h * width + e])
                    shares[i, h] = score = score + bias[b, min(h, bias.shape[1] - 1), t]
                    highest[h] = max(highest[h], score)
                    if len(scores):
                        scores[b, h, t] = score

            for i in range(count if len(out) else 0):
                slot, ahead = slots[b, seen[i]], slots[b, seen[min(i + _AHEAD, count - 1)]]
                for h in range(heads):
                    _fetch(values, ahead, h, width)
                    share = np.exp(shares[i, h] - highest[h])
                    total[h] += share
                    for e in range(width):
                        out[b, h * width + e] += share * _number(values[slot, h * width + e])
            for h in range(heads if len(out) else 0):
                for e in range(width):
                    out[b, h * width + e] /= total[h]

    return attend
