"""A training run, from a recipe to a folder that loads as a model."""

import math
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from hashlib import sha256
from pathlib import Path
from statistics import fmean
from time import monotonic
from typing import Any, NamedTuple

import penman
import torch

from chap.decode import Decoder
from chap.errors import Interrupted, TrainingError
from chap.evaluate import Score
from chap.files import PathLike, printable
from chap.parser import Parser
from chap.parser.cluster import gather
from chap.parser.weights import adopt, fingerprint
from chap.progress import console, progress_bar
from chap.tasks import sentence_of
from chap.train.cluster import launch
from chap.train.folder import RunFolder
from chap.train.loop import Trainer
from chap.train.prepare import prepare
from chap.train.recipe import Recipe

_LOOK_EVERY = 10  # steps; a look waits for the GPU and for the other processes


class Outcome(NamedTuple):
    """The best model of a run, with its scores under its own decoder."""

    parser: Parser
    dev: Score
    test: Score | None


def train(recipe: Recipe, out: PathLike, *, quiet: bool = False) -> Outcome:
    """Train, and keep the model with the best development Smatch in `out`. An unfinished run resumes."""
    run = _Run(recipe, RunFolder(Path(out), recipe), quiet)
    with run.folder.claimed() if run.fabric.is_global_zero else nullcontext():
        run.resume()
        run.fit()
        return run.finish()


class _Run:
    """Every process does all of this in step. Only the first one writes and speaks."""

    def __init__(self, recipe: Recipe, folder: RunFolder, quiet: bool) -> None:
        self.folder, self.settings, data = folder, recipe.train, recipe.data
        splits = {"dev": data.dev, "test": data.test}
        notes: list[str] = []
        skip = notes.append if data.skip_malformed else None
        self.gold = {name: corpus.read(recipe.model.task, skip) for name, corpus in splits.items() if corpus}
        self.fabric = launch(self.settings)
        self.quiet = quiet or not self.fabric.is_global_zero
        for note in notes:
            self.say(note)
        self.parser, examples, weights = prepare(recipe, self.say)
        dev = [(sentence_of(graph), graph.triples) for graph in self.gold["dev"]]
        inputs = [[each[:3] for each in examples], dev, fingerprint(self.parser.network)]
        self.inputs = sha256(repr(inputs).encode()).hexdigest()  # what a checkpoint relies on, and lacks
        self.trainer = Trainer(self.parser.network, examples, self.settings, weights, self.fabric)
        self.curves: list[dict[str, float]] = []
        where = f"{self.fabric.world_size} x {self.fabric.device.type}"
        self.say(f"training on {len(examples)} graphs for {self.trainer.steps} steps, on {where}")

    def say(self, message: str) -> None:
        if not self.quiet:
            console.print(printable(message))

    @property
    def scores(self) -> list[float]:
        return [row["dev"] for row in self.curves if "dev" in row]

    @property
    def out_of_patience(self) -> bool:
        scores, patience = self.scores, self.settings.patience or math.inf
        return bool(scores) and len(scores) - 1 - scores.index(max(scores)) >= patience

    def resume(self) -> None:
        if checkpoint := self.folder.checkpoint():
            if checkpoint["inputs"] != self.inputs:
                raise TrainingError(
                    f"the backbone or the data has changed since the run in {self.folder.path} began"
                )
            self.trainer.restore(checkpoint["trainer"])
            self.curves = checkpoint["curves"]
            self.say(f"resuming from step {self.trainer.step}")

    def fit(self) -> None:
        trainer, settings = self.trainer, self.settings
        checks = {
            math.ceil(trainer.steps * (i + 1) / settings.validations) for i in range(settings.validations)
        }
        alone_on_cpu = self.fabric.world_size == 1 and self.fabric.device.type == "cpu"
        losses, saved = [], monotonic()
        with _signals() as received, progress_bar(self.quiet) as bar:
            row = bar.add_task("training", total=trainer.steps, completed=trainer.step)
            if trainer.step in checks and "dev" not in self.curves[-1]:  # a signal came before it
                self.validate()
                self.save()
            for loss in () if self.out_of_patience else trainer.run():
                losses.append(loss)
                bar.advance(row)
                if (
                    trainer.step % _LOOK_EVERY
                    and trainer.step not in checks
                    and not (received and alone_on_cpu)
                ):
                    continue
                self.record(fmean(gather(self.fabric, torch.stack(losses).mean().item())))
                bar.update(row, description=f"loss {self.curves[-1]['loss']:.3f}")
                losses.clear()
                if trainer.step in checks and not self.agreed(max(received, default=0)):
                    self.validate()
                stop = self.agreed(max(received, default=0))
                if (
                    stop
                    or trainer.step in checks
                    or self.agreed(monotonic() - saved >= 60 * settings.checkpoint_minutes)
                ):
                    self.save()
                    saved = monotonic()
                if stop:
                    raise Interrupted(f"saved at step {trainer.step}; the same command resumes", stop)
                if self.out_of_patience:
                    self.say(f"stopping early: no better in {settings.patience} validations")
                    break

    def agreed(self, value: int) -> int:
        """The highest value among the processes, so that all take the same turn."""
        return max(gather(self.fabric, value))

    def record(self, loss: float) -> None:
        trainer = self.trainer
        if not math.isfinite(loss) or not trainer.gradient_norms.isfinite():
            raise TrainingError(
                f"by step {trainer.step}, at rate {trainer.rate:.2g}, the "
                f"{'gradient' if math.isfinite(loss) else 'loss'} is not finite. What was saved before is "
                "unharmed. Try a lower train.rate or train.precision=fp32, in another folder."
            )
        self.curves.append({"step": trainer.step, "rate": trainer.rate, "loss": loss})

    def validate(self) -> None:
        spec, vocabulary, latest = self.parser.spec, self.parser.vocabulary, self.curves[-1]
        parser = Parser(spec, vocabulary, adopt(spec, self.parser.network.shape, self.trainer.weights()))
        frozen = parser.frozen(self.fabric.device, self.settings.precision)
        latest["dev"] = self.evaluate(frozen, self.gold["dev"], self.settings.validation_decoder)[1].f1 or 0
        best = latest["dev"] == max(self.scores)
        if best and self.fabric.is_global_zero:
            parser.save(self.folder.path)
        score = f"dev Smatch {100 * latest['dev']:.1f}{', kept' if best else ''}"
        self.say(f"step {latest['step']}: loss {latest['loss']:.3f}, {score}")

    def evaluate(
        self, parser: Parser, gold: Sequence[penman.Graph], decoder: Decoder | None = None
    ) -> tuple[str, Score]:
        """The predictions as a file, and their score. Each process parses and scores its own part."""
        world = self.fabric.world_size
        own = gold[self.fabric.global_rank :: world]
        results = parser.parse([sentence_of(graph) or "" for graph in own], decoder=decoder)
        counts = parser.spec.task.score([result.graph for result in results], own).smatch if own else None
        entries, parts = zip(
            *gather(self.fabric, ([result.entry() for result in results], counts)), strict=True
        )
        text = "".join(f"{entries[i % world][i // world]}\n\n" for i in range(len(gold)))
        return text, parts[0].total(part for part in parts if part is not None)

    def save(self) -> None:
        checkpoint = {"trainer": self.trainer.state(), "curves": self.curves, "inputs": self.inputs}
        if self.fabric.is_global_zero:
            self.folder.save(checkpoint, self.curves)
        self.fabric.barrier()

    def finish(self) -> Outcome:
        """Score the best model, and mark the run as finished."""
        best = max((row for row in reversed(self.curves) if "dev" in row), key=lambda row: row["dev"])
        results: dict[str, Any] = {"steps": self.trainer.step, "kept_step": best["step"]}
        del self.trainer, self.parser  # their memory is better spent on the model that was kept
        parser = Parser.load(self.folder.path, self.fabric.device, self.settings.precision)
        predictions, scores = {}, {}
        for name, gold in self.gold.items():
            predictions[name], scores[name] = self.evaluate(parser, gold)
            results[name] = {"smatch": scores[name].as_dict()}
            self.say(f"{name} Smatch {100 * (scores[name].f1 or 0):.1f} on {len(gold)} sentences")
        if self.fabric.is_global_zero:
            self.folder.finish(results, predictions)
        self.fabric.barrier()
        self.say(f"the model is in {self.folder.path}")
        return Outcome(parser, scores["dev"], scores.get("test"))


@contextmanager
def _signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM, so that the run can save first. A second Ctrl-C acts at once."""
    received: list[int] = []

    def collect(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, collect) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
