"""PENMAN files, read so that every entry is accounted for: as a graph, or as an error with its line.

penman's own reader stops in silence at a stray bracket or a byte-order mark, and accepts a role without a
value. This one builds the same `penman.Graph` objects, without alignment marks or repeated edges.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import penman
from penman.model import Model

from chap.errors import DataError
from chap.files import MAX_LINE

MAX_DEPTH = 200
"""How deeply nodes may nest. Real corpora stay under 30, and penman recurses once or twice a level."""
MAX_NODES, MAX_EDGES = 2_000, 10_000
"""The most in a graph."""
NO_SENTENCE = "the entry has no sentence, such as a '# ::snt' line above its graph"

_FAULTS_SHOWN = 200
_MAX_TOKENS = 5 * MAX_NODES + 2 * MAX_EDGES + 1

_BARE = r'[^\s"()/:~\ufeff]'
_TOKEN = re.compile(  # a token without its alignment mark, or else a comment or a string that is left open
    rf'((?!\#){_BARE}+|"(?:[^"\\]|\\.)*+"|:{_BARE}*|[()/~])(?:~(?:[a-z]\.?)?[0-9]+(?:,[0-9]+)*+)?|(["#].*)'
)
_FIELD = re.compile(r"(?:^|\s)::(\S+)")
_SENTENCE_FIELDS = ("snt", "tok")
_UNWRITABLE = re.compile("[\0\n\r\v\f\x1c-\x1e\x85\u2028\u2029\ud800-\udfff]")
_MARKS = frozenset('()/"~')

Node = tuple[str, list[tuple[str, Any]]]  # as in penman.Tree
T = TypeVar("T")


class Malformed(NamedTuple):
    """An entry that holds no readable graph."""

    source: str
    line: int
    cause: str
    metadata: dict[str, str]

    def __str__(self) -> str:
        return f"{self.source}, line {self.line}: {self.cause}"


def sentence_of(entry: "penman.Graph | Malformed | _Entry") -> str | None:
    """The sentence that an entry carries, as `::snt` or else as `::tok`."""
    return next((entry.metadata[key] for key in _SENTENCE_FIELDS if key in entry.metadata), None)


def sound(entries: Iterable[T | Malformed], endless: bool = False) -> Iterator[T]:
    """The entries up to a malformed one. A `DataError` then lists it and, unless `endless`, all others."""
    faults, count = [], 0
    for entry in entries:
        if isinstance(entry, Malformed):
            faults += [str(entry)] * ((count := count + 1) <= _FAULTS_SHOWN)
            if endless:
                break
        elif not count:
            yield entry
    if count > _FAULTS_SHOWN:
        faults.append(f"and {count - _FAULTS_SHOWN} more malformed entries")
    if faults:
        raise DataError("\n".join(faults))


def read_entries(
    lines: Iterable[str], model: Model, source: str
) -> Iterator[tuple[int, penman.Graph | Malformed]]:
    """Each entry in the lines of a PENMAN file: its line number, and its graph or a located error."""
    for entry in _split(lines):
        try:
            roots = _parse(entry)
        except _Fault as fault:
            yield entry.line, Malformed(source, fault.args[0], fault.args[1], entry.metadata)
            continue
        for root in roots:
            yield entry.line, _interpret(penman.Tree(root, entry.metadata if root is roots[0] else {}), model)


def read_sentences(lines: Iterable[str]) -> Iterator[tuple[int, str | None, dict[str, str]]]:
    """The line, sentence and metadata of each entry, whatever state its graph is in."""
    return ((entry.line, sentence_of(entry), entry.metadata) for entry in _split(lines))


def one_line(text: str) -> str:
    """Text that a reader takes as one line: within the limit, and with spaces for what would break it."""
    return _UNWRITABLE.sub(" ", text if len(text) < MAX_LINE - 200 else f"{text[: MAX_LINE - 200]}…")


def format_graph(graph: penman.Graph, model: Model) -> str:
    """A graph without its metadata."""
    return format_entry(penman.Graph(graph.triples, graph.top, graph.epidata), model)


def format_entry(graph: penman.Graph, model: Model) -> str:
    """A graph under its metadata, in which no value can break its line or start another field."""
    tree = penman.configure(graph, model=model)
    tree.metadata = {}
    for key, value in graph.metadata.items():
        name = re.sub(r"\s|(?<=:):", "_", one_line(key[:100])) or "_"
        text = one_line(value)
        tree.metadata[name] = text if key in _SENTENCE_FIELDS else re.sub(r"(?<!\S)::", ": :", text)
    return penman.format(tree, indent=4)


@dataclass
class _Entry:
    line: int
    metadata: dict[str, str] = field(default_factory=dict)
    tokens: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # of each token
    depth: int = 0  # how many brackets are open
    indent: int = 0  # of the graph's first line
    spaced: bool = False  # whether blank lines stand inside the graph, and so end nothing

    def take(self, line: str, number: int) -> str:
        """Add the tokens of a line of graph text, and return the comment that ends it."""
        found = _TOKEN.findall(line)
        rest = found[-1][1] if found else ""
        tokens = [token for token, _ in found if token] + ['"'] * rest.startswith('"')
        self.depth += tokens.count("(") - tokens.count(")")
        del self.tokens[_MAX_TOKENS:], self.lines[_MAX_TOKENS:]  # so many are a fault, whatever follows
        self.tokens += tokens
        self.lines += [number] * len(tokens)
        return rest if rest.startswith("#") else ""


class _Fault(Exception):
    """A line number and a cause."""


def _split(lines: Iterable[str]) -> Iterator[_Entry]:
    """Group lines into entries, such that a bracket too few or too many harms no other entry."""
    entry, after_gap = _Entry(1), False
    for number, raw in enumerate(lines, 1):
        line = comment = raw.strip()
        if line and not line.startswith("#"):
            if _starts_another(raw, entry, after_gap):
                yield entry
                entry = _Entry(number)
            if entry.tokens:
                entry.spaced |= after_gap
            else:
                entry.indent = len(raw) - len(raw.lstrip())
                entry.line = entry.line if entry.metadata else number
            comment = entry.take(
                line, number
            )  # `cat` puts the next file here, if this one has no last line end
        if fields := _metadata(comment):
            if entry.tokens or any(
                key in entry.metadata for key in ("id", *_SENTENCE_FIELDS) if key in fields
            ):
                yield entry
                entry = _Entry(number)
            entry.line = entry.line if entry.metadata else number
            entry.metadata |= fields
        after_gap = not line
    if entry.tokens or entry.metadata.keys() & {"id", *_SENTENCE_FIELDS}:
        yield entry


def _starts_another(raw: str, entry: _Entry, after_gap: bool) -> bool:
    """Whether a line of graph text starts a new entry, judged by its brackets and then by its layout."""
    first, tokens = raw.lstrip()[0], entry.tokens
    if not tokens or first in ":/)":
        return False
    outdented = len(raw) - len(raw.lstrip()) <= entry.indent
    if tokens[-1][0] in ":/(":  # a value is due, so only a cut-off graph ends here
        return outdented and after_gap and not entry.spaced
    if entry.depth <= 0:
        return outdented or after_gap or raw.count("(") == raw.count(")") > 0
    return outdented and (first == "(" or after_gap)


def _metadata(comment: str) -> dict[str, str]:
    """The `::key value` pairs of a comment. A sentence that starts its line runs to the end of it."""
    text = comment.lstrip("# \t")
    first = _FIELD.match(text)
    if first is None:
        return {}
    if first[1] in _SENTENCE_FIELDS:
        return {first[1]: text[first.end() :].strip()}
    parts = _FIELD.split(text)
    return {key: value.strip() for key, value in zip(parts[1::2], parts[2::2], strict=True)}


def _parse(entry: _Entry) -> list[Node]:
    """The entry's graph, and any others that follow it on its last line."""
    if not entry.tokens:
        raise _Fault(entry.line, "the entry has no graph")
    tokens = [*entry.tokens, ""]
    variables: set[str] = set()
    edges = itertools.count(1)

    def fault(at: int, cause: str) -> _Fault:
        return _Fault(entry.lines[min(at, len(entry.lines) - 1)], cause)

    def unexpected(at: int, wanted: str) -> _Fault:
        if tokens[at] == '"':
            return fault(at, "a string has no closing quote")
        found = repr(tokens[at][:40]) if tokens[at] else "the end of the entry"
        return fault(at, f"expected {wanted}, but found {found}")

    def label(at: int, wanted: str) -> str:
        if not tokens[at] or tokens[at] in _MARKS or tokens[at][0] == ":":
            raise unexpected(at, wanted)
        return tokens[at]

    def node(at: int, depth: int) -> tuple[Node, int]:
        if depth > MAX_DEPTH:
            raise fault(at, f"nodes nest more than {MAX_DEPTH} deep")
        variable = label(at + 1, "a variable")
        if variable[0] == '"':
            raise unexpected(at + 1, "a variable")
        if variable in variables:
            raise fault(at + 1, f"the variable {variable!r} is defined twice")
        variables.add(variable)
        if len(variables) > MAX_NODES:
            raise fault(at, f"the graph has more than {MAX_NODES:,} nodes")
        if tokens[at + 2] != "/":
            raise unexpected(at + 2, f"'/' and a concept after {variable!r}")
        branches: list[tuple[str, Any]] = [("/", label(at + 3, f"a concept for {variable!r}"))]
        at += 4
        while (role := tokens[at]).startswith(":"):
            if next(edges) > MAX_EDGES:
                raise fault(at, f"the graph has more than {MAX_EDGES:,} edges")
            if role in (":instance", ":instance-of"):
                raise fault(at, f"{role} would give a node a second concept")
            if tokens[at + 1] == "(":
                child, at = node(at + 1, depth + 1)
                branches.append((role, child))
            else:
                branches.append((role, label(at + 1, f"a value for {role!r}")))
                at += 2
        if role != ")":
            raise unexpected(at, "a role or a closing bracket" if role else "a closing bracket")
        return (variable, branches), at + 1

    if tokens[0] != "(":
        raise unexpected(0, "a graph, which starts with '('")
    roots: list[Node] = []
    end = 0
    while not roots or (tokens[end] == "(" and entry.lines[end] == entry.lines[end - 1]):
        variables.clear()
        root, end = node(end, 1)
        roots.append(root)
    if tokens[end] == ")":
        raise fault(end, "there is a closing bracket too many")
    if tokens[end]:
        raise unexpected(end, "nothing after the bracket that closes the graph")
    return roots


def _interpret(tree: penman.Tree, model: Model) -> penman.Graph:
    """The tree's graph. A repeated edge is dropped first, or penman would lose the layout around it."""
    nodes = dict(tree.nodes())
    seen = {
        model.deinvert((variable, role, value[0]))
        for variable, branches in nodes.items()
        for role, value in branches
        if isinstance(value, tuple)
    }
    for variable, branches in nodes.items():
        kept = []
        for role, value in branches:
            if isinstance(value, str):
                triple = (variable, role, value)
                triple = model.deinvert(triple) if value in nodes else triple
                if triple in seen:
                    continue
                seen.add(triple)
            kept.append((role, value))
        branches[:] = kept
    return penman.interpret(tree, model)
