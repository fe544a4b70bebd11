"""The sentences to parse, from plain lines, JSON Lines or a PENMAN corpus."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from chap.errors import SpecError
from chap.files import PathLike, find_files, read_lines
from chap.spec import unknown
from chap.tasks.base import Task
from chap.tasks.notation import NO_SENTENCE, Malformed, read_sentences, sentence_of

_HEAD = 200  # lines, within which a file shows its format
_SENTENCE = re.compile(r"\s*#(.*\s)?::(snt|tok)(\s|$)")
_GRAPH = re.compile(r"\s*\(\s*[a-z]+[0-9]*\s*/\s+[^\s()]+\s*(:[A-Za-z]|\)?\s*$)")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*("[^"]*"\s*:|\}?\s*$)|\s*\[\s*$')


class Input(NamedTuple):
    """A sentence, and the fields that pass through to its entry."""

    text: str
    fields: dict[str, Any]


def read_inputs(
    path: PathLike, kind: str = "auto", field: str = "text", eager: bool = False
) -> Iterator[Input | Malformed]:
    """Each input of a file, folder or pattern, lazily.

    `kind` is `lines`, `jsonl`, `penman`, a task's notation, or `auto`. In JSON, `field` holds the sentence.
    If `eager`, a line is not held back until more have come, unless it may be a corpus's header.
    """
    tasks = {task.notation: task for task in Task.kinds().values() if task.notation != "penman"}
    if kind not in (kinds := ("auto", "lines", "jsonl", "penman", *tasks)):
        raise SpecError(unknown("input format", kind, kinds))
    for file in find_files(path):
        lines, found, extension = read_lines(file), kind, Path(file).suffix[1:]
        if kind == "auto" and extension in ("jsonl", *tasks):
            found = extension
        elif kind == "auto":
            head = list(islice(lines, 1 if eager else _HEAD))
            if eager and head and head[0].startswith("# ") and not _SENTENCE.match(head[0]):
                head += islice(lines, _HEAD)
            found = next((name for name, task in tasks.items() if task.recognises(head)), _recognise(head))
            lines = chain(head, lines)
        if found == "penman":
            yield from _from_corpus(read_sentences(lines), str(file))
        elif found in tasks:
            entries = tasks[found]().decode(lines, str(file))
            yield from _from_corpus(
                ((at, sentence_of(each), each.metadata) for at, each in entries), str(file)
            )
        elif found == "jsonl":
            yield from (_from_json(line, field, str(file), number) for number, line in enumerate(lines, 1))
        else:
            yield from (Input(line, {}) for line in lines)


def _recognise(head: list[str]) -> str:
    text = (line for line in head if _SENTENCE.match(line) or line.strip()[:1] not in ("", "#"))
    first = next(text, "")
    shown = [[pattern.match(line) for line in head] for pattern in (_SENTENCE, _GRAPH)]
    if _SENTENCE.match(first) or _GRAPH.match(first) or all(map(any, shown)):
        return "penman"
    return "jsonl" if _JSON.match(first) else "lines"


def _from_corpus(
    entries: Iterable[tuple[int, str | None, dict[str, str]]], source: str
) -> Iterator[Input | Malformed]:
    for line, sentence, metadata in entries:
        if sentence is None:
            yield Malformed(source, line, NO_SENTENCE, metadata)
        else:
            yield Input(sentence, {"id": metadata["id"]} if "id" in metadata else {})


def _from_json(line: str, field: str, source: str, number: int) -> Input | Malformed:
    if not line.strip():
        return Input("", {})
    try:
        record = json.loads(line)
    except (ValueError, RecursionError) as error:
        cause = f"this is not JSON ({getattr(error, 'msg', 'it is too deep or too long')})"
        return Malformed(source, number, f"{cause}; for plain text, use --input-format lines", {})
    if not isinstance(record, dict):
        cause = f"expected a JSON object with the field {field!r}"
    elif field not in record:
        cause = f"there is no field {field!r} among {[*record]!s:.200}; name the sentence's with --field"
    elif not isinstance(record[field], str | None):
        cause = f"the field {field!r} is not a string"
    else:
        return Input((record.pop(field) if field == "text" else record[field]) or "", record)
    return Malformed(source, number, cause, {})
