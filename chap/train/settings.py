"""How to train."""

from typing import Annotated, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from chap.decode import Decoder
from chap.models.rounded import native_bf16
from chap.spec import Spec

_PAPER_STEPS = 50_000
Share = Annotated[float, Field(ge=0, lt=1)]


class Training(Spec):
    """The `train` table of a recipe. The defaults are the paper's, for a base model."""

    start_from: str | None = None
    """The folder of a trained CHAP model to start from, in place of the backbone."""
    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    """The run's length. It overrides `epochs`; with neither, it is 50,000."""
    batch_sentences: PositiveInt = 16
    batch_tokens: PositiveInt | None = None
    """A further limit on one device's batch: its target tokens, with padding."""
    accumulate: PositiveInt = 1
    """How many such batches each device adds up for one step."""

    rate: PositiveFloat = 5e-5
    """The peak learning rate."""
    warmup: Share = 0.1
    """The share of the steps over which the rate rises. One cosine decay follows."""
    weight_decay: NonNegativeFloat = 0.004
    clip: PositiveFloat = 1
    """The largest norm of the gradient."""
    pointer_weight: NonNegativeFloat = 0.075
    label_smoothing: Share = 0
    softmax_samples: PositiveInt | None = None
    """Train against the ids in the data and this many others, drawn each step. By default, against all."""
    average: Share = 0
    """The decay of a moving average of the weights, which is then what is validated and kept."""

    validations: PositiveInt = 20
    """How many times the development set is scored, evenly spaced."""
    validation_decoder: Decoder = Decoder.named("greedy")
    patience: PositiveInt | None = None
    """Stop after this many validations in a row that are no better than the best."""
    checkpoint_minutes: NonNegativeFloat = 5
    """The longest time between checkpoints. Each validation saves one too."""
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0

    device: str = "auto"
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """`bf16` is mixed precision: the weights stay in fp32."""
    devices: PositiveInt = 1
    """On each node."""
    nodes: PositiveInt = 1
    strategy: Literal["ddp", "fsdp"] = "ddp"
    activation_checkpointing: bool = False
    """Recompute each layer in the backward pass, to save memory."""
    compile: bool = False
    """Run each layer through `torch.compile`."""
    cuda_graphs: bool = False
    """On one GPU, record each shape of batch once and replay it."""

    @model_validator(mode="after")
    def _graphs_run_alone(self) -> Self:
        if self.cuda_graphs and (
            self.processes > 1 or self.strategy == "fsdp" or self.activation_checkpointing
        ):
            raise ValueError("cuda_graphs needs one process, without FSDP or activation checkpointing")
        return self

    def uses_bf16(self, device: torch.device) -> bool:
        """`auto` means bf16 only where the hardware has it."""
        return native_bf16(device) if self.precision == "auto" else self.precision == "bf16"

    @property
    def processes(self) -> int:
        return self.devices * self.nodes

    def total_steps(self, batches: int) -> int:
        """The run's length, if an epoch has so many batches."""
        return self.steps or (self.epochs * batches if self.epochs else _PAPER_STEPS)
