import sys
from itertools import permutations
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from chap.evaluate import Triples, align
from chap.evaluate.align import _regrets
from chap.evaluate.climber import Climber

solver = sys.modules[align.__module__]


def random_triples(rng, nodes, edges, concepts="abc", roles="rs"):
    """Few labels, so that many alignments come close."""

    def node():
        return rng.randrange(nodes)

    return Triples(
        {i: rng.choice(concepts) for i in range(nodes)},
        frozenset((node(), rng.choice(roles), rng.choice("12")) for _ in range(nodes // 3)),
        frozenset((node(), rng.choice(roles), node()) for _ in range(edges)),
        tuple(map(str, range(nodes))),
    )


def pairs(most):
    one = st.builds(
        random_triples,
        st.integers().map(Random),
        st.integers(1, most),
        st.integers(0, 2 * most),
        st.sampled_from(["a", "abc"]),
        st.sampled_from(["r", "rs"]),
    )
    return st.tuples(one, one)


def matches(predicted, gold, mapping):
    to = mapping.get
    return (
        sum(gold.concepts.get(to(i)) == concept for i, concept in predicted.concepts.items())
        + len({(to(i), r, v) for i, r, v in predicted.attributes} & gold.attributes)
        + len({(to(i), r, to(j)) for i, r, j in predicted.edges} & gold.edges)
    )


def brute_force(predicted, gold):
    orders = permutations(range(max(len(predicted.concepts), len(gold.concepts))))
    return max(matches(predicted, gold, dict(enumerate(order))) for order in orders)


@pytest.mark.parametrize("steps", [solver.MAX_STEPS, 1, 5], ids=["relaxed", "by HiGHS", "by both"])
@settings(max_examples=150)
@given(pairs(6))
def test_equal_to_brute_force(steps, pair):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(solver, "MAX_STEPS", steps)
        mapping, matched, bound = align(*pair)
    assert matched == bound == brute_force(*pair) == matches(*pair, mapping)
    assert len(set(mapping.values())) == len(mapping)


@given(pairs(12))
def test_never_below_the_hill_climber_and_the_same_both_ways(pair):
    predicted, gold = pair
    best = align(predicted, gold)
    assert Climber()(predicted, gold).matched <= best.matched == align(gold, predicted).matched
    assert best.matched == best.bound <= min(predicted.size, gold.size)


@pytest.mark.parametrize("limits", [{"MAX_SIZE": 0}, {"MAX_STEPS": 1, "MAX_PROGRAMME": 0}])
@given(pairs(6))
def test_past_the_work_limit_the_bounds_hold_the_truth(limits, pair):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in limits.items():
            patch.setattr(solver, name, value)
        mapping, matched, bound = align(*pair)
    assert matches(*pair, mapping) == matched <= brute_force(*pair) <= bound


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 99))
def test_regrets_equal_brute_force(n, m, seed):
    values, side = np.random.default_rng(seed).random((n, m)), max(n, m)
    best = np.zeros((side, side))
    for order in permutations(range(side)):
        worth = sum(values[i, j] for i, j in enumerate(order) if i < n and j < m)
        best[range(side), order] = np.maximum(best[range(side), order], worth)
    np.testing.assert_allclose(_regrets(values), (best.max() - best)[:n, :m], atol=1e-9)


@pytest.mark.parametrize("nodes", [300, 20_000])
def test_a_huge_graph_matches_itself(nodes):
    graph = random_triples(Random(0), nodes, nodes, concepts="abcdefghijklmnop", roles="rstuvw")
    assert align(graph, graph)[1:] == (graph.size, graph.size)
