"""`Parser`: the components of a spec, put to work."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Self

import penman
import torch

from chap.decode import Stepper
from chap.errors import DataError
from chap.files import PathLike
from chap.linearize import Subwords, Target, Vocabulary
from chap.models import Network
from chap.parser import storage
from chap.parser.engine import Engine, checked, require_positive
from chap.parser.examples import Example, collate
from chap.parser.runtime import Precision, choose_device, for_inference
from chap.parser.spec import ParserSpec
from chap.parser.stepper import NetworkStepper
from chap.parser.weights import inherit
from chap.tasks import sentence_of


class Parser(Engine):
    """Parses sentences into graphs. Get one from `load`, or an untrained one from `build`."""

    _saved: storage.Saved

    def __init__(self, spec: ParserSpec, vocabulary: Vocabulary, network: Network) -> None:
        super().__init__(spec, vocabulary, network.shape.positions)
        self.network = network
        self._frozen: Network | None = None

    @classmethod
    def build(cls, spec: ParserSpec, graphs: Sequence[penman.Graph]) -> Self:
        """An untrained parser, whose vocabulary has the roles and senses of some training graphs."""
        spec = spec.model_copy(update={"task": spec.task.fitted(graphs)})
        targets = _targets(spec, graphs)
        texts = [sentence_of(graph) or "" for graph in graphs] + [" ".join(each.symbols) for each in targets]
        backbone = spec.backbone.load(texts)
        subwords = Subwords(backbone.tokenizer)
        vocabulary = Vocabulary.build(subwords, backbone.start, spec.task, spec.form.syntax, targets)
        return cls(
            spec, vocabulary, inherit(spec, backbone.shape, vocabulary, backbone.weights, subwords.pretrained)
        )

    def extended(self, graphs: Sequence[penman.Graph], spec: ParserSpec | None = None) -> Self:
        """A copy whose vocabulary also has the roles and senses of more graphs, to train on them."""
        spec, old, shape = spec or self.spec, self.vocabulary, self.network.shape
        spec = spec.model_copy(update={"task": self.spec.task.fitted(graphs)})
        new = Vocabulary.build(old.subwords, old.start, spec.task, spec.form.syntax, _targets(spec, graphs))
        vocabulary = Vocabulary(old.subwords, [*dict.fromkeys(old.added + new.added)], old.start, spec.task)
        if spec.backbone.dropout is not None:
            shape = shape.model_copy(update={"dropout": spec.backbone.dropout})
        return type(self)(
            spec, vocabulary, inherit(spec, shape, vocabulary, self.network.state_dict(), len(old))
        )

    @classmethod
    def load(
        cls, folder: PathLike, device: str | torch.device = "auto", precision: Precision = "auto"
    ) -> Self:
        """A saved parser, frozen for parsing."""
        saved = storage.Saved(Path(folder))
        parser = cls(saved.manifest.spec, saved.vocabulary, saved.network()).frozen(device, precision)
        if parser._runtime().rounded:  # then the fp32 weights would be a third of its memory, for nothing
            del parser.network
            saved.remap()
            parser._saved = saved
        return parser

    @cached_property
    def network(self) -> Network:
        """The weights in full precision, which `save` writes. After `load`, they are built on first use."""
        return self._saved.network()

    def save(self, folder: PathLike) -> None:
        """Write the parser to a folder, with its weights in full precision."""
        storage.save(Path(folder), self.spec, self.vocabulary, self.network)

    def frozen(self, device: str | torch.device = "auto", precision: Precision = "auto") -> Self:
        """A parser that runs a fast copy of today's weights. After changing `network`, freeze it again."""
        parser = type(self)(self.spec, self.vocabulary, self.network)
        parser._frozen = for_inference(self.network, choose_device(device), precision)
        return parser

    @property
    def device(self) -> torch.device:
        return (self._frozen or self.network).device

    def stepper(self, sources: Sequence[Sequence[int]], capacity: int = 0) -> Stepper:
        return NetworkStepper(self._runtime(), self.spec.mask, sources, capacity)

    def log_probability(
        self, sentences: Iterable[str], graphs: Iterable[penman.Graph], *, batch_size: int = 16
    ) -> list[float]:
        """The log-probability of each graph, as it is laid out, given its sentence.

        It equals `Result.score`, unless search split a label into other sub-words than the tokenizer does.
        """
        texts, graphs = list(checked(sentences)), list(graphs)
        require_positive(batch_size=batch_size)
        if len(texts) != len(graphs):
            raise DataError(f"{len(texts)} sentences against {len(graphs)} graphs")
        if not all(isinstance(graph, penman.Graph) for graph in graphs):
            raise DataError("every sentence needs a penman.Graph; a blank or overlong input has none")
        examples, scores = [*map(self.example, texts, map(self.spec.task.prepare, graphs))], []
        runtime = self._runtime()
        with torch.inference_mode():
            for start in range(0, len(examples), batch_size):
                scores += runtime.log_likelihood(collate(examples[start : start + batch_size])).tolist()
        return scores

    def example(self, sentence: str, graph: penman.Graph) -> Example:
        """A sentence and a prepared graph, as the network learns them. Past a limit, a `DataError`."""
        source = self.source(sentence)
        if source is None:
            raise DataError(f"the sentence has more than {self.max_source} sub-words")
        moves = self.vocabulary.encode(self.spec.form.encode(graph, self.spec.task))
        if len(moves) > self.max_target:
            raise DataError(f"the graph has more than {self.max_target} tokens")
        return Example.of(source, moves, self.grammar, self.spec.mask)

    def _runtime(self) -> Network:
        return self._frozen or for_inference(self.network, self.network.device, "fp32")


def _targets(spec: ParserSpec, graphs: Iterable[penman.Graph]) -> list[Target]:
    return [spec.form.encode(spec.task.prepare(graph), spec.task) for graph in graphs]
