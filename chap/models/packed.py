"""Linear layers for parsing on a CPU, with their weights rounded and laid out once."""

import torch
from torch import Tensor, nn

from chap.models.rounded import Rounded


def native_int8(device: torch.device) -> bool:
    """Whether a processor adds up products of bytes in 32 bits. Without that, the sums can saturate."""
    operations = hasattr(torch.ops.quantized, "embedding_bag_byte_prepack")
    supported = torch.backends.mkldnn.is_available() and torch.cpu._is_vnni_supported()
    return device.type == "cpu" and operations and supported


class Bf16Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._multiply = Rounded(weight, None if bias is None else bias.cpu())

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        return self._multiply(_padded(rows))[: len(rows)].view(*x.shape[:-1], -1)


class Int8Linear(nn.Module):
    """Weights in 8 bits, with a scale for each output. Each row of the input is rounded to its own range.

    So no calibration is needed, nothing is ever clipped, and a row's result does not depend on the others.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        scales = (torch.maximum(weight.amax(1), -weight.amin(1)) / 127).clamp(min=1e-12)
        steps = (weight / scales[:, None]).round_()
        self._sums = steps.sum(1) * scales
        self._bias = torch.zeros_like(scales) if bias is None else bias.detach().cpu().clone()
        self._extra = -weight.shape[1] % 4  # so that a row's bytes can be viewed as floats
        padded = nn.functional.pad(steps.to(torch.int8), (0, self._extra + 8))
        packed = torch.ops.onednn.qlinear_prepack(padded, [64, padded.shape[1]])
        zeros = torch.zeros(len(scales), dtype=torch.long)
        self._arguments: tuple[object, ...] = (
            1.0,
            0,
            packed,
            scales,
            zeros,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )

    def forward(self, x: Tensor) -> Tensor:
        rows = x.flatten(0, -2)
        rows = nn.functional.pad(rows, (0, self._extra)) if self._extra else rows
        # The one operation that rounds rows in a single pass. A row's bytes end with its step and minimum.
        levels = torch.ops.quantized.embedding_bag_byte_prepack.default(rows)
        out = torch.ops.onednn.qlinear_pointwise.default(_padded(levels), *self._arguments)[: len(rows)]
        ends = levels.view(torch.float32)
        torch.addcmul(self._bias, out, ends[:, -2:-1], out=out).addcmul_(ends[:, -1:], self._sums)
        return out.view(*x.shape[:-1], -1)


def _padded(rows: Tensor) -> Tensor:
    """One of a few sizes, a multiple of 8 or at most an eighth larger. oneDNN compiles code for each size."""
    count = len(rows)
    extra = -count % (1 << max(count.bit_length() - 4, 3)) if count > 8 else 0
    return torch.cat([rows, rows[:extra]]) if extra else rows
