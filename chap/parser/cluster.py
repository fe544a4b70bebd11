"""Devices and processes, through Fabric."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from typing import Any, TypeVar

import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins.environments import LightningEnvironment

from chap.errors import ChapError, SpecError
from chap.parser.runtime import choose_device

T = TypeVar("T")
R = TypeVar("R")


def launch(device: torch.device, devices: int, nodes: int, prefix: str, **options: Any) -> Fabric:
    """Join the processes of torchrun or SLURM, or else start them. Messages put `prefix` before a setting."""
    settings, processes = f"{prefix}devices times {prefix}nodes", devices * nodes

    def require(running: int) -> None:
        if running != processes:
            raise SpecError(f"the launcher runs {running} processes, but {settings} is {processes}")

    require(int(os.environ.get("WORLD_SIZE", processes)))
    first = device.index or 0
    if device.type == "cuda":
        choose_device(f"cuda:{first + devices - 1}")
    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    try:
        fabric = Fabric(
            accelerator=device.type,
            devices=list(range(first, first + devices)) if device.type == "cuda" else devices,
            num_nodes=nodes,
            plugins=LightningEnvironment() if processes == 1 else None,  # so no cluster is looked for
            **options,
        )
        fabric.launch()
    except ValueError as error:  # the launcher and the settings disagree
        raise SpecError(f"{error} (check {settings})") from None
    require(fabric.world_size)
    return fabric


def gather(fabric: Fabric, value: T) -> list[T]:
    """Each process's value, in every process."""
    values = [value] * fabric.world_size
    if fabric.world_size > 1:
        torch.distributed.all_gather_object(values, value)
    return values


class Team:
    """`map` over processes. The first one has the items and gets the results, while the others `serve`."""

    def __init__(self, fabric: Fabric) -> None:
        self.fabric = fabric

    @contextmanager
    def leading(self) -> Iterator[None]:
        """Let the others go at the end, be it success or a user's mistake."""
        try:
            yield
        except (ChapError, OSError):
            with suppress(RuntimeError):  # they have gone already
                self.fabric.broadcast([])
            raise
        self.fabric.broadcast([])

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        remaining = iter(items)
        while batch := list(islice(remaining, self.fabric.world_size)):
            for result in self._round(work, self.fabric.broadcast(batch)):
                if isinstance(result, ChapError):
                    raise result
                yield result

    def serve(self, work: Callable[[T], R]) -> None:
        while batch := self.fabric.broadcast(list[T]()):
            self._round(work, batch)

    def _round(self, work: Callable[[T], R], batch: list[T]) -> list[R | ChapError]:
        own: list[R | ChapError]
        try:
            own = [work(item) for item in batch[self.fabric.global_rank :: self.fabric.world_size]]
        except ChapError as error:
            own = [error]
        return [result for part in gather(self.fabric, own) for result in part]
