"""The training step, and all that is needed to take the next one."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import torch
from lightning_fabric import Fabric
from torch import Tensor

from chap.models import Batch, Network
from chap.models.lora import Updated
from chap.parser.examples import Example, collate
from chap.train import batches
from chap.train.cluster import launch, sharded_like, whole
from chap.train.objective import Objective, rate_factor, totals
from chap.train.replay import Replay
from chap.train.settings import Training


class Trainer:
    """A network, its optimiser and its place in the data. `weights` says how often each example comes."""

    def __init__(
        self,
        network: Network,
        examples: Sequence[Example],
        settings: Training,
        weights: Sequence[float] = (),
        fabric: Fabric | None = None,
    ) -> None:
        self.network, self.settings, self.fabric = network, settings, fabric or launch(settings)
        self._data = examples, weights or [1.0] * len(examples), settings
        self.step, self.steps = 0, settings.total_steps(len(batches.epoch(*self._data, 0)))
        self._model = self._set_up()
        self._learnt = {name: weight for name, weight in network.named_parameters() if weight.requires_grad}
        self._weights: list[Tensor] = list(self._learnt.values())
        self._optimizer = torch.optim.AdamW(
            self._weights, settings.rate, weight_decay=settings.weight_decay, fused=True
        )
        self._average = [weight.detach().clone() for weight in self._weights] if settings.average else []
        replay = settings.cuda_graphs and self.fabric.device.type == "cuda"
        self._replay = Replay(self._backward, self.fabric.device) if replay else None
        self.gradient_norms = torch.zeros((), device=self.fabric.device)
        """Their sum so far, which is the same in every process. If it is finite, so are the weights."""

    def _set_up(self) -> Any:
        settings, network = self.settings, self.network
        for stack in (network.encoder, network.decoder):
            stack.recompute = settings.activation_checkpointing
            for layer in stack.layers if settings.compile else ():
                layer.compile(dynamic=True)
        model = self.fabric.setup_module(Objective(network, self._data[0], settings))
        if settings.uses_bf16(self.fabric.device) and settings.strategy != "fsdp":
            for module in network.modules():
                if isinstance(module, Updated):
                    module.round()
        return model

    @property
    def rate(self) -> float:
        """The learning rate of the latest step."""
        return self.settings.rate * rate_factor(self.step - 1, self.steps, self.settings.warmup)

    def run(self) -> Iterator[Tensor]:
        """Take the remaining steps. Yields each loss, which stays on the device until it is read."""
        self._model.train()
        return map(self.update, islice(batches.stream(*self._data, self.step), self.steps - self.step))

    def update(self, examples: Sequence[Example]) -> Tensor:
        """One step. Every process is given all its examples, and takes its own part of them."""
        settings, fabric = self.settings, self.fabric
        self.step += 1
        self._seed()
        counts, parts = totals(examples), fabric.world_size * settings.accumulate
        losses, round_within = [], self.network.shape.positions if self._replay else 0
        for turn in range(settings.accumulate):
            part = examples[turn * fabric.world_size + fabric.global_rank :: parts]
            # Gradients are averaged over processes. One that has no examples must still run, for nothing.
            factor = torch.tensor(fabric.world_size if part else 0)
            tensors = [*collate(part or examples[:1], round_within), counts, factor]
            if self._replay:
                losses.append(self._replay(tensors))
            else:
                with fabric.no_backward_sync(self._model, enabled=turn < settings.accumulate - 1):
                    losses.append(
                        self._backward([each.to(fabric.device, non_blocking=True) for each in tensors])
                    )
        self.gradient_norms += whole(torch.nn.utils.clip_grad_norm_(self._weights, settings.clip))
        self._optimizer.param_groups[0]["lr"] = self.rate
        self._optimizer.step()
        self._optimizer.zero_grad(set_to_none=not self._replay)
        if self._average:
            with torch.no_grad():  # a plain mean at first, so that the untrained weights soon fade
                torch._foreach_lerp_(self._average, self._weights, max(1 - settings.average, 1 / self.step))
        return torch.stack(losses).sum()

    def _backward(self, tensors: Sequence[Tensor]) -> Tensor:
        *batch, counts, factor = tensors
        loss = self._model(Batch(*batch), counts).float() * factor
        self.fabric.backward(loss)
        return loss.detach()

    def _seed(self) -> None:
        """Dropout depends only on the seed, step and process, so a checkpoint needs no random state."""
        seed = hash((self.settings.seed, self.step, self.fabric.global_rank)) % 2**63
        torch.default_generator.manual_seed(seed)
        if self.fabric.device.type == "cuda":
            torch.cuda.default_generators[self.fabric.device.index].manual_seed(seed)

    def weights(self) -> dict[str, Tensor]:
        """The network's weights, or their average if one is kept. Every process must call this."""
        named = dict(self.network.named_parameters()) | dict(zip(self._learnt, self._average, strict=False))
        return {name: whole(weight) for name, weight in named.items()}

    def state(self) -> dict[str, Any]:
        """What `restore` needs, to go on as if never stopped. Every process must call this."""
        moments = self._optimizer.state_dict()["state"]
        return {
            "step": self.step,
            "weights": [whole(weight).cpu() for weight in self._weights],
            "average": [whole(weight).cpu() for weight in self._average],
            "moments": {
                i: {key: whole(value).cpu() for key, value in own.items()} for i, own in moments.items()
            },
        }

    @torch.no_grad()
    def restore(self, state: dict[str, Any]) -> None:
        """Go back to an earlier `state`."""
        self.step = state["step"]
        for ours, saved in zip(
            [*self._weights, *self._average], state["weights"] + state["average"], strict=True
        ):
            ours.copy_(sharded_like(saved, ours))
        moments = {
            i: {
                key: value if key == "step" else sharded_like(value, self._weights[i])
                for key, value in own.items()
            }
            for i, own in state["moments"].items()
        }
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": moments})
