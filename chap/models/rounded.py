"""Linear layers whose weights no longer change, rounded to bf16 once."""

from typing import Any

import torch
from torch import Tensor, nn


def native_bf16(device: torch.device) -> bool:
    """Whether a device multiplies in bf16 itself. Emulation is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()


class Rounded:
    """`x @ weight.T + bias` in bf16. A gradient flows to `x`, if it is `differentiable`.

    On a CPU the weight is laid out for oneDNN, which would otherwise do that again on every call.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None = None, differentiable: bool = False) -> None:
        self._packed = weight.is_cpu and native_bf16(weight.device)
        self._weight = weight.detach().bfloat16()
        self._bias = None if bias is None else bias.detach().bfloat16()
        self.transposed = Rounded(weight.T.contiguous()) if differentiable and self._packed else None
        if self._packed:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, 64)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.bfloat16()
        if not self._packed:
            return nn.functional.linear(x, self._weight, self._bias)
        if x.requires_grad and torch.is_grad_enabled():
            return _Differentiable.apply(x, self)
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Rounded) -> Tensor:
        ctx.layer = layer
        return layer(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed(gradient), None
