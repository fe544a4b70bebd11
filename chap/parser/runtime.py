"""Where a network runs, and in what precision."""

import copy
from typing import Literal, get_args

import torch
from torch import nn

from chap.errors import ModelError
from chap.models import Network
from chap.models.lora import Updated
from chap.models.network import OutputLayer
from chap.models.rounded import RoundedLinear, native_bf16
from chap.spec import unknown

Precision = Literal["auto", "fp32", "bf16"]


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


def uses_bf16(precision: str, device: torch.device) -> bool:
    """`auto` means bf16 only where the hardware has it."""
    if precision not in get_args(Precision):
        raise ModelError(unknown("precision", precision, get_args(Precision)))
    return native_bf16(device) if precision == "auto" else precision == "bf16"


def for_inference(network: Network, device: torch.device, precision: str) -> Network:
    """A copy for parsing only. LoRA is merged, and weights that need no conversion are shared."""
    shared: dict[int, object] = {
        id(weight): nn.Parameter(weight.detach(), False) for weight in network.parameters()
    }
    bf16 = uses_bf16(precision, device)
    pack = bf16 and device.type == "cpu"
    with torch.no_grad():
        for module in network.modules():  # the copy takes these in place of the originals
            if isinstance(module, Updated):
                shared[id(module)] = RoundedLinear(module.merged()) if pack else module.merged()
            elif pack and isinstance(module, nn.Linear) and type(module) in (nn.Linear, OutputLayer):
                shared[id(module)] = RoundedLinear(module)
    fast = copy.deepcopy(network, shared).eval().to(device)
    return fast.bfloat16() if bf16 and not pack else fast
