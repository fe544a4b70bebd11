"""The four ways in which files hold sequence box notation.

records    an id, a sentence and a DRS on three lines, and then a blank one
lines      a DRS on each line
tabs       a sentence, a tab and a DRS on each line
comments   a concept on each line, with its words after a %; a blank line or a %%% header ends the DRS
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile, pairwise
from typing import NamedTuple

from chap.errors import DataError
from chap.tasks.drs.inventory import CONCEPT, INDEX, RELATIONS
from chap.tasks.drs.sbn import parse, split

NO_ID = "-"
_WORDS = re.compile(r"%\s*+(.*)\[([0-9]{1,9})-[0-9]+\]\s*")


class Text(NamedTuple):
    """An entry, with the number of its DRS's first line."""

    line: int
    lines: list[str]
    metadata: dict[str, str]
    fault: str = ""


def texts(lines: Sequence[str]) -> Iterator[Text]:
    """Each entry of a file, in whichever layout most of its lines show."""
    numbered = [(number, line.rstrip()) for number, line in enumerate(lines, 1) if line.strip()]
    numbered = [*dropwhile(lambda pair: pair[1].startswith("%"), numbered)]
    if not numbered:
        return
    body = [line for _, line in numbered if not line.startswith("%%%")]

    def most(shown: Iterable[bool]) -> bool:
        return 2 * sum(shown) > len(body)

    if 2 * 3 * sum(_starts_record(lines[number - 1 : number + 2]) for number, _ in numbered) > len(body):
        yield from _records(lines, numbered[0][0] - 1)
    elif most("\t" in line and _starts_drs(line.rpartition("\t")[2]) for line in body):
        for number, line in numbered:
            sentence, _, drs = line.rpartition("\t")
            yield Text(number, [drs], {"snt": sentence.strip()} if sentence else {})
    elif not most(map(_starts_drs, body)):
        yield from _records(lines, numbered[0][0] - 1)
    elif any("%" in line for line in lines) and all(_concepts(line) < 2 for line in body):
        yield from _commented(lines)
    elif all(after > before + 1 for (before, _), (after, _) in pairwise(numbered)):
        yield from (Text(number, [line], {}) for number, line in numbered)
    else:  # a blank line is a failed parse
        first, last = numbered[0][0] if lines[0].startswith("%") else 1, numbered[-1][0]
        yield from (Text(number, [lines[number - 1]], {}) for number in range(first, last + 1))


def recognises(lines: Sequence[str]) -> bool:
    """Whether a fifth of some lines hold a DRS, alone or after a tab."""
    return 5 * sum(_is_drs(line.rstrip().rpartition("\t")[2]) for line in lines) > len(lines)


def _starts_drs(line: str) -> bool:
    first, second, *_ = *line.split(maxsplit=2), "", ""
    return bool(INDEX.fullmatch(second) if first in RELATIONS else CONCEPT.fullmatch(first))


def _concepts(line: str) -> int:
    return sum(CONCEPT.fullmatch(token) is not None for token in split(line)[0])


def _is_drs(line: str) -> bool:
    try:
        return _starts_drs(line) and bool(parse(line))
    except DataError:
        return False


def _starts_record(lines: Sequence[str]) -> bool:
    name, sentence, drs, *_ = *lines, "", ""
    named = len(name.split()) == 1 and not _starts_drs(name)
    return named and not _is_drs(sentence) and (_starts_drs(drs) or drs.startswith("% "))


def _records(lines: Sequence[str], at: int) -> Iterator[Text]:
    while at < len(lines):
        name, sentence, drs, *_ = *(line.strip() for line in lines[at : at + 3]), "", ""
        whole = _starts_record(lines[at : at + 3])
        if whole or (len(name.split()) == 1 and sentence and not _is_drs(sentence) and not _starts_drs(name)):
            yield Text(at + 3, [drs], ({} if name == NO_ID else {"id": name}) | {"snt": sentence})
            at += 2
        elif name:
            yield Text(at + 1, [name], {}, "expected a record: an id, a sentence and a DRS, on three lines")
            while (
                at + 1 < len(lines) and lines[at + 1].strip() and not _starts_record(lines[at + 1 : at + 4])
            ):
                at += 1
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
