"""Where a network runs, and in what precision."""

import copy
from typing import Literal, get_args

import torch
from torch import nn

from chap.errors import ModelError
from chap.models import Network
from chap.models.glance import PROBES, Glance, Packer
from chap.models.lora import Updated
from chap.models.network import OutputLayer
from chap.models.packed import Bf16Linear, Int8Linear, native_int8
from chap.models.rounded import native_bf16
from chap.spec import unknown

Precision = Literal["auto", "fp32", "bf16", "int8"]
_PACKERS: dict[str, Packer] = {"bf16": Bf16Linear, "int8": Int8Linear}


def choose_device(name: str | torch.device) -> torch.device:
    """A device that exists. `auto` is the first GPU, or else the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ModelError(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(f"there is no device {name}: torch sees {torch.cuda.device_count()} CUDA devices")
    return device


def choose_precision(precision: str, device: torch.device) -> str:
    """`auto` is the fastest that the hardware has."""
    if precision not in get_args(Precision):
        raise ModelError(unknown("precision", precision, get_args(Precision)))
    if precision == "int8" and not native_int8(device):
        raise ModelError("int8 needs a CPU with AVX-512 VNNI instructions; use auto")
    if precision != "auto":
        return precision
    return "int8" if native_int8(device) else "bf16" if native_bf16(device) else "fp32"


@torch.no_grad()
def for_inference(network: Network, device: torch.device, precision: str) -> Network:
    """A copy for parsing only. LoRA is merged, and weights that need no conversion are shared."""
    precision = choose_precision(precision, device)
    packer = _PACKERS.get(precision) if device.type == "cpu" else None
    shared: dict[int, object] = {  # the copy takes these in place of the originals
        id(weight): nn.Parameter(weight.detach(), False) for weight in network.parameters()
    }
    glance = None
    for module in network.modules():
        if isinstance(module, Updated):
            shared[id(module)] = linear = module.merged()
        elif isinstance(module, nn.Linear) and type(module) in (nn.Linear, OutputLayer):
            linear = module
        else:
            continue
        if packer:
            shared[id(module)] = packer(linear.weight.cpu(), linear.bias)
            if module is network.output and network.shape.vocabulary > 8 * PROBES:
                glance = Glance(linear, network.shape.added, packer)
    fast = copy.deepcopy(network, shared).eval()
    for weight in fast.parameters() if precision == "int8" else ():
        weight.data = weight.data.clone()  # so as not to hold on to the whole file that it lies in
    fast.glance, fast.rounded = glance, precision != "fp32"
    return fast.to(device, torch.bfloat16 if precision == "bf16" else None)
