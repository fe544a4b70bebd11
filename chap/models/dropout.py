"""Dropout that is quick on a CPU too."""

import numpy as np
import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """On a CPU, torch draws a double for each element. This draws 16 bits, from a seed that torch draws."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or not self.p:
            return input
        if not input.is_cpu or torch.compiler.is_compiling():
            return super().forward(input)
        generator = np.random.SFC64(int(torch.randint(2**62, ())))
        bits = generator.random_raw(input.numel() // 4 + 1).view(np.uint16)[: input.numel()]
        kept = torch.from_numpy((bits >= int(self.p * 2**16)).view(np.uint8)).view(input.shape)
        return input * kept.to(input.dtype).div_(1 - self.p)
