"""From any number of sentences to their results, in order and in bounded memory."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import islice
from threading import Event

import torch

from chap.decode import Decoder, Hypothesis, Job, Stepper, search
from chap.errors import DataError
from chap.linearize import Grammar, Vocabulary
from chap.parser.lanes import LANES, side_by_side
from chap.parser.result import Result, Status
from chap.parser.spec import ParserSpec
from chap.tasks import same_graph

WINDOW = 1024
"""How many sentences are read ahead. They are searched longest first, and no window depends on another."""

_BUDGET_BASE, _BUDGET_PER_SUBWORD = 128, 12
_ROOM = {"cpu": 36_000, "cuda": 320_000}  # the budgets of the sentences that are searched together, in a lane
_LANES_FROM = 72_000  # of such budgets; with less work, one lane with all threads is faster
_MAX_CHARACTERS_PER_SUBWORD = 256


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Search makes so many tuples that full collections would cost a twentieth of its time."""
    if enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Engine(ABC):
    """What a parser and an ensemble share: all of parsing but the model. Threads may share one."""

    def __init__(self, spec: ParserSpec, vocabulary: Vocabulary, positions: int) -> None:
        self.spec, self.vocabulary = spec, vocabulary
        self.grammar = Grammar(spec.form.syntax, vocabulary)
        self.max_source = min(spec.max_source, positions)
        self.max_target = min(spec.max_target, positions - len(vocabulary.start))

    @property
    @abstractmethod
    def device(self) -> torch.device:
        """Where the model runs."""

    @abstractmethod
    def stepper(self, sources: Sequence[Sequence[int]], capacity: int = 0) -> Stepper:
        """The model, ready to decode some sources. `capacity` is a guess at the positions it must cache."""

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
        `batch_size` limits the sentences that are searched together; by default only their lengths do.
        `progress` is told how many more sentences are done.
        """
        return [
            *self.stream(sentences, decoder=decoder, n_best=n_best, batch_size=batch_size, progress=progress)
        ]

    def stream(
        self,
        sentences: Iterable[str],
        *,
        decoder: Decoder | str | None = None,
        n_best: int = 1,
        batch_size: int | None = None,
        progress: Callable[[int], object] = lambda done: None,
        window: int = WINDOW,
    ) -> Iterator[Result]:
        """The results of `parse`, lazily. It reads a `window` of sentences ahead, so they may be endless."""
        require_positive(n_best=n_best, batch_size=batch_size, window=window)
        texts = checked(sentences)
        chosen = Decoder.named(decoder) if isinstance(decoder, str) else decoder or self.spec.decoder
        parts = iter(lambda: list(islice(texts, window)), [])
        return (
            result for part in parts for result in self._window(part, chosen, n_best, batch_size, progress)
        )

    def source(self, text: str) -> list[int] | None:
        """A sentence's ids, or `None` if they are too many."""
        if len(text.strip()) > self.max_source * _MAX_CHARACTERS_PER_SUBWORD:  # refuse it without tokenising
            return None
        source = self.vocabulary.subwords.sentence(text)
        return source if len(source) <= self.max_source else None

    @_collector_paused()
    def _window(
        self,
        texts: list[str],
        decoder: Decoder,
        n_best: int,
        batch_size: int | None,
        progress: Callable[[int], object],
    ) -> list[Result]:
        results = [Result(text, "too-long" if text.strip() else "empty", self.spec.task) for text in texts]
        fitting = [
            (i, source) for i, text in enumerate(texts) if text.strip() and (source := self.source(text))
        ]
        progress(len(texts) - len(fitting))
        fitting.sort(key=lambda pair: -len(pair[1]))
        room = _ROOM[self.device.type]
        load = sum(self._budget(source) for _, source in fitting[:batch_size]) * decoder.breadth
        spare = self.device.type == "cpu" and torch.get_num_threads() >= LANES
        lanes = LANES if spare and load > _LANES_FROM and len(fitting[:batch_size]) >= LANES else 1
        limits = room, batch_size and batch_size // lanes
        works = [partial(self._search, fitting[lane::lanes], decoder, *limits) for lane in range(lanes)]
        with closing(side_by_side(works)) as found:
            for i, hypotheses in found:
                results[i] = self._result(texts[i], hypotheses, n_best)
                gc.collect(0)  # a task or a decoder may have left cycles; only young objects are looked at
                progress(1)
        return results

    @torch.inference_mode()
    def _search(
        self,
        numbered: list[tuple[int, list[int]]],
        decoder: Decoder,
        room: int,
        batch_size: int | None,
        stop: Event,
    ) -> Iterator[tuple[int, list[Hypothesis]]]:
        sources = [source for _, source in numbered]
        jobs = [Job(self._budget(source), str(source)) for source in sources]
        stepper = self.stepper(sources, min(sum(job.budget for job in jobs[:batch_size]), room) // 4)
        for job, hypotheses in search(stepper, self.grammar, decoder, jobs, room, batch_size):
            if stop.is_set():
                return
            yield numbered[job][0], hypotheses

    def _budget(self, source: Sequence[int]) -> int:
        return min(_BUDGET_BASE + _BUDGET_PER_SUBWORD * len(source), self.max_target)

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


def require_positive(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count < 1:
            raise DataError(f"{name} must be at least 1")


def checked(sentences: Iterable[str]) -> Iterator[str]:
    """The sentences, each checked as it is read."""
    if isinstance(sentences, str):
        raise DataError("expected a list of sentences, but got one string: put it in brackets")

    def check(i: int, text: object) -> str:
        if not isinstance(text, str):
            raise DataError(f"sentence {i} is a {type(text).__name__}, not a string")
        return text

    return (check(*pair) for pair in enumerate(sentences))
