"""What each family promises to the rest of the library."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np
import penman
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from chap.decode import Decoder, Hypothesis, Job, search
from chap.linearize import NO_POINTER, Form, Tag, Target
from chap.linearize.machine import run
from chap.masks import MaskPolicy, unpack
from chap.models import Adapter
from chap.parser import Parser, ParserSpec
from chap.parser.examples import Example, collate
from chap.parser.stepper import NetworkStepper
from chap.tasks import AMR, Task, same_graph
from chap.tasks.notation import format_entry, read_entries
from chap.testing.fakes import FakeStepper, random_walk, tiny_parser
from chap.testing.strategies import graphs

_AMR = AMR()
_SENTENCES = ["The boy wants to go.", "Go!", "The girl who wants the boy did not go to Rome."]


def _for_all(examples: int, *strategies: st.SearchStrategy[Any]) -> Callable[[Callable[..., None]], None]:
    """Run the decorated property at once, on the same examples every time."""
    seeded = settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[*HealthCheck],
    )
    return lambda check: seeded(given(*strategies)(check))()


def check_graph(graph: penman.Graph, task: Task = _AMR) -> None:
    """The graph is connected and well-formed, repeats no triple, and reads back here and in penman."""
    text = format_entry(graph, task.model)
    assert len(set(graph.triples)) == len(graph.triples), f"a triple is repeated in {text}"
    assert len(graph.instances()) == len(graph.variables()), f"a node has no concept, or two, in {text}"
    ours = [entry for _, entry in read_entries(text.split("\n"), task.model, "the graph")]
    assert ours == [graph], f"{text} reads back as {ours}"
    assert penman.loads(text, model=task.model) == [graph], f"penman reads another graph from {text}"
    assert task.fault(graph) is None, f"{task.fault(graph)} in {text}"
    if (own := task.format(graph)) != text:
        [(_, entry)] = task.decode(own.split("\n"), "the graph")
        assert isinstance(entry, penman.Graph) and same_graph(entry, graph), f"{own} does not read as {text}"


def check_task(task: Task, corpus: Sequence[penman.Graph], examples: int = 50, **components: Any) -> None:
    """Search may write each graph of a corpus, and all else that it may write is well-formed."""
    parser = tiny_parser(corpus, **{"task": task, "adapter": "none", **components})
    _check_saved(parser.spec)
    grammar, task = parser.grammar, parser.spec.task
    for graph in map(task.prepare, corpus):
        check_graph(graph, task)
        moves = parser.vocabulary.encode(target := parser.spec.form.encode(graph, task))
        assert same_graph(grammar.decode(moves), graph), f"{target} decodes to another graph"
        for at, (prefix, move) in enumerate(zip(grammar.run(moves), moves, strict=False)):
            assert move in grammar.choices(prefix).all(), f"search may not write token {at} of {target}"

    @_for_all(examples, st.integers(grammar.shortest, 120), st.integers(0))
    def is_well_formed(budget: int, seed: int) -> None:
        moves = random_walk(grammar, budget, Random(seed))
        assert len(moves) <= budget, f"{len(moves)} moves overran a budget of {budget}"
        check_graph(grammar.decode(moves), task)


def check_form(form: Form, examples: int = 50) -> None:
    """Graphs survive as symbols and as ids, pointers go back, and legal moves end in valid graphs."""
    parser = tiny_parser(form=form, mask="causal", adapter="none")
    _check_saved(parser.spec)
    grammar = parser.grammar

    @_for_all(examples, graphs())
    def survives(graph: penman.Graph) -> None:
        target = form.encode(graph)
        assert same_graph(form.decode(target), graph), f"{target} decodes to another graph"
        assert same_graph(grammar.decode(parser.vocabulary.encode(target)), graph), f"the ids lose {target}"
        _check_pointers(target)

    @_for_all(examples, st.integers(grammar.shortest, 80), st.integers(0))
    def is_valid_by_construction(budget: int, seed: int) -> None:
        moves = random_walk(grammar, budget, Random(seed))
        assert len(moves) <= budget, f"{len(moves)} moves overran a budget of {budget}"
        check_graph(grammar.decode(moves))


def _check_pointers(target: Target) -> None:
    for here, to in enumerate(target.pointers):
        assert to < here, f"position {here} does not point backward in {target}"
    mentions = [(here, to) for here, to in enumerate(target.coref) if to != NO_POINTER]
    assert all(target.symbols[here] == target.symbols[to] for here, to in mentions), target
    assert len({to for _, to in mentions}) == len(mentions), f"a pointer skips a nearer mention in {target}"


def check_mask(policy: MaskPolicy, form: Form | None = None, examples: int = 50) -> None:
    """A row sees itself and nothing later, is the same step by step, and keeps the policy's promises."""
    chosen = form or Form.named(policy.form)
    parser = tiny_parser(mask=policy, form=chosen, adapter={"width": 8})

    @_for_all(examples, graphs())
    def holds(graph: penman.Graph) -> None:
        target = chosen.encode(graph)
        states = list(run(target))
        moves = parser.vocabulary.encode(target)
        rows = [policy.row(state) for state in states]
        for sequence in (rows, Example.of([0], moves, parser.grammar, policy).rows):
            for i, row in enumerate(sequence):
                assert row >> i == 1, f"row {i} must see itself and nothing later, in {target}"
        assert np.array_equal(policy.mask(target), unpack(rows, len(rows))), "mask() and row() disagree"
        composed = 0
        for i, (state, row, tag) in enumerate(zip(states, rows, target.tags, strict=True)):
            assert not (policy.hides_composed and row & composed), (
                f"row {i} sees what was composed in {target}"
            )
            if policy.composes_locally and tag in (Tag.CLOSE, Tag.REDUCE):
                assert row == state.children | state.latest, f"row {i} must see just its children in {target}"
            composed |= state.children

    check_parser(parser)


def check_adapter(adapter: Adapter) -> None:
    """The adapter starts as the identity, learns, and decodes with a cache as it does without."""
    parser = tiny_parser(adapter=adapter)
    check_parser(parser)
    graph = penman.decode("(w / want-01 :ARG0 (b / boy) :ARG1 (g / go-02 :ARG0 b))")
    batch = collate([parser.example(_SENTENCES[0], graph)])
    parser.network(batch).logits.square().mean().backward()
    for name, weight in parser.network.named_parameters():
        assert weight.grad is not None and weight.grad.isfinite().all(), f"{name} gets no usable gradient"
    if not adapter.masked_heads:
        ours, plain = (tiny_parser(adapter=each, noise=0).network.eval() for each in (adapter, "none"))
        assert torch.allclose(ours(batch).logits, plain(batch).logits, atol=1e-5), "it does not start at zero"


def check_decoder(decoder: Decoder, examples: int = 10) -> None:
    """Every sentence gets valid graphs within its budget, the same ones again, and the same in any batch."""
    parser = tiny_parser(decoder=decoder, adapter="none")
    grammar = parser.grammar

    def found(jobs: list[tuple[int, int]]) -> dict[int, list[Hypothesis]]:
        stepper = FakeStepper(grammar, [seed for seed, _ in jobs])
        work = [Job(budget, str(seed)) for seed, budget in jobs]
        return dict(search(stepper, grammar, decoder, work, batch_size=2))

    @_for_all(examples, st.lists(st.tuples(st.integers(0, 99), st.integers(4, 40)), min_size=1, max_size=3))
    def holds(jobs: list[tuple[int, int]]) -> None:
        together = found(jobs)
        for i, (seed, budget) in enumerate(jobs):
            hypotheses = together[i]
            assert hypotheses, "a sentence got no graph"
            assert found([(seed, budget)])[0] == hypotheses, "the result depends on the batch, or on chance"
            for hypothesis in hypotheses:
                assert len(hypothesis.moves) <= budget, "the budget was overrun"
                check_graph(grammar.graph(hypothesis.prefix))

    check_parser(parser)


def check_parser(parser: Parser) -> None:
    """The parser's graphs are valid, and cached search scores them as the full forward pass does."""
    _check_saved(parser.spec)
    spec, grammar, network = parser.spec, parser.grammar, parser.network.eval()
    sources = [parser.vocabulary.subwords.sentence(sentence) for sentence in _SENTENCES]
    with torch.inference_mode():
        stepper = NetworkStepper(network, spec.mask, sources)
        jobs = [Job(min(parser.max_target, 48), sentence) for sentence in _SENTENCES]
        found = search(stepper, grammar, spec.decoder, jobs, batch_size=2)  # so the last joins in mid-search
        pairs = [(sources[i], each) for i, own in found for each in own]
        batch = collate([Example.of(source, each.moves, grammar, spec.mask) for source, each in pairs])
        scores = network.log_likelihood(batch).tolist()
    for (_, hypothesis), score in zip(pairs, scores, strict=True):
        check_graph(grammar.graph(hypothesis.prefix), spec.task)
        assert math.isclose(hypothesis.score, score, rel_tol=1e-5, abs_tol=1e-4), (
            f"cached search scored {hypothesis.score}, but the full forward pass gives {score}"
        )


def _check_saved(spec: ParserSpec) -> None:
    assert ParserSpec.model_validate_json(spec.model_dump_json()) == spec, "the spec does not survive as JSON"
