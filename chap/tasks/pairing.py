"""Whether two files hold the same sentences in the same order."""

import re
import unicodedata
from collections.abc import Sequence

_NOT_A_WORD = re.compile(r"<[^<>]*>|[\W_]")


def mismatches(first: Sequence[str | None], second: Sequence[str | None]) -> tuple[list[int], bool]:
    """The places whose two sentences have little in common, and whether the files plainly do not line up.

    Tokenisation, case, punctuation and tags make no difference. The files do not line up if most sentences
    differ, or if one that differs stands elsewhere in the other file.
    """
    ours, theirs = ([_letters(sentence or "") for sentence in side] for side in (first, second))
    pairs = {i: (a, b) for i, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a and b}
    unequal = {i: pair for i, pair in pairs.items() if pair[0] != pair[1]}
    unclaimed = {b for _, b in unequal.values()}
    moved = {i for i, (a, _) in unequal.items() if a in unclaimed}
    different = [i for i, pair in unequal.items() if i in moved or _overlap(*pair) < 0.5]
    return different, bool(moved) or 2 * len(different) > len(pairs)


def _letters(sentence: str) -> str:
    return _NOT_A_WORD.sub("", unicodedata.normalize("NFKD", sentence).casefold())


def _overlap(first: str, second: str) -> float:
    ours, theirs = ({text[i : i + 3] for i in range(max(len(text) - 2, 1))} for text in (first, second))
    return len(ours & theirs) / min(len(ours), len(theirs))
