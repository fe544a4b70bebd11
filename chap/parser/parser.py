"""`Parser`: the components of a spec, put to work."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import penman
import torch

from chap.decode import Decoder, Hypothesis, search
from chap.errors import DataError
from chap.files import PathLike
from chap.linearize import Grammar, Subwords, Target, Vocabulary
from chap.models import Network
from chap.parser import storage
from chap.parser.examples import Example, collate
from chap.parser.result import Result, Status
from chap.parser.runtime import Precision, choose_device, for_inference
from chap.parser.spec import ParserSpec
from chap.parser.stepper import NetworkStepper
from chap.parser.weights import inherit
from chap.tasks import same_graph, sentence_of

_BUDGET_BASE, _BUDGET_PER_SUBWORD = 128, 12
_BATCH_SUBWORDS = {"cpu": 1024, "cuda": 16_384}  # with padding; the cache grows in step
_MAX_CHARACTERS_PER_SUBWORD = 256


class Parser:
    """Parses sentences into graphs. Get one from `load`, or an untrained one from `build`."""

    def __init__(self, spec: ParserSpec, vocabulary: Vocabulary, network: Network) -> None:
        self.spec, self.vocabulary, self.network = spec, vocabulary, network
        self.grammar = Grammar(spec.form.syntax, vocabulary)
        self.max_source = min(spec.max_source, network.shape.positions)
        self.max_target = min(spec.max_target, network.shape.positions - len(vocabulary.start))
        self._runtime = network

    @classmethod
    def build(cls, spec: ParserSpec, graphs: Sequence[penman.Graph]) -> Self:
        """An untrained parser, whose vocabulary has the roles and senses of some training graphs."""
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
        return cls(*storage.load(Path(folder))).frozen(device, precision)

    def save(self, folder: PathLike) -> None:
        """Write the parser to a folder, with its weights in full precision."""
        storage.save(Path(folder), self.spec, self.vocabulary, self.network)

    def frozen(self, device: str | torch.device = "auto", precision: Precision = "auto") -> Self:
        """A parser that runs a fast copy of today's weights. After changing `network`, freeze it again."""
        parser = type(self)(self.spec, self.vocabulary, self.network)
        parser._runtime = for_inference(self.network, choose_device(device), precision)
        return parser

    def parse(
        self,
        sentences: Iterable[str],
        *,
        decoder: Decoder | str | None = None,
        n_best: int = 1,
        batch_size: int | None = None,
        progress: Callable[[int], object] = lambda done: None,
    ) -> list[Result]:
        """One result for each sentence, in order.

        A result holds up to `n_best - 1` alternatives, as far as the decoder finds distinct graphs.
        `batch_size` limits the sentences that are searched together; by default only their sub-words are.
        `progress` is told how many sentences each batch finished.
        """
        texts, task = _texts(sentences), self.spec.task
        _require_positive(n_best=n_best, batch_size=batch_size)
        chosen = Decoder.named(decoder) if isinstance(decoder, str) else decoder or self.spec.decoder
        results: dict[int, Result] = {}
        sources: dict[int, list[int]] = {}
        for i, text in enumerate(texts):
            if not text.strip():
                results[i] = Result(text, "empty", task)
            elif (source := self._source(text)) is None:
                results[i] = Result(text, "too-long", task)
            else:
                sources[i] = source
        progress(len(results))
        for batch in _batches(sources, batch_size or len(texts), _BATCH_SUBWORDS[self._runtime.device.type]):
            for i, hypotheses in zip(batch, self._search([sources[i] for i in batch], chosen), strict=True):
                results[i] = self._result(texts[i], hypotheses, n_best)
            progress(len(batch))
        return [results[i] for i in range(len(texts))]

    def log_probability(
        self, sentences: Iterable[str], graphs: Iterable[penman.Graph], *, batch_size: int = 16
    ) -> list[float]:
        """The log-probability of each graph, as it is laid out, given its sentence.

        It equals `Result.score`, unless search split a label into other sub-words than the tokenizer does.
        """
        texts, graphs = _texts(sentences), list(graphs)
        _require_positive(batch_size=batch_size)
        if len(texts) != len(graphs):
            raise DataError(f"{len(texts)} sentences against {len(graphs)} graphs")
        if not all(isinstance(graph, penman.Graph) for graph in graphs):
            raise DataError("every sentence needs a penman.Graph; a blank or overlong input has none")
        examples, scores = [*map(self.example, texts, map(self.spec.task.prepare, graphs))], []
        with self._inference():
            for start in range(0, len(examples), batch_size):
                scores += self._runtime.log_likelihood(collate(examples[start : start + batch_size])).tolist()
        return scores

    def example(self, sentence: str, graph: penman.Graph) -> Example:
        """A sentence and a prepared graph, as the network learns them. Past a limit, a `DataError`."""
        source = self._source(sentence)
        if source is None:
            raise DataError(f"the sentence has more than {self.max_source} sub-words")
        moves = self.vocabulary.encode(self.spec.form.encode(graph, self.spec.task))
        if len(moves) > self.max_target:
            raise DataError(f"the graph has more than {self.max_target} tokens")
        return Example.of(source, moves, self.grammar, self.spec.mask)

    def _source(self, text: str) -> list[int] | None:
        if len(text.strip()) > self.max_source * _MAX_CHARACTERS_PER_SUBWORD:  # refuse it without tokenising
            return None
        source = self.vocabulary.subwords.sentence(text)
        return source if len(source) <= self.max_source else None

    def _search(self, sources: list[list[int]], decoder: Decoder) -> list[list[Hypothesis]]:
        budgets = [min(_BUDGET_BASE + _BUDGET_PER_SUBWORD * len(each), self.max_target) for each in sources]
        with self._inference():
            stepper = NetworkStepper(self._runtime, self.spec.mask, sources)
            return search(stepper, self.grammar, decoder, budgets, [str(source) for source in sources])

    def _result(self, text: str, hypotheses: Sequence[Hypothesis], n_best: int) -> Result:
        kept: list[Result] = []
        for hypothesis in hypotheses:
            graph = self.grammar.graph(hypothesis.prefix)
            graph.metadata["snt"] = text
            if not any(same_graph(graph, better.graph) for better in kept):
                status: Status = "truncated" if hypothesis.prefix.closing else "ok"
                kept.append(Result(text, status, self.spec.task, graph, hypothesis.score))
            if len(kept) == n_best:
                break
        return replace(kept[0], alternatives=tuple(kept[1:]))

    @contextmanager
    def _inference(self) -> Iterator[None]:
        training = self._runtime.training
        try:
            with torch.inference_mode():
                if training:
                    self._runtime.eval()
                yield
        finally:
            if training:
                self._runtime.train()


def _targets(spec: ParserSpec, graphs: Iterable[penman.Graph]) -> list[Target]:
    return [spec.form.encode(spec.task.prepare(graph), spec.task) for graph in graphs]


def _batches(sources: Mapping[int, list[int]], sentences: int, subwords: int) -> list[list[int]]:
    """The keys of sources of similar length, within both limits."""
    batches: list[list[int]] = []
    for i in sorted(sources, key=lambda i: len(sources[i])):
        if not batches or len(batches[-1]) >= min(sentences, subwords // max(len(sources[i]), 8)):
            batches.append([])
        batches[-1].append(i)
    return batches


def _require_positive(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise DataError(f"{name} must be at least 1")


def _texts(sentences: Iterable[str]) -> list[str]:
    if isinstance(sentences, str):
        raise DataError("expected a list of sentences, but got one string: put it in brackets")
    texts = list(sentences)
    for i, text in enumerate(texts):
        if not isinstance(text, str):
            raise DataError(f"sentence {i} is a {type(text).__name__}, not a string")
    return texts
