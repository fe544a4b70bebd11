"""`chap parse`"""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TextIO

import typer

from chap.cli.options import Plugins
from chap.errors import DataError
from chap.files import printable, read_lines, replacing

if TYPE_CHECKING:
    from chap.parser import Result


class Format(StrEnum):
    PENMAN = "penman"
    JSONL = "jsonl"


def parse(
    model: Annotated[Path, typer.Option(metavar="DIR", help="A folder that `chap train` wrote.")],
    sentences: Annotated[list[str] | None, typer.Argument(help="Sentences, each in quotes.")] = None,
    source: Annotated[
        str | None, typer.Option("--input", metavar="FILE", help="One sentence a line; - is standard input.")
    ] = None,
    output: Annotated[str, typer.Option(metavar="FILE", help="- is standard output.")] = "-",
    output_format: Annotated[Format, typer.Option("--format")] = Format.PENMAN,
    decoder: Annotated[
        str | None, typer.Option(metavar="KIND", help="Such as greedy. By default, the model's own.")
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="The most sentences searched together.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    precision: Annotated[str, typer.Option(help="auto, fp32 or bf16.")] = "auto",
    plugins: Plugins = None,
) -> None:
    """Parse sentences. Every input gets one entry, in order.

    Example: chap parse --model runs/smoke "The boy wants to go."
    """
    texts = _inputs(sentences, source, output)
    with _opened(output) as file:
        from chap.decode import Decoder
        from chap.parser import Parser
        from chap.progress import progress_bar

        chosen = Decoder.named(decoder) if decoder else None
        parser = Parser.load(model, device, precision)  # type: ignore[arg-type]
        with progress_bar() as bar:
            row = bar.add_task("parsing", total=len(texts))
            results = parser.parse(
                texts, decoder=chosen, batch_size=batch_size, progress=lambda done: bar.advance(row, done)
            )
        for result in results:
            text = f"{result.entry()}\n\n" if output_format is Format.PENMAN else f"{_json(result)}\n"
            file.write(printable(text) if file.isatty() else text)
    if unusual := Counter(result.status for result in results if result.status != "ok"):
        counts = ", ".join(f"{count} {status}" for status, count in unusual.items())
        typer.echo(f"{len(results)} inputs: {counts}", err=True)


def _inputs(sentences: list[str] | None, source: str | None, output: str) -> list[str]:
    if bool(sentences) == bool(source):
        raise DataError("give either sentences or --input FILE (- for standard input)")
    if not source:
        for number, sentence in enumerate(sentences or (), 1):
            if sentence.encode(errors="replace").decode() != sentence:
                raise DataError(f"sentence {number} is not UTF-8")
        return sentences or []
    lines = read_lines(source)
    if "-" not in (source, output) and Path(output).exists() and Path(output).samefile(source):
        raise DataError(f"{output} is both the input and the output")
    return lines


@contextmanager
def _opened(output: str) -> Iterator[TextIO]:
    if output == "-":
        yield sys.stdout
    else:
        with replacing(output) as draft, draft.open("w", encoding="utf-8", newline="\n") as file:
            yield file


def _json(result: "Result") -> str:
    fields: dict[str, Any] = {name: getattr(result, name) for name in ("text", "status", "penman", "score")}
    return json.dumps(fields)
