"""From a recipe's corpora to the parser and the examples that training starts with."""

from collections.abc import Callable, Sequence
from pathlib import Path

import penman
import torch

from chap.errors import DataError, SpecError
from chap.parser import Parser, ParserSpec, storage
from chap.parser.examples import Example
from chap.tasks import sentence_of
from chap.train.corpora import Weighted
from chap.train.recipe import Recipe

_FIXED_BY_WEIGHTS = ("task", "backbone", "mask", "form", "adapter", "pointer", "lora")


def prepare(recipe: Recipe, say: Callable[[str], None]) -> tuple[Parser, list[Example], list[float]]:
    """The parser, its examples, and how many times each comes in an epoch."""
    skip = say if recipe.data.skip_malformed else None
    corpora = [(corpus, corpus.read(recipe.model.task, skip)) for corpus in recipe.data.train]
    graphs = [graph for _, own in corpora for graph in own]
    torch.manual_seed(recipe.train.seed)
    if recipe.train.start_from is None:
        parser = Parser.build(recipe.model, graphs)
    else:
        trained = Parser(*storage.load(Path(recipe.train.start_from)))
        _require_same_network(recipe.model, trained.spec)
        parser = trained.extended(graphs, recipe.model)
    examples, weights = [], []
    for corpus, own in corpora:
        examples += (fitting := _examples(parser, corpus, own, say))
        weights += [corpus.weight] * len(fitting)
    return parser, examples, weights


def _require_same_network(wanted: ParserSpec, trained: ParserSpec) -> None:
    ours, theirs = (spec.model_dump() for spec in (wanted, trained))
    ours["backbone"]["dropout"] = theirs["backbone"]["dropout"]
    if wanted.task == type(trained.task)():  # the model's own may hold what it has learnt
        ours["task"] = theirs["task"]
    for field in _FIXED_BY_WEIGHTS:
        if ours[field] != theirs[field]:
            raise SpecError(
                f"model.{field} is {ours[field]}, but the model to start from has {theirs[field]}"
            )


def _examples(
    parser: Parser, corpus: Weighted, graphs: Sequence[penman.Graph], say: Callable[[str], None]
) -> list[Example]:
    examples, causes = [], []
    for number, graph in enumerate(graphs, 1):
        try:
            examples.append(parser.example(sentence_of(graph) or "", graph))
        except DataError as error:
            causes.append(f"graph {number}: {error}")
    if not examples:
        raise DataError(f"no graph of {corpus.path} fits the model; {causes[0]}")
    if causes:
        say(f"left out {len(causes)} of the {len(graphs)} graphs in {corpus.path}, such as {causes[0]}")
    return examples
