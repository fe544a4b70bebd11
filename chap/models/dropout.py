"""Dropout that is quick on a CPU too."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """On a CPU, torch draws a double for each element. This draws 16 bits, four elements at a time."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        if input.device.type != "cpu":
            return super().forward(input)
        bits = torch.empty(input.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        kept = bits.view(torch.int16)[: input.numel()].view(input.shape) >= round(self.p * 2**16) - 2**15
        return input * kept.view(torch.uint8).to(input.dtype) / (1 - self.p)
