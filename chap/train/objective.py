"""The paper's loss and learning-rate schedule."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from chap.linearize import NO_POINTER
from chap.models import Batch, Network, Output, Shape
from chap.parser.examples import Example
from chap.train.settings import Training

_ROWS = 16  # of logits at a time, which then stay in the processor's cache


class Shortlist(nn.Module):
    """A sampled softmax: every id of the training data, and a fresh sample that stands for the others."""

    seen: Tensor
    others: Tensor
    offsets: Tensor
    columns: Tensor

    def __init__(self, shape: Shape, examples: Sequence[Example], samples: int) -> None:
        super().__init__()
        used = torch.arange(shape.vocabulary) >= shape.vocabulary - shape.added
        used[list({token for example in examples for token in (*example.source, *example.tokens)})] = True
        if (~used).sum() <= samples:  # nothing would be saved
            used[:], samples = True, 0
        offsets = torch.zeros(samples + int(used.sum()))
        offsets[:samples] = ((~used).sum() / samples).log()
        self.samples = samples
        self.register_buffer("seen", used.nonzero()[:, 0])
        self.register_buffer("others", (~used).nonzero()[:, 0])
        self.register_buffer("offsets", offsets)
        self.register_buffer("columns", samples + used.cumsum(0) - 1)

    def forward(self, network: Network, batch: Batch) -> tuple[Output, Tensor]:
        """The network's output over the list, and the column of each next token."""
        drawn = torch.randint(max(len(self.others), 1), (self.samples,), device=self.seen.device)
        logits, pointers = network(batch, torch.cat([self.others[drawn], self.seen]))
        labels = batch.next_tokens
        columns = torch.where(labels < 0, labels, self.columns[labels.clamp(min=0)])
        return Output(logits + self.offsets.to(logits.dtype), pointers), columns


class Objective(nn.Module):
    """A network with its loss, as one module, so that Fabric sees a scalar and never copies the logits."""

    def __init__(self, network: Network, examples: Sequence[Example], settings: Training) -> None:
        super().__init__()
        self.network, self.settings, samples = network, settings, settings.softmax_samples
        self.shortlist = Shortlist(network.shape, examples, samples) if samples else None

    def forward(self, batch: Batch, totals: Tensor) -> Tensor:
        """This batch's part of a step's mean loss on a token, plus a weight times that on a pointer."""
        if self.shortlist is None:
            (logits, pointers), labels = self.network(batch), batch.next_tokens
        else:
            (logits, pointers), labels = self.shortlist(self.network, batch)
        smoothing = self.settings.label_smoothing
        if logits.is_cpu:
            tokens = _CrossEntropy.apply(logits, labels, smoothing)
        else:
            tokens = F.cross_entropy(logits.float(), labels, reduction="sum", label_smoothing=smoothing)
        pointed = F.nll_loss(pointers, batch.next_pointers, reduction="sum")
        return tokens / totals[0] + self.settings.pointer_weight * pointed / totals[1]


def totals(examples: Sequence[Example]) -> Tensor:
    """How many tokens and pointers a step scores. They are integers, which mixed precision leaves alone."""
    tokens = sum(len(example.scored) for example in examples)
    pointers = sum(len(example.pointers) - example.pointers.count(NO_POINTER) for example in examples)
    return torch.tensor([tokens, max(pointers, 1)])


class _CrossEntropy(torch.autograd.Function):
    """Summed cross-entropy that leaves its gradient where the logits were.

    torch's own makes four more tensors of their size, which on a CPU costs as much as the output layer.
    """

    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        total, ctx.gradient = torch.zeros(()), logits.detach()
        for rows, right in zip(ctx.gradient.split(_ROWS), labels[:, None].split(_ROWS), strict=True):
            scores = rows.log_softmax(1, torch.float32)
            total -= (1 - smoothing) * scores.gather(1, right).sum()
            if smoothing:
                total -= smoothing * scores.mean(1).sum()
            scores.exp_().scatter_add_(1, right, torch.full(right.shape, smoothing - 1.0))
            rows.copy_(scores.sub_(smoothing / rows.shape[1]) if smoothing else scores)
        return total

    @staticmethod
    def backward(ctx: Any, outer: Tensor) -> tuple[Tensor, None, None]:
        gradient, ctx.gradient = ctx.gradient, None
        return gradient.mul_(outer.item()), None, None


def rate_factor(step: int, steps: int, warmup: float) -> float:
    """The share of the peak rate at a step, counted from 0: a linear rise, then half a cosine.

    >>> [round(rate_factor(step, steps=6, warmup=1 / 3), 2) for step in range(6)]
    [0.5, 1.0, 1.0, 0.85, 0.5, 0.15]
    """
    rising = round(warmup * steps)
    if step < rising:
        return (step + 1) / rising
    return (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
