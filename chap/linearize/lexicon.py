"""Which sub-words keep a label readable.

Sub-words are bytes, so one may end inside a character, or after a backslash. A label stays valid if search
is offered only the sub-words that can still become UTF-8 that PENMAN allows in that place.
"""

import codecs
import re
from collections.abc import Iterable
from enum import Enum
from functools import cached_property

import numpy as np

from chap.linearize.symbols import Tag
from chap.linearize.vocabulary import INVERSE, Vocabulary

_CONTROL = r"\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff"
_BARE = rf'[^\s"()/:~{_CONTROL}]*'
_INSIDE = rf'(?:[^"\\{_CONTROL}]|\\[^{_CONTROL}])*\\?'


class Place(Enum):
    """Where in a label a sub-word goes, with the text that may stand there."""

    WORD = re.compile(rf" (?!#){_BARE}")
    AFTER_SPACE = re.compile(rf"(?!#){_BARE}")  # a leading # would start a comment
    BARE = re.compile(_BARE)
    STRING = re.compile(_INSIDE)
    ESCAPED = re.compile(rf"(?:[^{_CONTROL}]{_INSIDE})?")


class TokenSet:
    """Some token ids. Sets are shared and compared by identity, so search can batch hypotheses by set."""

    def __init__(self, ids: Iterable[int]) -> None:
        self.ids = np.fromiter(ids, dtype=np.int64)


def characters(data: bytes) -> tuple[str, bytes]:
    """The whole characters in `data`, and the start of an unfinished one. Raises if it cannot be UTF-8."""
    text, used = codecs.utf_8_decode(data, "strict", False)
    if b"\xed\xa0" <= data[used:] < b"\xee":  # the start of a surrogate, which Python lets through
        data.decode()
    return text, data[used:]


class Lexicon:
    """The token sets of a vocabulary, each worked out on first use."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._sets: dict[tuple[Place, bytes, bool], TokenSet] = {}
        self._roles: dict[frozenset[str] | None, TokenSet] = {}

    def roles(self, allowed: frozenset[str] | None) -> TokenSet:
        """The tokens that start a role, or one of some roles."""
        if allowed not in self._roles:
            tokens = [(text, i) for (tag, text), i in self._vocabulary.ids.items() if tag is Tag.ROLE]
            self._roles[allowed] = TokenSet(
                i for text, i in tokens if allowed is None or {text, text + INVERSE.text} & allowed
            )
        return self._roles[allowed]

    @cached_property
    def suffixes(self) -> TokenSet:
        """The tokens that end a concept, such as senses."""
        tokens = self._vocabulary.ids.items()
        return TokenSet(i for symbol, i in tokens if symbol.tag is Tag.PIECE and symbol != INVERSE)

    @cached_property
    def digits(self) -> TokenSet:
        """The ten digits, which may continue any label."""
        pieces = enumerate(self._vocabulary.subwords.pieces)
        return TokenSet(i for i, piece in pieces if len(piece) == 1 and piece.isdigit())

    def fitting(self, place: Place, pending: bytes = b"", hurry: bool = False) -> TokenSet:
        """The sub-words that fit a place after the `pending` bytes of an unfinished character.

        In a `hurry`, only those that need no new character after them.
        """
        key = (place, pending, hurry)
        if key not in self._sets:
            tokens = self._continuations if pending else self._candidates(place)
            self._sets[key] = TokenSet(i for i, piece in tokens if _fits(place, pending, piece, hurry))
        return self._sets[key]

    def _candidates(self, place: Place) -> list[tuple[int, bytes]]:
        tokens = list(enumerate(self._vocabulary.subwords.pieces))
        if place in (Place.BARE, Place.AFTER_SPACE):
            tokens += [
                (i, text.encode()) for (tag, text), i in self._vocabulary.ids.items() if tag is Tag.PIECE
            ]
        return [(i, piece) for i, piece in tokens if piece and (place is not Place.WORD or piece[0] == 32)]

    @cached_property
    def _continuations(self) -> list[tuple[int, bytes]]:
        pieces = enumerate(self._vocabulary.subwords.pieces)
        return [(i, piece) for i, piece in pieces if b"\x80" <= piece < b"\xc0"]


def _fits(place: Place, pending: bytes, piece: bytes, hurry: bool) -> bool:
    try:
        text, unfinished = characters(pending + piece)
    except UnicodeDecodeError:
        return False
    if hurry and (len(piece) > 1 if pending else bool(unfinished) or text == " "):
        return False
    return place.value.fullmatch(text) is not None
