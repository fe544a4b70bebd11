"""Two searches side by side on a CPU, each with half of torch's threads.

A third of a step is Python and small operations, which use one core. The other lane's products fill the rest.
"""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from queue import SimpleQueue
from threading import Event, Lock
from typing import TypeVar

import torch

LANES = 2
T = TypeVar("T")

_starting = Lock()


@cache
def _lanes(threads: int) -> list[ThreadPoolExecutor]:
    """They last, because oneDNN keeps what it has compiled for each thread."""
    lanes = [ThreadPoolExecutor(1, "chap") for _ in range(LANES)]
    for lane in lanes:
        lane.submit(torch.get_num_threads).result()  # or torch would later give the thread its default
        lane.submit(torch.set_num_threads, threads // LANES).result()
    torch.set_num_threads(threads)  # that call also sets the default for new threads
    return lanes


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lanes.cache_clear)


def side_by_side(works: Sequence[Callable[[Event], Iterator[T]]]) -> Generator[T, None, None]:
    """What some generators yield, as it comes. Each gets an event that tells it to give up."""
    stop, found = Event(), SimpleQueue[list[T]]()
    if len(works) == 1:
        yield from works[0](stop)
        return

    def run(work: Callable[[Event], Iterator[T]]) -> None:
        try:
            for item in work(stop):
                found.put([item])
        except BaseException:
            stop.set()
            raise
        finally:
            found.put([])

    with _starting:
        lanes = _lanes(torch.get_num_threads())
    running = [lane.submit(run, work) for lane, work in zip(lanes, works, strict=True)]
    try:
        for _ in running:
            while items := found.get():
                yield from items
    finally:
        stop.set()
        wait([each for each in running if not each.cancel()])
    for each in running:
        each.result()
