"""The Fabric loop."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from lightning_fabric import Fabric
from torch import Tensor

from chap.errors import TrainingError
from chap.files import replacing
from chap.models import Network
from chap.parser.examples import Example, collate
from chap.parser.runtime import choose_device, uses_bf16
from chap.train import batches
from chap.train.objective import loss, rate_factor
from chap.train.recipe import Training


def _make_fabric(settings: Training) -> Fabric:
    """Fabric on the device and in the precision that the settings ask for."""
    device = choose_device(settings.device)
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)  # the run says what it uses
    return Fabric(
        accelerator=device.type,
        devices=[device.index or 0] if device.type == "cuda" else 1,
        precision="bf16-mixed" if uses_bf16(settings.precision, device) else "32-true",
    )


class Trainer:
    """A network, its optimiser and its place in the data."""

    def __init__(self, network: Network, examples: Sequence[Example], settings: Training) -> None:
        self.network, self.examples, self.settings = network, examples, settings
        self.fabric = fabric = _make_fabric(settings)
        self.step, self.steps = 0, settings.total_steps(len(batches.epoch(examples, settings, 0)))
        self._model = fabric.setup_module(network)
        self._optimizer = torch.optim.AdamW(
            network.parameters(), settings.rate, weight_decay=settings.weight_decay, fused=True
        )

    def run(self) -> Iterator[Tensor]:
        """Take the remaining steps, yielding the loss of each. It stays on the device until it is read."""
        self._model.train()
        for examples in batches.stream(self.examples, self.settings, self.step):
            if self.step >= self.steps:
                return
            yield self.update(examples)

    def update(self, examples: Sequence[Example]) -> Tensor:
        """One step on one batch."""
        settings = self.settings
        for group in self._optimizer.param_groups:
            group["lr"] = settings.rate * rate_factor(self.step, self.steps, settings.warmup)
        batch = self.fabric.to_device(collate(examples))
        value = loss(self._model(batch), batch, settings.pointer_weight)
        self.fabric.backward(value)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), settings.clip)
        self._optimizer.step()
        self._optimizer.zero_grad()
        self.step += 1
        return value.detach()

    def save(self, path: Path, notes: Any) -> None:
        """Write all that is needed to go on as if never stopped, with the caller's plain `notes`."""
        state = {
            "network": self.network.state_dict(),
            "optimizer": self._optimizer.state_dict(),
            "step": self.step,
            "cpu_rng": torch.get_rng_state(),
            "cuda_rng": torch.cuda.get_rng_state(self.fabric.device) if self._on_cuda else None,
            "notes": notes,
        }
        with replacing(path) as draft:
            torch.save(state, draft)

    def resume(self, path: Path) -> Any:
        """Go back to a checkpoint, and return its notes."""
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
            self.network.load_state_dict(state["network"])
        except Exception as error:
            raise TrainingError(
                f"{path} is damaged, or the data has changed; delete it to start again"
            ) from error
        self._optimizer.load_state_dict(state["optimizer"])
        self.step = state["step"]
        torch.set_rng_state(state["cpu_rng"])
        if self._on_cuda and state["cuda_rng"] is not None:
            torch.cuda.set_rng_state(state["cuda_rng"], self.fabric.device)
        return state["notes"]

    @property
    def _on_cuda(self) -> bool:
        return self.fabric.device.type == "cuda"
