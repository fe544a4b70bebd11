"""Devices and processes, through Fabric."""

import logging
import os
from typing import Any, TypeVar

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment
from lightning_fabric.strategies import DDPStrategy, ModelParallelStrategy, Strategy
from torch import Tensor

from chap.errors import TrainingError
from chap.models.layers import EncoderLayer
from chap.parser.runtime import choose_device, uses_bf16
from chap.train.settings import Training

T = TypeVar("T")


def launch(settings: Training) -> Fabric:
    """Fabric as the settings ask. It joins the processes of torchrun or SLURM, or else starts its own."""
    device = choose_device(settings.device)
    _require_processes(settings, int(os.environ.get("WORLD_SIZE", settings.processes)))
    first = device.index or 0
    if device.type == "cuda":
        choose_device(f"cuda:{first + settings.devices - 1}")
    strategy: Strategy | str = "auto"
    if settings.strategy == "fsdp":
        strategy = ModelParallelStrategy(
            _shard, data_parallel_size=settings.processes, tensor_parallel_size=1
        )
    elif settings.processes > 1:
        strategy = DDPStrategy(gradient_as_bucket_view=True)
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)  # the run says what it uses
    try:
        fabric = Fabric(
            accelerator=device.type,
            strategy=strategy,
            devices=list(range(first, first + settings.devices))
            if device.type == "cuda"
            else settings.devices,
            num_nodes=settings.nodes,
            precision="bf16-mixed" if uses_bf16(settings.precision, device) else "32-true",
            plugins=LightningEnvironment()
            if settings.processes == 1
            else None,  # so no cluster is looked for
        )
        fabric.launch()
    except ValueError as error:  # the launcher and the settings disagree
        raise TrainingError(f"{error} (set train.devices and train.nodes)") from None
    _require_processes(settings, fabric.world_size)
    return fabric


def _require_processes(settings: Training, running: int) -> None:
    if running != settings.processes:
        wanted = f"train.devices times train.nodes is {settings.processes}"
        raise TrainingError(f"the launcher runs {running} processes, but {wanted}")


def _shard(model: Any, mesh: Any) -> Any:
    from torch.distributed.fsdp import fully_shard

    for module in [*(each for each in model.modules() if isinstance(each, EncoderLayer)), model]:
        fully_shard(module, mesh=mesh["data_parallel"])
    return model


def gather(fabric: Fabric, value: T) -> list[T]:
    """Each process's value, in every process."""
    values = [value] * fabric.world_size
    if fabric.world_size > 1:
        torch.distributed.all_gather_object(values, value)
    return values


def whole(tensor: Tensor) -> Tensor:
    """A tensor with all its shards. Under FSDP, every process must call this."""
    full = getattr(tensor, "full_tensor", None)
    return full().detach() if full else tensor.detach()


def sharded_like(tensor: Tensor, weight: Tensor) -> Tensor:
    """The inverse of `whole`, for a tensor of a weight's shape."""
    if not hasattr(weight, "device_mesh"):
        return tensor.to(weight.device)
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, weight.device_mesh, weight.placements)  # type: ignore[attr-defined]
