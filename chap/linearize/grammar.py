"""The grammar: which moves may follow a prefix, so that every path ends in a valid graph.

A valid graph is rooted and connected, repeats no triple, reads back from PENMAN, and fits the length budget.
No move is offered that leaves no such completion, so search needs no repair step.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import penman

from chap.errors import DataError
from chap.linearize.lexicon import Lexicon, Place, TokenSet, characters
from chap.linearize.machine import Edge, Slot, State
from chap.linearize.symbols import NO_ANTECEDENT, NO_POINTER, Symbol, Syntax, Tag
from chap.linearize.vocabulary import INVERSE, QUOTE, Move, Vocabulary
from chap.tasks import MAX_DEPTH

__all__ = ["Choices", "Grammar", "Prefix", "TokenSet"]


class Prefix(NamedTuple):
    """The start of a target, as sub-word ids, with the stack machine's state after it."""

    state: State
    tokens: tuple[int, ...]
    """Every id so far, the start tokens included."""
    limit: int
    """The length by which the graph must be closed."""
    forced: tuple[int, ...] = ()
    """The ids that must come next. They carry no loss and no score."""
    pending: bytes = b""
    """The bytes of an unfinished character."""
    quoted: bool = False
    closing: bool = False
    """Whether a limit is so near that only moves which end the graph are offered."""


class Choices(NamedTuple):
    """The legal moves: any token of a set with that set's pointer, and some single moves."""

    sets: list[tuple[TokenSet, int]]
    moves: list[Move]

    def all(self) -> list[Move]:
        """Every legal move, one by one."""
        return [Move(token, to) for tokens, to in self.sets for token in tokens.ids.tolist()] + self.moves


class Grammar:
    """The stack machine of one syntax, driven by the ids of one vocabulary."""

    def __init__(self, syntax: Syntax, vocabulary: Vocabulary) -> None:
        self.syntax, self.vocabulary, self.task = syntax, vocabulary, vocabulary.task
        self._lexicon = Lexicon(vocabulary)
        self._quote = vocabulary.ids[QUOTE]
        self._capacity = syntax.capacity or float("inf")
        self._fixed = {vocabulary.ids[Symbol(Tag.LABEL, concept)] for concept in self.task.fixed_concepts}
        self._node = len(syntax.head) + len(syntax.tail) + 2 * self.task.needs_suffix
        self._first_edge = (self._node + 2) * self.task.needs_edge
        self.shortest = self._node + self._first_edge
        """The smallest budget, within which a graph can surely be closed."""

    def start(self, budget: int = 1 << 30) -> Prefix:
        """The empty prefix of a target that may have `budget` moves."""
        if budget < self.shortest:
            raise DataError(f"a graph needs a budget of at least {self.shortest} tokens")
        tokens = self.vocabulary.start
        state = State.start(self.syntax, len(tokens))
        return self._prefix(state, tokens, len(tokens) + budget, (), b"", False, False)

    def advance(self, prefix: Prefix, move: Move) -> Prefix:
        """The prefix after one more move."""
        token, pointer = move
        tag, data = self.vocabulary.tokens[token]
        if prefix.tokens[-1] == self._quote if prefix.quoted else tag is Tag.LABEL:
            data = data.removeprefix(b" ")
        text, pending = characters(prefix.pending + data)
        pointer = NO_POINTER if pointer == NO_ANTECEDENT else pointer
        state = prefix.state.advance(Tag.PIECE if prefix.quoted else tag, text, pointer)
        forced = prefix.forced[1:]
        if pointer != NO_POINTER and state.slot is Slot.MENTION:  # the rest of its concept follows
            node = state.nodes[state.edges[-1].target]  # type: ignore[index]
            forced = prefix.tokens[node.mentions[0] + 1 : node.mentions[0] + node.width]
        quoted = prefix.quoted ^ (token == self._quote)
        return self._prefix(
            state, (*prefix.tokens, token), prefix.limit, forced, pending, quoted, prefix.closing
        )

    def run(self, moves: Iterable[Move]) -> Iterator[Prefix]:
        """The empty prefix, and then the prefix after each move."""
        yield (prefix := self.start())
        for move in moves:
            yield (prefix := self.advance(prefix, move))

    def graph(self, prefix: Prefix) -> penman.Graph:
        """The graph of a finished prefix."""
        if not prefix.state.finished:
            raise DataError("the target ends before its root is closed")
        return self.task.unpack(penman.interpret(prefix.state.tree(), self.task.model))

    def decode(self, moves: Iterable[Move]) -> penman.Graph:
        """The graph that some moves spell: the inverse of `Vocabulary.encode` after `Form.encode`."""
        return self.graph(deque(self.run(moves), maxlen=1)[0])

    def choices(self, prefix: Prefix) -> Choices:
        """The legal moves. There is at least one until the graph is finished."""
        choices = Choices([], [])
        if prefix.forced:
            choices.moves.append(Move(prefix.forced[0]))
        elif self._continue_label(prefix, choices):
            state = prefix.state
            if state.due:
                self._begin(state.due[0], prefix, NO_POINTER, choices)
            elif state.slot is Slot.ROLE:
                self._value(prefix, choices)
            elif state.frames:
                bare = self._first_edge and not state.edges
                choices.moves.extend(() if bare else self._closings(state))
                if bare or not prefix.closing:
                    allowed = self.task.roles(state.nodes[state.frames[-1]].concept)
                    roles = self._lexicon.roles(allowed)
                    choices.sets.extend([(roles, NO_POINTER)] if len(roles.ids) else ())
        return choices

    def _prefix(
        self,
        state: State,
        tokens: tuple[int, ...],
        limit: int,
        forced: tuple[int, ...],
        pending: bytes,
        quoted: bool,
        closing: bool,
    ) -> Prefix:
        if state.due and state.due[0].text and state.text is None:
            forced = (self.vocabulary.ids[state.due[0]],)
        if not closing and not forced and not state.finished:
            full = len(state.frames) >= MAX_DEPTH or len(state.nodes) >= self._capacity
            closing = full or self._slack(state, limit) <= 0
        return Prefix(state, tokens, limit, forced, pending, quoted, closing)

    def _slack(self, state: State, limit: int) -> int:
        """The tokens to spare if the worst move came next and the graph were then closed.

        The worst move leaves three bytes of a character, a quote and a whole node to write. A constant may
        also need one digit for each sibling that it would repeat.
        """
        owed = len(state.due) + len(self.syntax.tail) * len(state.frames) + 4 + self._node
        owed += 0 if state.edges else self._first_edge
        if state.slot is Slot.ROLE or state.slot is Slot.CONSTANT:
            source, role, _ = state.edges[-1]
            owed += sum(edge.role == role and edge.source == source for edge in state.edges) - 1
        return limit - state.length - owed

    def _continue_label(self, prefix: Prefix, choices: Choices) -> bool:
        """Offer the sub-words that extend the current role or label, and say whether it may end here."""
        state, text = prefix.state, prefix.state.text
        if text is None or (text[:1] == '"' and not prefix.quoted) or prefix.tokens[-1] in self._fixed:
            return True
        if state.slot is Slot.ROLE and (allowed := self.task.roles(state.nodes[state.frames[-1]].concept)):
            if text + INVERSE.text in allowed and not (prefix.closing and text in allowed):
                choices.moves.append(Move(self.vocabulary.ids[INVERSE]))
            return text in allowed
        if prefix.quoted:
            escaped = (len(text) - len(text.rstrip("\\"))) % 2
            place = Place.ESCAPED if escaped else Place.STRING
            whole = not escaped and self._may_end(state, text + '"')
        else:
            place = Place.BARE if text else Place.AFTER_SPACE
            whole = bool(text) and self._may_end(state, text)
        whole = whole and not prefix.pending
        if prefix.pending or not prefix.closing:
            choices.sets.append((self._lexicon.fitting(place, prefix.pending, prefix.closing), NO_POINTER))
        elif not whole:
            concept = state.slot is Slot.CONCEPT and self.task.needs_suffix
            choices.sets.append((self._lexicon.suffixes if concept else self._lexicon.digits, NO_POINTER))
        if whole and prefix.quoted:
            choices.moves.append(Move(self._quote))
        return whole and not prefix.quoted

    def _may_end(self, state: State, text: str) -> bool:
        if state.slot is Slot.ROLE:
            return self.task.allows_role(text)
        if state.slot is Slot.CONCEPT:
            return not self.task.needs_suffix or self.task.allows_concept(text)
        return state.edges[-1]._replace(target=text) not in state.edges[:-1]

    def _begin(self, symbol: Symbol, prefix: Prefix, pointer: int, choices: Choices) -> None:
        """Offer the first token of a symbol in a node's head."""
        ids = self.vocabulary.ids
        if symbol.tag is Tag.LABEL:
            edges = prefix.state.edges
            if concept := self.task.fixed_concept(edges[-1].role if edges else None):
                choices.moves.append(Move(ids[Symbol(Tag.LABEL, concept)], pointer))
            else:
                self._label(prefix, pointer, choices, quotes=not self.task.needs_suffix)
        elif symbol.tag is Tag.VARIABLE:
            fresh = self.syntax.fresh({node.variable for node in prefix.state.nodes.values()})
            choices.moves.extend(Move(ids[Symbol(Tag.VARIABLE, name)]) for name in fresh)
        else:
            choices.moves.append(Move(ids[symbol]))

    def _label(self, prefix: Prefix, pointer: int, choices: Choices, quotes: bool) -> None:
        choices.sets.append((self._lexicon.fitting(Place.WORD, hurry=prefix.closing), pointer))
        if quotes and not prefix.closing:
            choices.moves.append(Move(self._quote, pointer))

    def _value(self, prefix: Prefix, choices: Choices) -> None:
        """Offer what may follow a role: a new node, a constant, or a mention that repeats no triple."""
        state, first = prefix.state, self.syntax.head[0]
        unlinked = NO_POINTER if self.syntax.variables else NO_ANTECEDENT
        self._begin(first, prefix, unlinked, choices)
        if prefix.closing:
            return
        source, role, _ = state.edges[-1]
        if first.tag is not Tag.LABEL and self.task.allows_constant(role):
            self._label(prefix, unlinked, choices, quotes=True)
        inverse = self.task.model.invert_role(role)
        linked = {to for at, written, to in state.edges if at == source and written == role}
        linked |= {at for at, written, to in state.edges if to == source and written == inverse}
        slack = self._slack(state, prefix.limit)
        concepts = {start: node.concept for start, node in state.nodes.items()}
        for start in sorted(self.task.linkable(concepts, state.edges)):
            node = state.nodes[start]
            if start not in linked and node.variable:
                choices.moves.append(Move(self.vocabulary.ids[Symbol(Tag.VARIABLE, node.variable)]))
            elif start not in linked and node.width <= slack + self._node:
                choices.moves.append(Move(prefix.tokens[node.mentions[0]], node.mentions[-1]))

    def _closings(self, state: State) -> Iterator[Move]:
        """Close the innermost node or, with `■`, an outer one if the labels since can all be constants."""
        symbol = self.syntax.tail[0]
        token = self.vocabulary.ids[symbol]
        yield Move(token, state.frames[-1] if symbol.tag is Tag.REDUCE else NO_POINTER)
        if symbol.tag is Tag.REDUCE and self.syntax.head[0].tag is Tag.LABEL:
            for outer, inner in zip(state.frames[-2::-1], state.frames[:0:-1], strict=True):
                role = next(edge.role for edge in state.edges if edge.target == inner)
                if len(state.nodes[inner].mentions) > 1 or not self.task.allows_constant(role):
                    return
                if self._distinct(state.reduced(outer)[1]):
                    yield Move(token, outer)

    def _distinct(self, edges: tuple[Edge, ...]) -> bool:
        return len({self.task.model.deinvert(edge) for edge in edges}) == len(edges)
