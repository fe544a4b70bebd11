"""How training is spread over devices."""

from typing import Any

from lightning_fabric import Fabric
from lightning_fabric.strategies import DDPStrategy, ModelParallelStrategy, Strategy
from torch import Tensor

from chap.models.layers import EncoderLayer
from chap.parser import cluster
from chap.parser.runtime import choose_device
from chap.train.settings import Training


def launch(settings: Training) -> Fabric:
    """Fabric as the settings ask."""
    device = choose_device(settings.device)
    strategy: Strategy | str = "auto"
    if settings.strategy == "fsdp":
        strategy = ModelParallelStrategy(
            _shard, data_parallel_size=settings.processes, tensor_parallel_size=1
        )
    elif settings.processes > 1:
        strategy = DDPStrategy(gradient_as_bucket_view=True)
    precision = "bf16-mixed" if settings.uses_bf16(device) else "32-true"
    return cluster.launch(
        device, settings.devices, settings.nodes, "train.", strategy=strategy, precision=precision
    )


def _shard(model: Any, mesh: Any) -> Any:
    from torch.distributed.fsdp import fully_shard

    for module in [*(each for each in model.modules() if isinstance(each, EncoderLayer)), model]:
        fully_shard(module, mesh=mesh["data_parallel"])
    return model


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
