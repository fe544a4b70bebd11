"""The network: an encoder-decoder with adapters and pointers, which knows nothing of graphs.

Shapes are written with these letters:

    B  sequences     S  source positions    T  target positions so far    Q  new target positions
    D  model width   H  heads               E  head width                 V  vocabulary

A boolean mask is true where a position is visible.
"""

from chap.models.adapters import Adapter
from chap.models.attention import Attention, View
from chap.models.backbones import Backbone, Pretrained
from chap.models.cache import NO_PARENT, Cache
from chap.models.lora import Lora
from chap.models.network import Batch, Memory, Network, Output
from chap.models.pointers import Pointer
from chap.models.scratch import Random
from chap.models.shape import Shape

__all__ = [
    "NO_PARENT",
    "Adapter",
    "Attention",
    "Backbone",
    "Batch",
    "Cache",
    "Lora",
    "Memory",
    "Network",
    "Output",
    "Pointer",
    "Pretrained",
    "Random",
    "Shape",
    "View",
]
