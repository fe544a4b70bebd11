"""Several models that parse as one."""

from collections.abc import Sequence

import torch

from chap.decode import Stepper, ensemble
from chap.errors import ModelError
from chap.parser.engine import Engine
from chap.parser.parser import Parser


class Ensemble(Engine):
    """Searches with the mean log-probabilities of some parsers, and by default with the first one's decoder.

    They must share a task, a form and a vocabulary. Their seeds, masks, adapters and sizes may differ.
    """

    def __init__(self, parsers: Sequence[Parser]) -> None:
        if not parsers:
            raise ModelError("an ensemble needs at least one model")
        self.parsers, first = tuple(parsers), parsers[0]
        for number, parser in enumerate(parsers, 1):
            for name, ours in _shared(parser).items():
                if ours != _shared(first)[name]:
                    raise ModelError(f"models 1 and {number} cannot form an ensemble: their {name} differ")
        super().__init__(first.spec, first.vocabulary, first.max_source)
        self.max_source = min(parser.max_source for parser in parsers)
        self.max_target = min(parser.max_target for parser in parsers)

    @property
    def device(self) -> torch.device:
        return self.parsers[0].device

    def stepper(self, sources: Sequence[Sequence[int]], capacity: int = 0) -> Stepper:
        return ensemble([parser.stepper(sources, capacity) for parser in self.parsers])


def _shared(parser: Parser) -> dict[str, object]:
    spec, vocabulary = parser.spec, parser.vocabulary
    return {
        "tasks": spec.task,
        "forms": spec.form.syntax,
        "tokenizers": (vocabulary.subwords.pieces, vocabulary.start),
        "training corpora's roles and senses": vocabulary.added,
    }
