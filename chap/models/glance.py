"""A cheap look at the output layer, which tells whether any sub-word is worth scoring."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

PROBES = 1024
_HEADROOM = 8.0
Packer = Callable[[Tensor, Tensor | None], nn.Module]


class Glance(nn.Module):
    """The output layer's rows for the added tokens, and for a spread of sub-words that stand for the rest.

    Where a word is due, the probes rise with it, whichever word it is. So their total, with some headroom, is
    taken as a bound for every sub-word.
    """

    def __init__(self, output: nn.Linear, added: int, pack: Packer) -> None:
        super().__init__()
        own = len(output.weight) - added
        common = torch.arange(PROBES // 2)  # tokenizers number their pieces by frequency
        spread = torch.linspace(PROBES // 2, own - 1, PROBES // 2).long()
        rows = torch.cat([common, spread, torch.arange(own, own + added)]).to(output.weight.device)
        self.output = pack(output.weight[rows].cpu(), None if output.bias is None else output.bias[rows])

    def forward(self, states: Tensor) -> Tensor:
        """`[B, 1 + added]`: the bound, and then the log-probabilities of the added tokens."""
        scores = self.output(states).log_softmax(-1, torch.float32)
        return torch.cat([scores[:, :PROBES].logsumexp(1, keepdim=True) + _HEADROOM, scores[:, PROBES:]], 1)
