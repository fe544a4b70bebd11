"""From any number of inputs to one file, a window at a time."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from chap.decode import Decoder
from chap.errors import SpecError
from chap.files import printable, replacing
from chap.parser import storage
from chap.parser.engine import WINDOW, Engine
from chap.parser.ensemble import Ensemble
from chap.parser.parser import Parser
from chap.progress import console, progress_bar
from chap.resumable import resumable
from chap.spec import unknown
from chap.tasks.inputs import Input


class Done(NamedTuple):
    """A window of inputs, with their entries as one text."""

    inputs: list[Input]
    text: str
    statuses: list[str]


Mapper = Callable[[Callable[[list[Input]], Done], Iterable[list[Input]]], Iterator[Done]]


class Bulk:
    """A saved model or an ensemble of them, with the settings of a run."""

    def __init__(
        self,
        models: Sequence[Path],
        device: str,
        precision: Any,
        decoder: str | None,
        batch_size: int | None,
        notation: str | None,
    ) -> None:
        self.decoder = Decoder.named(decoder) if decoder else None
        self.models, self.device, self.precision = models, device, precision
        own, *_ = [storage.read_spec(model).task.notation for model in models]
        if notation not in (None, own, "penman", "jsonl"):
            raise SpecError(unknown("format", notation, {own, "penman", "jsonl"}))
        self.batch_size, self.notation = batch_size, notation or own
        self._progress: Callable[[int], object] = lambda done: None

    @cached_property
    def engine(self) -> Engine:
        parsers = [Parser.load(model, self.device, self.precision) for model in self.models]
        return parsers[0] if len(parsers) == 1 else Ensemble(parsers)

    def work(self, inputs: list[Input]) -> Done:
        """Parse one window."""
        results = self.engine.parse(
            [each.text for each in inputs],
            decoder=self.decoder,
            batch_size=self.batch_size,
            progress=self._progress,
        )
        text = "".join(
            f"{result.json(each.fields)}\n"
            if self.notation == "jsonl"
            else f"{result.entry(each.fields, penman=self.notation == 'penman')}\n\n"
            for each, result in zip(inputs, results, strict=True)
        )
        return Done(inputs, text, [result.status for result in results])

    def run(
        self,
        inputs: Iterator[Input],
        output: str,
        total: int | None,
        window: int | None,
        mapper: Mapper = map,
    ) -> Counter[str]:
        """Write every input's entry to a file, or to standard output for `-`, and count the statuses."""
        settings = repr((self.decoder, self.precision, self.notation, [*map(storage.identity, self.models)]))
        windows = iter(lambda: list(islice(inputs, window or WINDOW)), [])
        with ExitStack() as stack:
            file, partial, statuses = sys.stdout, None, Counter[str]()
            if output != "-" and (Path(output).is_file() or not Path(output).exists()):
                partial = stack.enter_context(resumable(Path(output), settings))
                partial.skip(inputs)
                if statuses := partial.statuses.copy():
                    console.print(f"resuming after {statuses.total()} inputs")
            elif output != "-":  # a pipe or a device
                file = stack.enter_context(stack.enter_context(replacing(output)).open("w", encoding="utf-8"))
            _ = self.engine  # a model's faults come before any wait for input
            bar = stack.enter_context(progress_bar(quiet=window == 1))
            row = bar.add_task("parsing", total=total, completed=statuses.total())
            self._progress = lambda done: bar.advance(row, done)
            for done in mapper(self.work, windows):
                statuses.update(done.statuses)
                bar.update(row, completed=statuses.total())
                if partial:
                    partial.add(*done)
                elif file.isatty():
                    bar.stop()  # it would draw over the graphs
                    print(printable(done.text), end="", file=file, flush=True)
                else:
                    print(done.text, end="", file=file, flush=True)
        return statuses
