"""The alignment of nodes that matches the most triples, with a proof that none matches more.

A *cell* is a predicted node with a gold node, and an alignment is an assignment of cells. A *link* is a
predicted edge with a gold edge of the same role; it scores if the cells at both its ends are assigned. The
links that share one edge and one cell form a *group*, of which at most one can score, and only if that cell
is assigned. So each link is in four groups, and the whole is an integer programme.

Put a price on each group, paid by its links to its cell, and what is left is a linear assignment. Its value
is an upper bound, and the same assignment, scored for real, is a lower bound. Subgradient steps on the prices
make the two meet for nearly every pair (Lagrangian relaxation). HiGHS settles the rest.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse

from chap.evaluate.triples import Triples

# The work limit. It counts work and not time, so that the result is the same on every run.
MAX_SIZE = 2_000_000
"""Cells and links, above which nodes are only paired by concept."""
MAX_STEPS, MAX_WORK = 1000, 50_000_000
"""Subgradient steps, and steps times size."""
MAX_NODES, MAX_PROGRAMME, MAX_BRANCHES = 500, 3000, 200
"""For HiGHS: the nodes of a graph, the cells and links that prices leave open, and the branches to try."""

_EPSILON = 1e-6
_OPTIMAL, _INFEASIBLE = 0, 2
Floats = NDArray[np.float64]


class Alignment(NamedTuple):
    """Predicted nodes to gold nodes. It is the best there is if `matched == bound`."""

    mapping: dict[int, int]
    matched: int
    bound: int
    """No alignment matches more triples."""


def align(predicted: Triples, gold: Triples) -> Alignment:
    """The best alignment or, past the work limit, the best found with a bound on what was missed."""
    bound = label_bound(predicted, gold)
    if not bound:
        return Alignment({}, 0, 0)
    ours, theirs = (Counter(role for _, role, _ in graph.edges) for graph in (predicted, gold))
    size = len(predicted.variables) * len(gold.variables) + sum(n * theirs[role] for role, n in ours.items())
    if size > MAX_SIZE:
        return scored(predicted, gold, _by_concept(predicted, gold))
    problem = _Problem(predicted, gold, bound)
    prices = problem.relax(min(MAX_STEPS, MAX_WORK // size))
    if problem.matched < problem.bound and max(problem.shape) <= MAX_NODES:
        problem.branch(prices)
    rows, columns = problem.best.reshape(problem.shape).nonzero()
    return Alignment(dict(zip(rows.tolist(), columns.tolist(), strict=True)), problem.matched, problem.bound)


def scored(predicted: Triples, gold: Triples, mapping: dict[int, int]) -> Alignment:
    """A mapping from elsewhere, with what it really matches."""
    return Alignment(
        mapping, predicted.size - predicted.outside(gold, mapping).size, label_bound(predicted, gold)
    )


def label_bound(predicted: Triples, gold: Triples) -> int:
    """How many triples would match if each could choose its own alignment."""
    ours, theirs = (
        Counter(
            [*(label for _, label in _own_facts(graph)), *((r, None) for i, r, j in graph.edges if i != j)]
        )
        for graph in (predicted, gold)
    )
    return (ours & theirs).total()


def _own_facts(graph: Triples) -> list[tuple[int, object]]:
    """The triples that involve one node only."""
    return [
        *graph.concepts.items(),
        *((node, (role, value)) for node, role, value in graph.attributes),
        *((source, (role,)) for source, role, target in graph.edges if source == target),
    ]


def _by_concept(predicted: Triples, gold: Triples) -> dict[int, int]:
    waiting = defaultdict(list)
    for node in reversed([*gold.concepts]):
        waiting[gold.concepts[node]].append(node)
    return {node: waiting[concept].pop() for node, concept in predicted.concepts.items() if waiting[concept]}


class _Problem:
    """The integer programme of one pair, with the best assignment and the best bound so far."""

    def __init__(self, predicted: Triples, gold: Triples, bound: int) -> None:
        n, m = self.shape = len(predicted.variables), len(gold.variables)
        self.best, self.matched, self.bound = np.zeros(n * m), 0, bound

        holders = defaultdict(list)
        for j, label in _own_facts(gold):
            holders[label].append(j)
        agreeing = [i * m + j for i, label in _own_facts(predicted) for j in holders.get(label, ())]
        self.own = np.bincount(np.array(agreeing, np.intp), minlength=n * m).astype(float)
        """What each cell matches by itself."""

        roles: dict[str, int] = {}
        ours, theirs = (
            np.array(
                [(i, j, roles.setdefault(r, len(roles))) for i, r, j in sorted(edges) if i != j], np.intp
            )
            .reshape(-1, 3)
            .T
            for edges in (predicted.edges, gold.edges)
        )
        e, f = np.nonzero(ours[2, :, None] == theirs[2])
        self.ends = ours[:2, e] * m + theirs[:2, f]
        """`[2, links]`: the cells at each link's source and target."""

        end = np.arange(2)[:, None]
        keys = np.concatenate(
            [2 * ((2 * e + end) * m + theirs[:2, f]), 2 * ((2 * f + end) * n + ours[:2, e]) + 1]
        )
        distinct, groups = np.unique(keys.ravel(), return_inverse=True)
        self.groups = groups.reshape(4, -1)
        """`[4, links]`: by predicted edge at the source and the target, and then by gold edge."""
        self.cells = np.zeros(len(distinct), np.intp)
        """The cell of each group."""
        self.cells[self.groups] = self.ends[[0, 1, 0, 1]]

    def relax(self, steps: int) -> Floats:
        """Move the prices until the bounds meet or the steps run out, and return the best prices."""
        sizes = np.bincount(self.groups.ravel())[self.groups]
        larger = sizes[:2] >= sizes[2:]  # at each end, half a link goes to its larger group
        prices = best = np.zeros(len(self.cells))
        prices[self.groups] = np.concatenate([larger, ~larger]) / 2
        lowest, pace, stalled = np.inf, 1.0, 0
        for step in range(steps):
            values, profit = self._priced(prices)
            chosen = self._assign(values)
            scoring = self._offer(chosen)
            upper = values @ chosen + profit[profit > 0].sum()
            self.bound = min(self.bound, int(upper + _EPSILON))
            if self.matched < self.bound and step % 4 == 3:
                self._polish(chosen)
            if self.matched == self.bound or pace < 0.01:
                break
            stalled += 1
            if upper < lowest - _EPSILON:
                lowest, best, stalled = upper, prices, 0
            elif stalled == 10:
                pace, stalled = 0.7 * pace, 0
            taken = np.where(abs(profit) < _EPSILON, scoring, profit > 0)
            slope = chosen[self.cells] - np.bincount(self.groups.ravel(), np.tile(taken, 4), len(prices))
            slope[(prices == 0) & (slope > 0)] = 0
            prices = np.maximum(0, prices - pace * (upper - self.matched) / max(slope @ slope, 1) * slope)
        return best

    def branch(self, prices: Floats) -> None:
        """Ask HiGHS for a better assignment, among the cells and links that the prices do not rule out."""
        values, profit = self._priced(prices)
        chosen = self._assign(values)
        spare = values @ chosen + profit[profit > 0].sum() - (self.matched + 1) + _EPSILON
        regret = _regrets(values.reshape(self.shape)).ravel()
        usable = np.concatenate([regret, regret[self.ends].max(0) + np.maximum(-profit, 0)]) <= spare
        if usable.sum() > MAX_PROGRAMME:
            return
        (n, m), cells, links, groups = self.shape, len(self.own), len(profit), len(self.cells)
        cell, link = np.arange(cells), cells + np.tile(np.arange(links), 4)
        rows = np.concatenate(
            [self.groups.ravel(), np.arange(groups), groups + cell // m, groups + n + cell % m]
        )
        signs = np.repeat([1, -1, 1], [4 * links, groups, 2 * cells])
        matrix = sparse.csr_array((signs, (rows, np.concatenate([link, self.cells, cell, cell]))))
        worth = np.concatenate([self.own, np.ones(links)])
        result = optimize.milp(
            -worth,
            integrality=1,
            bounds=optimize.Bounds(0, usable),
            constraints=[
                optimize.LinearConstraint(matrix, ub=np.repeat([0, 1], [groups, n + m])),
                optimize.LinearConstraint(worth, self.matched + 1, self.bound),
            ],
            options={"node_limit": MAX_BRANCHES},
        )
        if result.x is not None:
            self._offer(result.x[:cells].round())
        if result.status in (_OPTIMAL, _INFEASIBLE):
            self.bound = self.matched

    def _priced(self, prices: Floats) -> tuple[Floats, Floats]:
        """What each cell is worth with its groups' prices, and what each link keeps after paying them."""
        return self.own + np.bincount(self.cells, prices, len(self.own)), 1 - prices[self.groups].sum(0)

    def _assign(self, values: Floats) -> Floats:
        """The assignment of the highest value, as 1 in each chosen cell."""
        chosen = np.zeros(self.shape)
        chosen[optimize.linear_sum_assignment(values.reshape(self.shape), maximize=True)] = 1
        return chosen.ravel()

    def _offer(self, chosen: Floats) -> Floats:
        """Keep an assignment if it is the best so far. Returns 1 for each link that it scores."""
        scoring = chosen[self.ends].prod(0)
        if (matched := round(self.own @ chosen + scoring.sum())) > self.matched:
            self.best, self.matched = chosen, matched
        return scoring

    def _polish(self, chosen: Floats) -> None:
        """Reassign each node to where it agrees most with its neighbours, in this assignment and the best."""
        for _ in range(2):
            near = (chosen + self.best) / 2
            support = np.bincount(self.ends.ravel(), near[self.ends[::-1]].ravel(), len(self.own))
            self._offer(chosen := self._assign(self.own + support + near / 16))


def _regrets(values: Floats) -> Floats:
    """For each cell, how much less than the best assignment the best one with that cell is worth."""
    (n, m), side = values.shape, max(values.shape)
    square = np.pad(values, [(0, side - n), (0, side - m)])
    _, columns = optimize.linear_sum_assignment(square, maximize=True)
    taking = square[np.arange(side), columns, None] - square[:, columns]  # row i takes row k's column
    chain = taking.copy()  # and row k takes another's, and so on, until one takes row i's
    for middle in range(side):
        np.minimum(chain, chain[:, middle, None] + chain[middle], out=chain)
    return (taking + chain.T)[:, np.argsort(columns)][:n, :m]
