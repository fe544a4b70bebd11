"""Batches of similar length, in an order that depends on the seed alone."""

from collections.abc import Iterator, Sequence
from itertools import count
from random import Random

from chap.parser.examples import Example
from chap.train.recipe import Training


def epoch(examples: Sequence[Example], settings: Training, number: int) -> list[list[Example]]:
    """Every example once. All epochs have the same number of batches."""
    rng = Random(f"{settings.seed} {number}")
    batches: list[list[Example]] = [[]]
    for example in sorted(examples, key=lambda example: (len(example.tokens), rng.random())):
        size = len(batches[-1]) + 1
        too_wide = settings.batch_tokens and size * len(example.tokens) > settings.batch_tokens
        if batches[-1] and (size > settings.batch_sentences or too_wide):
            batches.append([])
        batches[-1].append(example)
    rng.shuffle(batches)
    return batches


def stream(examples: Sequence[Example], settings: Training, start: int) -> Iterator[list[Example]]:
    """The batches of one epoch after another, from step `start` on."""
    first, skipped = divmod(start, len(epoch(examples, settings, 0)))
    for number in count(first):
        yield from epoch(examples, settings, number)[skipped:]
        skipped = 0
