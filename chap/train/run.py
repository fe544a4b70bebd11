"""A training run, from a recipe to a folder that loads as a model."""

import json
import math
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import penman
import torch

from chap.decode import Decoder
from chap.errors import DataError, TrainingError
from chap.evaluate import Counts
from chap.files import PathLike, write_text
from chap.parser import Parser, Result, storage
from chap.parser.examples import Example
from chap.parser.runtime import choose_device
from chap.progress import console, progress_bar
from chap.tasks import sentence_of
from chap.train.loop import Trainer
from chap.train.recipe import Recipe

RECIPE, CHECKPOINT, RESULTS = "recipe.json", "checkpoint.pt", "results.json"
PREDICTIONS = {"dev": "dev.predicted.txt", "test": "test.predicted.txt"}
_SECONDS_BETWEEN_LOSSES = 2  # reading a loss waits for the GPU


class Outcome(NamedTuple):
    """The best model of a run, with its scores under its own decoder."""

    parser: Parser
    dev: Counts
    test: Counts | None


def train(recipe: Recipe, out: PathLike, *, quiet: bool = False) -> Outcome:
    """Train, and keep the model with the best development Smatch in `out`. An unfinished run resumes."""
    folder, settings, task = Path(out), recipe.train, recipe.model.task
    say: Callable[[str], None] = (lambda message: None) if quiet else console.print
    _require_own(folder, recipe)
    device = choose_device(settings.device)
    splits = {name: corpus.read(task) for name, corpus in recipe.data if corpus}
    torch.manual_seed(settings.seed)
    parser = Parser.build(recipe.model, splits["train"])
    examples = _examples(parser, splits.pop("train"), say)
    write_text(folder / RECIPE, recipe.model_dump_json(indent=1))

    trainer = Trainer(parser.network, examples, settings)
    history: list[dict[str, float]] = []
    if (folder / CHECKPOINT).exists():
        history = trainer.resume(folder / CHECKPOINT)
        say(f"resuming from step {trainer.step}")
    say(f"training on {len(examples)} graphs for {trainer.steps} steps, on {device}")
    checks = {math.ceil(trainer.steps * (i + 1) / settings.validations) for i in range(settings.validations)}
    with progress_bar(quiet) as bar:
        row = bar.add_task("training", total=trainer.steps, completed=trainer.step)
        losses, shown = [], time.monotonic()
        for value in trainer.run():
            losses.append(value)
            bar.advance(row)
            if time.monotonic() - shown > _SECONDS_BETWEEN_LOSSES:
                bar.update(row, description=f"loss {_finite(value, trainer.step):.3f}")
                shown = time.monotonic()
            if trainer.step in checks:
                mean, losses = _finite(torch.stack(losses).mean(), trainer.step), []
                frozen = parser.frozen(device, settings.precision)
                f1 = _evaluate(frozen, splits["dev"], settings.validation_decoder)[1].f1 or 0
                best = all(f1 >= earlier["dev"] for earlier in history)
                if best:
                    parser.save(folder)
                history.append({"step": trainer.step, "loss": mean, "dev": f1})
                trainer.save(folder / CHECKPOINT, history)
                say(f"step {trainer.step}: loss {mean:.3f}, dev Smatch {100 * f1:.1f}{', kept' * best}")
    return _finish(Parser.load(folder, device, settings.precision), splits, history, folder, say)


def _require_own(folder: Path, recipe: Recipe) -> None:
    """Refuse a folder that holds anything but an unfinished run of this recipe."""
    if folder.exists() and not folder.is_dir():
        raise TrainingError(f"{folder} is a file; the output must be a folder")
    if not (folder / RECIPE).exists():
        ours = (
            storage.MANIFEST,
            storage.WEIGHTS,
            storage.TOKENIZER,
            CHECKPOINT,
            RESULTS,
            *PREDICTIONS.values(),
        )
        if found := [name for name in ours if (folder / name).exists()]:
            raise TrainingError(
                f"{folder} already holds {found[0]}, which would be lost; choose another folder"
            )
    elif (folder / RESULTS).exists():
        raise TrainingError(f"{folder} holds a finished run; choose another folder, or delete this one")
    elif (folder / RECIPE).read_bytes() != recipe.model_dump_json(indent=1).encode():
        raise TrainingError(
            f"{folder} holds a run of another recipe (see its {RECIPE}); choose another folder"
        )


def _examples(parser: Parser, graphs: Sequence[penman.Graph], say: Callable[[str], None]) -> list[Example]:
    examples, causes = [], []
    for number, graph in enumerate(graphs, 1):
        try:
            examples.append(parser.example(sentence_of(graph) or "", graph))
        except DataError as error:
            causes.append(f"graph {number}: {error}")
    if not examples:
        raise DataError(f"no training graph fits the model; {causes[0]}")
    if causes:
        say(f"left out {len(causes)} of {len(graphs)} training graphs, such as {causes[0]}")
    return examples


def _finite(loss: torch.Tensor, step: int) -> float:
    if not math.isfinite(value := loss.item()):
        raise TrainingError(
            f"the loss is {value} by step {step}; lower train.rate. What was saved is unharmed."
        )
    return value


def _evaluate(
    parser: Parser, gold: Sequence[penman.Graph], decoder: Decoder | None = None
) -> tuple[list[Result], Counts]:
    results = parser.parse([sentence_of(graph) or "" for graph in gold], decoder=decoder)
    return results, parser.spec.task.score([result.graph for result in results], gold).smatch


def _finish(
    parser: Parser,
    splits: dict[str, list[penman.Graph]],
    history: list[dict[str, float]],
    folder: Path,
    say: Callable[[str], None],
) -> Outcome:
    """Score the best model, and mark the run as finished."""
    scores: dict[str, Counts] = {}
    record: dict[str, Any] = {"history": history}
    for name, gold in splits.items():
        results, scores[name] = _evaluate(parser, gold)
        record[name] = {"smatch": scores[name].as_dict()}
        write_text(folder / PREDICTIONS[name], "".join(f"{result.entry()}\n\n" for result in results))
        say(f"{name} Smatch {100 * (scores[name].f1 or 0):.1f} on {len(gold)} sentences")
    write_text(folder / RESULTS, json.dumps(record, indent=1))
    (folder / CHECKPOINT).unlink()
    return Outcome(parser, scores["dev"], scores.get("test"))
