"""Hypothesis strategies for graphs, awkward on purpose."""

from typing import Any

import penman
from hypothesis import strategies as st

from chap.tasks import AMR

_WORDS = [
    "want-01",
    "want-02",
    "boy",
    "b",
    "b2",
    "-",
    "3",
    "007",
    "-01",
    "c#",
    "élan",
    "茶",
    "■",
    "<R1>",
    "<s>",
]
_STRINGS = ["", " ", "a  , b", "a ) b ( c", '5"x7', "dir\\", "</s>", ":ARG0", "want-01", "~e.1", "# x", "🍵"]
_ROLES = [":ARG0", ":ARG1", ":ARG0-of", ":mod", ":domain", ":op27", ":consist-of", ":consist-of-of", ":é"]
_PRINTABLE = st.characters(exclude_categories=["C", "Z"])


def labels() -> st.SearchStrategy[str]:
    """Concepts and constants as PENMAN spells them. Most come from a short list, so that they repeat."""
    bare = st.text(_PRINTABLE.filter(lambda character: character not in '"()/:~#'), min_size=1, max_size=4)
    inside = st.sampled_from(_STRINGS) | st.text(_PRINTABLE | st.just(" "), max_size=5)
    quoted = inside.map(lambda text: '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"')
    return st.one_of(st.sampled_from(_WORDS[:3]), st.sampled_from(_WORDS), bare, quoted)


def roles() -> st.SearchStrategy[str]:
    """Plain, inverted, doubly inverted and unusual roles."""
    return st.sampled_from(_ROLES)


@st.composite
def graphs(draw: st.DrawFn, max_nodes: int = 6) -> penman.Graph:
    """Rooted, connected graphs with cycles, self-loops, forward references and repeated concepts."""
    model, names = AMR.model, [f"node{i}" for i in range(draw(st.integers(1, max_nodes)))]
    branches: dict[str, list[tuple[str, Any]]] = {name: [] for name in names}
    seen = set()

    def attach(source: str, role: str, target: str, value: Any) -> None:
        triple = model.deinvert((source, role, target))
        if triple not in seen and (target in branches or not model.is_role_inverted(role)):
            seen.add(triple)
            branches[source].insert(draw(st.integers(0, len(branches[source]))), (role, value))

    for i, name in enumerate(names[1:], 1):
        attach(draw(st.sampled_from(names[:i])), draw(roles()), name, (name, branches[name]))
    variables = st.sampled_from(names)
    for source, role, target in draw(
        st.lists(st.tuples(variables, roles(), variables | labels()), max_size=6)
    ):
        attach(source, role, target, target)
    for own in branches.values():
        own.insert(0, ("/", draw(labels())))
    return penman.interpret(penman.Tree((names[0], branches[names[0]])), model)
