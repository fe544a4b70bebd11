"""The target vocabulary: a backbone's sub-words, then tokens for brackets, roles and senses.

    ( want-01 :ARG0-of "Le Mans"      symbols
    (  ␣want  -01  :ARG0  -of  "  ␣Le  ␣Mans  "

A label starts with a sub-word that has a leading space, as it does in a sentence. Added tokens are for
targets only: the same characters in a sentence or inside a string are spelled as text.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from chap.linearize.subwords import Subwords
from chap.linearize.symbols import NO_ANTECEDENT, NO_POINTER, Symbol, Syntax, Tag, Target
from chap.tasks import Task

QUOTE, COLON, INVERSE = Symbol(Tag.LABEL, '"'), Symbol(Tag.ROLE, ":"), Symbol(Tag.PIECE, "-of")


class Move(NamedTuple):
    """A token id with its pointer: one step of a target, or of a search."""

    token: int
    pointer: int = NO_POINTER


class Vocabulary:
    """Turns symbols into ids. `start` holds the ids that the decoder reads before the first symbol."""

    def __init__(self, subwords: Subwords, added: Sequence[Symbol], start: Sequence[int], task: Task) -> None:
        self.subwords, self.added, self.start, self.task = subwords, tuple(added), tuple(start), task
        self.ids = {symbol: i for i, symbol in enumerate(added, len(subwords.pieces))}
        """The id of each added token."""
        self.tokens = [(Tag.LABEL if piece[:1] == b" " else Tag.PIECE, piece) for piece in subwords.pieces]
        """The class and the bytes of every id."""
        self.tokens += [(tag, text.encode()) for tag, text in added]
        self._spellings: dict[tuple[Tag, str], list[int]] = {}

    @classmethod
    def build(
        cls, subwords: Subwords, start: Sequence[int], task: Task, syntax: Syntax, targets: Iterable[Target]
    ) -> Self:
        """A vocabulary with the marks and variables of a syntax, and the roles and senses of some targets."""
        seen = {Symbol(*pair) for target in targets for pair in zip(target.tags, target.symbols, strict=True)}
        roles = {_split_role(text, task)[0] for tag, text in seen if tag is Tag.ROLE}
        senses = {_split_label(text, task)[1] for tag, text in seen if tag is Tag.LABEL} - {""}
        added = [
            *syntax.marks,
            *(Symbol(Tag.VARIABLE, name) for series in syntax.variables for name in series),
            *(QUOTE, COLON, INVERSE),
            *(Symbol(Tag.LABEL, concept) for concept in task.fixed_concepts),
            *(Symbol(Tag.ROLE, role) for role in sorted(roles)),
            *(Symbol(Tag.PIECE, sense) for sense in sorted(senses)),
        ]
        return cls(subwords, list(dict.fromkeys(added)), start, task)

    def __len__(self) -> int:
        return len(self.tokens)

    def origins(self) -> list[list[int]]:
        """For each id that the backbone lacks, the pretrained ids whose mean embedding it starts from."""
        own = self.subwords.pretrained
        texts = [" ?"] * (len(self.subwords.pieces) - own)
        texts += [text if tag is Tag.PIECE else f" {text.rstrip('₁₂')}" for tag, text in self.added]
        return [[i for i in self.subwords.spell(text) if i < own] or list(self.start) for text in texts]

    def spell(self, tag: Tag, text: str) -> list[int]:
        """The ids of one symbol."""
        if (tag, text) not in self._spellings:
            self._spellings[tag, text] = self._spell(tag, text)
        return self._spellings[tag, text]

    def encode(self, target: Target) -> list[Move]:
        """A target as moves. A pointer goes from first sub-word to first sub-word, and counts `start`."""
        moves: list[Move] = []
        firsts: list[int] = []
        may_mention = False
        for tag, symbol, pointer in zip(target.tags, target.symbols, target.pointers, strict=True):
            first, *rest = self.spell(tag, symbol)
            firsts.append(len(self.start) + len(moves))
            default = NO_ANTECEDENT if may_mention and tag is Tag.LABEL else NO_POINTER
            moves += [Move(first, default if pointer == NO_POINTER else firsts[pointer]), *map(Move, rest)]
            may_mention = tag is Tag.ROLE and not target.syntax.variables
        return moves

    def _spell(self, tag: Tag, text: str) -> list[int]:
        if tag is Tag.ROLE:
            stem, ending = _split_role(text, self.task)
            known = self.ids.get(Symbol(tag, stem))
            ids = [self.ids[COLON], *self.subwords.spell(stem[1:])] if known is None else [known]
        elif tag is not Tag.LABEL or text in self.task.fixed_concepts:
            return [self.ids[Symbol(tag, text)]]
        elif len(text) > 1 and text[0] == text[-1] == '"':
            inside = self.subwords.spell(f" {text[1:-1]}") if text[1:-1] else []
            return [self.ids[QUOTE], *inside, self.ids[QUOTE]]
        else:
            stem, ending = _split_label(text, self.task)
            ids = self.subwords.spell(f" {stem}")
        whole = self.ids.get(Symbol(Tag.PIECE, ending))
        return ids + (self.subwords.spell(ending) if whole is None else [whole])


def _split_role(role: str, task: Task) -> tuple[str, str]:
    return (role[:-3], role[-3:]) if task.model.is_role_inverted(role) else (role, "")


def _split_label(label: str, task: Task) -> tuple[str, str]:
    found = task.suffix.search(label, 1) if task.suffix else None
    return (label[: found.start()], found[0]) if found else (label, "")
