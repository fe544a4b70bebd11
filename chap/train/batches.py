"""Batches of similar length, in an order that depends on the seed alone, so every process knows them all."""

from collections.abc import Iterator, Sequence
from itertools import chain, count, islice
from random import Random

from chap.parser.examples import Example
from chap.train.settings import Training


def epoch(
    examples: Sequence[Example], weights: Sequence[float], settings: Training, number: int
) -> list[list[Example]]:
    """The examples of each step, for all devices together. One of weight 2.5 comes two or three times."""
    rng, parts = Random(f"{settings.seed} {number}"), settings.processes * settings.accumulate
    drawn = [
        example
        for example, weight in zip(examples, weights, strict=True)
        for _ in range(int(weight + rng.random()))
    ]
    batches: list[list[Example]] = [[]]
    for example in sorted(drawn or examples[:1], key=lambda example: (len(example.tokens), rng.random())):
        each = len(batches[-1]) // parts + 1  # in the largest part, if this one joins
        too_wide = settings.batch_tokens and each > 1 and each * len(example.tokens) > settings.batch_tokens
        if each > settings.batch_sentences or too_wide:
            batches.append([])
        batches[-1].append(example)
    rng.shuffle(batches)
    return batches


def stream(
    examples: Sequence[Example], weights: Sequence[float], settings: Training, start: int
) -> Iterator[list[Example]]:
    """One epoch after another, from step `start` on."""
    return islice(chain.from_iterable(epoch(examples, weights, settings, n) for n in count()), start, None)
