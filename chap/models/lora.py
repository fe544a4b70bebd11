"""Low-rank adaptation: the backbone stays frozen, and a small update to it is learnt.

A wrapper keeps its layer's `weight` and `bias` under the same names, so a backbone loads into it unchanged.
"""

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from chap.models.network import Network, is_new, some_rows
from chap.models.rounded import Rounded
from chap.spec import Spec


class Lora(Spec):
    """Updates each linear layer of the backbone. Norms, added tokens and adapters learn in full."""

    rank: PositiveInt = 32
    scale: PositiveFloat = 2
    """Multiplies the update. It is LoRA's alpha over the rank."""

    def apply(self, network: Network) -> None:
        """Freeze the backbone of a network, and wrap its layers."""
        for name, module in list(network.named_modules()):
            if is_new(name) or not isinstance(module, nn.Linear | nn.Embedding):
                continue
            module.requires_grad_(False)
            if isinstance(module, nn.Embedding):
                wrapped = AddedEmbedding(module, network.shape.added) if name == "embedding" else module
                network.set_submodule(name, wrapped)
            elif name == "output":
                network.set_submodule(name, AddedOutput(module, network.shape.added))
            else:
                network.set_submodule(name, LowRank(module, self.rank, self.scale))


class Updated(nn.Module):
    """A frozen linear layer with a learnt update."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias
        self.rounded: Rounded | None = None

    def round(self) -> None:
        """Keep the frozen weight in bf16 too. Autocast would round it again on every step."""
        self.rounded = Rounded(self.weight, self.bias, differentiable=True)

    def frozen(self, x: Tensor) -> Tensor:
        return self.rounded(x) if self.rounded and self._in_bf16(x) else F.linear(x, self.weight, self.bias)

    def _in_bf16(self, x: Tensor) -> bool:
        return self.rounded is not None and torch.is_autocast_enabled(x.device.type)

    def update(self) -> Tensor:
        """What is added to the weight."""
        raise NotImplementedError

    def merged(self) -> nn.Linear:
        """One plain layer that does the same."""
        linear = nn.Linear(self.weight.shape[1], len(self.weight), bias=False, device="meta")
        linear.weight = nn.Parameter(self.weight + self.update(), requires_grad=False)
        if self.bias is not None:
            linear.bias = nn.Parameter(self.bias.detach(), requires_grad=False)
        return linear


class LowRank(Updated):
    def __init__(self, linear: nn.Linear, rank: int, scale: float) -> None:
        super().__init__(linear)
        bound, self.scale = linear.in_features**-0.5, scale
        self.lora_down = nn.Parameter(torch.empty(rank, linear.in_features).uniform_(-bound, bound))
        self.lora_up = nn.Parameter(torch.zeros(linear.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        flat = x.flatten(0, -2)
        if torch.is_autocast_enabled(x.device.type):  # once, and not for each of the two products
            flat = flat.to(torch.get_autocast_dtype(x.device.type))
        out = self.frozen(flat)
        out.addmm_(F.linear(flat, self.lora_down), self.lora_up.T.to(out.dtype), alpha=self.scale)
        return out.unflatten(0, x.shape[:-1])

    def update(self) -> Tensor:
        return self.scale * self.lora_up @ self.lora_down


class AddedOutput(Updated):
    """The output layer, in which only the rows of the added tokens learn."""

    def __init__(self, linear: nn.Linear, added: int) -> None:
        super().__init__(linear)
        self.lora_rows = nn.Parameter(torch.zeros(added, linear.in_features))

    def round(self) -> None:
        super().round()
        self._rounded_rows = self.weight.bfloat16()

    def forward(self, x: Tensor, among: Tensor | None = None) -> Tensor:
        rows = self._rounded_rows if self._in_bf16(x) else self.weight
        logits = self.frozen(x) if among is None else some_rows(x, rows, self.bias, among)
        return logits + F.pad(F.linear(x, self.lora_rows), (logits.shape[-1] - len(self.lora_rows), 0))

    def update(self) -> Tensor:
        return F.pad(self.lora_rows, (0, 0, len(self.weight) - len(self.lora_rows), 0))


class AddedEmbedding(nn.Module):
    """The embeddings, of which only those of the added tokens learn."""

    def __init__(self, embedding: nn.Embedding, added: int) -> None:
        super().__init__()
        self.weight = embedding.weight
        self.lora_rows = nn.Parameter(torch.zeros(added, embedding.embedding_dim))

    def forward(self, ids: Tensor) -> Tensor:
        row = ids - (len(self.weight) - len(self.lora_rows))
        return (
            F.embedding(ids, self.weight)
            + F.embedding(row.clamp(min=0), self.lora_rows) * (row >= 0)[..., None]
        )
