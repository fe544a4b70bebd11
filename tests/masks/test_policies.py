import numpy as np
import pytest
from hypothesis import given

from chap.errors import SpecError
from chap.linearize import Form, Tag
from chap.masks import MaskPolicy
from chap.parser.examples import Example
from chap.testing import check_mask, graphs, tiny_parser
from tests.helpers import FORMS, PAPER

POLICIES = {kind: MaskPolicy.named(kind) for kind in MaskPolicy.kinds()}
PAIRS = [
    (kind, name) for kind in POLICIES for name, form in FORMS.items() if POLICIES[kind].fits(form.syntax)
]


def sets(mask):
    return [set(np.flatnonzero(row)) for row in mask]


def span(first, last):
    return set(range(first, last + 1))


WORKED = {
    "down-single": {5: {3, 4, 5}, 6: {0, 1, 2, 5, 6}, 11: span(7, 11), 12: {0, 1, 2, 5, 6, 11, 12}},
    "compose-expand": {
        5: span(0, 5),
        6: {0, 1, 2, 5, 6},
        11: {0, 1, 2} | span(5, 11),
        12: {0, 1, 2, 5, 6, 11, 12},
    },
    "expand-causal": {5: {3, 4, 5}, 6: span(0, 6), 11: span(7, 11), 12: {0, 1, 2, 5, 6, 11, 12}},
    "down-double": {
        4: span(0, 4),
        5: {3, 4, 5},
        6: {0, 1, 2, 5, 6},
        7: {0, 1, 2, 5, 7},
        12: span(8, 12),
        13: {0, 1, 2, 5, 7, 12, 13},
        14: {0, 1, 2, 5, 7, 12, 14},
        15: {14, 15},
    },
    "up": {3: {2, 3}, 4: {0, 1, 3, 4}, 8: span(5, 8), 9: {0, 1, 3, 4, 8, 9}},
}


@pytest.mark.parametrize("kind", WORKED)
def test_the_worked_rows(kind):
    rows = sets(POLICIES[kind].mask(Form.named(POLICIES[kind].form).encode(PAPER)))
    assert {i: rows[i] for i in WORKED[kind]} == WORKED[kind]


def algorithm_1(t):
    """The paper's procedure for down-single, line by line."""
    stack, mask = [], np.zeros((len(t), len(t)), bool)
    for i in range(len(t)):
        if t[i] == ")":
            j = i
            while t[j] != "(":
                mask[i, j] = True
                j = stack.pop()
            mask[i, j] = True
            stack.append(i)
        else:
            stack.append(i)
            mask[i, stack] = True
    return mask


def algorithm_2(s):
    """The paper's procedure for up, line by line. Only a square has a structure pointer."""
    stack, mask = [], np.zeros((len(s), len(s)), bool)
    for i in range(len(s)):
        if s[i] >= 0:
            j = i
            while j > s[i]:
                mask[i, j] = True
                j = stack.pop()
            mask[i, j] = True
            stack.append(i)
        else:
            stack.append(i)
            mask[i, stack] = True
    return mask


def doubled(t):
    """Down-single without the second brackets, each of which then sees the stack and itself."""
    kept = [i for i, symbol in enumerate(t) if symbol != ")₂"]
    single = [t[i].replace(")₁", ")") for i in kept]
    mask = np.zeros((len(t), len(t)), bool)
    mask[np.ix_(kept, kept)] = algorithm_1(single)
    for i in set(range(len(t))) - set(kept):
        before = [j for j in kept if j < i]
        mask[i, [*before, i]] = algorithm_1([*single[: len(before)], "leaf"])[-1]
    return mask


def compose_expand(t):
    """A closing bracket sees what a leaf in its place would."""
    rows = [algorithm_1([*t[:i], "leaf"])[-1] for i in range(len(t))]
    return np.array([np.pad(row, (0, len(t) - len(row))) for row in rows])


def causal(t):
    return np.tri(len(t), dtype=bool)


ORACLES = {
    "down-single": lambda target: algorithm_1(target.symbols),
    "down-double": lambda target: doubled(target.symbols),
    "up": lambda target: algorithm_2(target.struct),
    "compose-expand": lambda target: compose_expand(target.symbols),
    "expand-causal": lambda target: np.where(
        np.array(target.symbols)[:, None] == ")", algorithm_1(target.symbols), causal(target)
    ),
    "causal": causal,
}


@pytest.mark.parametrize(("kind", "name"), [pair for pair in PAIRS if pair[0] in ORACLES])
@given(graph=graphs())
def test_equal_to_the_papers_procedure(kind, name, graph):
    target = FORMS[name].encode(graph)
    assert np.array_equal(POLICIES[kind].mask(target), ORACLES[kind](target))


@pytest.mark.parametrize(("kind", "name"), PAIRS)
def test_contract(kind, name):
    check_mask(POLICIES[kind], FORMS[name], examples=20)


@pytest.fixture(scope="module")
def single():
    return tiny_parser(mask="down-single", adapter="none")


@given(graph=graphs())
def test_each_subword_is_a_leaf_and_start_tokens_are_never_composed(single, graph):
    vocabulary = single.vocabulary
    moves = vocabulary.encode(single.spec.form.encode(graph))
    example = Example.of([0], moves, single.grammar, single.spec.mask)
    brackets = {Tag.MARK: "(", Tag.CLOSE: ")"}
    expected = algorithm_1([brackets.get(vocabulary.tokens[token][0], "leaf") for token in example.tokens])
    assert example.rows == [sum(1 << int(j) for j in row) for row in sets(expected)]


def test_a_target_of_the_wrong_form_is_refused():
    with pytest.raises(SpecError, match="such as down-double"):
        POLICIES["down-double"].mask(Form.named("up").encode(PAPER))
