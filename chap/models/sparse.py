"""Attention for single queries on a CPU, which reads the visible keys and values where they lie.

Gathering them into padded tensors would take several times as long as the arithmetic, so Numba compiles these
loops on first use. A table is `[slots, H, E]`, in fp32 or bf16, and `slots` is `[B, T]`.
"""

from collections.abc import Callable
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
    queries, bias = _floats(query), _bias(mask, slots)
    out = np.empty((*queries.shape[:2], slots.shape[1]), np.float32)
    _all_scores(queries, _bits(keys), slots, bias, np.float32(scale), out)
    return torch.from_numpy(out[:, :, None])


def mix(query: Tensor, keys: Tensor, values: Tensor, slots: Array, mask: Tensor, scale: float) -> Tensor:
    """`[B, 1, H * E]`: the values, weighted by the softmax of those scores."""
    queries = _floats(query)
    out = np.zeros_like(queries)
    _mix(queries, _bits(keys), _bits(values), slots, _bias(mask, slots), np.float32(scale), out)
    return torch.from_numpy(out.reshape(len(out), 1, -1)).to(query.dtype)


def _floats(tensor: Tensor) -> Array:
    return np.ascontiguousarray(tensor.float().numpy()[:, :, 0])


def _bias(mask: Tensor, slots: Array) -> Array:
    """`[B, 1 or H, T]`, with -inf where nothing is seen."""
    mask = mask.expand(len(slots), -1, 1, slots.shape[1])  # the loops check no bounds
    if mask.dtype is torch.bool:
        return np.where(mask.numpy()[:, :, 0], np.float32(0), np.float32(-np.inf))
    return _floats(mask)


def _bits(table: Tensor) -> Array:
    return (table.view(torch.uint16) if table.dtype is torch.bfloat16 else table).numpy()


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
def _fetch(table: Array, slot: int, head: int) -> None:
    start = table.ctypes.data + slot * table.strides[0] + head * table.strides[1]
    for offset in range(0, table.strides[1], _LINE):
        _prefetch(start + offset)  # type: ignore[call-arg]


@_compiled
def _number(stored: Any) -> Any:
    """A bf16 number is the upper half of the fp32 one."""
    return stored if isinstance(stored, np.float32) else np.uint32(np.uint32(stored) << 16).view(np.float32)


@_compiled
def _hidden(bias: Array, position: int) -> bool:
    shown = 0
    for h in range(len(bias)):
        shown += bias[h, position] != -np.inf
    return not shown


@_compiled
def _row_scores(
    query: Array, keys: Array, values: Array, slots: Array, bias: Array, scale: Any, out: Array
) -> None:
    heads, width = query.shape
    for t in range(len(slots)):
        ahead = min(t + _AHEAD, len(slots) - 1)
        for h in range(heads):
            if bias[h if len(bias) > 1 else 0, ahead] != -np.inf:
                _fetch(keys, slots[ahead], h)
            total = added = bias[h if len(bias) > 1 else 0, t]
            if added != -np.inf:
                _fetch(values, slots[t], h)
                product = np.float32(0)
                for e in range(width):
                    product += query[h, e] * _number(keys[slots[t], h, e])
                total = added + scale * product
            out[h, t] = total


@_compiled
def _all_scores(queries: Array, keys: Array, slots: Array, bias: Array, scale: Any, out: Array) -> None:
    for b in range(len(queries)):
        _row_scores(queries[b], keys, keys, slots[b], bias[b], scale, out[b])


@_compiled
def _mix(
    queries: Array, keys: Array, values: Array, slots: Array, bias: Array, scale: Any, out: Array
) -> None:
    rows, heads, width = queries.shape
    shares = np.empty((heads, slots.shape[1]), np.float32)
    for b in range(rows):
        length = slots.shape[1]
        while length and _hidden(bias[b], length - 1):
            length -= 1
        _row_scores(queries[b], keys, values, slots[b, :length], bias[b], scale, shares)
        for h in range(heads):
            highest, total = np.float32(-np.inf), np.float32(0)
            for t in range(length):
                highest = max(highest, shares[h, t])
            for t in range(length):
                shares[h, t] = np.exp(shares[h, t] - highest)
                total += shares[h, t]
            for t in range(length):
                shares[h, t] /= total
        for t in range(length):
            slot = slots[b, t]
            for h in range(heads):
                share = shares[h, t]
                if share != 0:
                    for e in range(width):
                        out[b, h, e] += share * _number(values[slot, h, e])
