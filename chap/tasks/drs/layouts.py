"""The four ways in which files hold sequence box notation.

records    an id, a sentence and a DRS on three lines, and then a blank one
lines      a DRS on each line
tabs       a sentence, a tab and a DRS on each line
comments   a concept on each line, with its words after a %; a blank line or a %%% header ends the DRS
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from chap.tasks.drs.inventory import CONCEPT, INDEX, RELATIONS
from chap.tasks.drs.sbn import split

NO_ID = "-"
_WORDS = re.compile(r"%\s*+(.*)\[([0-9]{1,9})-[0-9]+\]\s*")


class Text(NamedTuple):
    """An entry, with the number of its DRS's first line."""

    line: int
    lines: list[str]
    metadata: dict[str, str]


def texts(lines: Sequence[str]) -> Iterator[Text]:
    """Each entry of a file, in whichever layout most of its lines show."""
    numbered = [(number, line) for number, line in enumerate(lines, 1) if line.strip()]

    def most(shown: Iterator[bool]) -> bool:
        return 2 * sum(shown) > len(numbered)

    header = any(line.startswith("%%%") for _, line in numbered[:1])
    if not header and most("\t" in line and _starts_drs(line.rpartition("\t")[2]) for _, line in numbered):
        for number, line in numbered:
            sentence, _, drs = line.rpartition("\t")
            yield Text(number, [drs], {"snt": sentence.strip()})
    elif header or most(_starts_drs(line) and bool(split(line)[1]) for _, line in numbered):
        yield from _commented(lines)
    elif most(_starts_drs(line) for _, line in numbered):
        spaced = all(after > before + 1 for (before, _), (after, _) in pairwise(numbered))
        kept = (
            numbered if spaced else enumerate(lines[: numbered[-1][0]], 1)
        )  # a blank line is a failed parse
        yield from (Text(number, [line], {}) for number, line in kept)
    else:
        yield from _records(lines)


def _starts_drs(line: str) -> bool:
    first, second, *_ = *line.split(maxsplit=2), "", ""
    return bool(INDEX.fullmatch(second) if first in RELATIONS else CONCEPT.fullmatch(first))


def _records(lines: Sequence[str]) -> Iterator[Text]:
    at = 0
    while at < len(lines):
        if name := lines[at].strip():
            sentence, drs = [*lines[at + 1 : at + 3], "", ""][:2]
            if not sentence.strip() and not (_starts_drs(drs) or drs.startswith("%")):
                drs, at = "", at - 1  # a line that stands alone, and the next record after it
            yield Text(at + 3, [drs], ({} if name == NO_ID else {"id": name}) | {"snt": sentence.strip()})
            at += 2
        at += 1


def _commented(lines: Sequence[str]) -> Iterator[Text]:
    block: list[str] = []
    for number, line in enumerate([*lines, ""], 1):
        if line.strip() and not line.startswith("%%%"):
            block.append(line)
        elif block:
            found = [words for each in block if (words := _WORDS.fullmatch(split(each)[1]))]
            sentence = " ".join(words[1].strip() for words in sorted(found, key=lambda words: int(words[2])))
            if any(split(each)[0] for each in block):
                yield Text(number - len(block), block, {"snt": sentence} if sentence else {})
            block = []
