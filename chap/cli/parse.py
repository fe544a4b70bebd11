"""`chap parse`"""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from chap.cli.options import Plugins, note
from chap.errors import DataError
from chap.files import find_files, require_apart

if TYPE_CHECKING:
    from chap.tasks.inputs import Input


def parse(
    models: Annotated[
        list[Path],
        typer.Option(
            "--model", metavar="DIR", help="A folder that `chap train` wrote. Several form an ensemble."
        ),
    ],
    sentences: Annotated[list[str] | None, typer.Argument(help="Sentences, each in quotes.")] = None,
    source: Annotated[
        str | None,
        typer.Option("--input", metavar="FILE", help="A file, folder or pattern; - is standard input."),
    ] = None,
    input_format: Annotated[
        str, typer.Option(metavar="KIND", help="lines, jsonl, penman or sbn. auto goes by the file.")
    ] = "auto",
    field: Annotated[str, typer.Option(help="The field that holds the sentence, in JSON Lines.")] = "text",
    output: Annotated[
        str, typer.Option(metavar="FILE", help="- is standard output. An interrupted file is continued.")
    ] = "-",
    output_format: Annotated[
        str | None,
        typer.Option("--format", metavar="KIND", help="penman, jsonl or sbn. By default, the task's own."),
    ] = None,
    decoder: Annotated[
        str | None, typer.Option(metavar="KIND", help="Such as greedy or mbr. By default, the model's own.")
    ] = None,
    batch_size: Annotated[
        int | None, typer.Option(min=1, help="The most sentences searched together.")
    ] = None,
    window: Annotated[
        int | None, typer.Option(min=1, help="How many sentences to read ahead; 1 answers each line at once.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
    devices: Annotated[int, typer.Option(min=1, help="How many GPUs, or CPU processes, on each node.")] = 1,
    nodes: Annotated[int, typer.Option(min=1, help="How many nodes, under torchrun or SLURM.")] = 1,
    precision: Annotated[str, typer.Option(help="auto, fp32, bf16 or int8.")] = "auto",
    plugins: Plugins = None,
) -> None:
    """Parse sentences. Every input gets one entry, in order.

    Example: chap parse --model runs/smoke "The boy wants to go."
    """
    if bool(sentences) == bool(source):
        raise DataError("give either sentences or --input FILE (- for standard input)")
    window = 1 if source == "-" and sys.stdin.isatty() else window
    require_apart(output, source)
    inputs, total = _read(source, input_format, field, window == 1) if source else _given(sentences or [])

    from chap.parser.bulk import Bulk

    bulk = Bulk(models, device, precision, decoder, batch_size, output_format)
    if devices * nodes == 1 and os.environ.get("WORLD_SIZE", "1") == "1":
        _report(bulk.run(inputs, output, total, window))
        return

    from chap.parser.cluster import Team, launch
    from chap.parser.runtime import choose_device

    team = Team(launch(choose_device(device), devices, nodes, "--", strategy="ddp"))
    bulk.device = str(team.fabric.device)
    if team.fabric.is_global_zero:
        with team.leading():
            _report(bulk.run(inputs, output, total, window, team.map))
    else:
        team.serve(bulk.work)


def _given(sentences: list[str]) -> tuple[Iterator["Input"], int]:
    from chap.tasks.inputs import Input

    for number, sentence in enumerate(sentences, 1):
        if sentence.encode(errors="replace").decode() != sentence:
            raise DataError(f"sentence {number} is not UTF-8")
    return (Input(sentence, {}) for sentence in sentences), len(sentences)


def _read(source: str, kind: str, field: str, eager: bool) -> tuple[Iterator["Input"], int | None]:
    """The inputs. Files are first read through, to count them and to find their faults before any work."""
    from chap.tasks.inputs import read_inputs
    from chap.tasks.notation import sound

    if all(file != "-" and (Path(file).is_file() or not Path(file).exists()) for file in find_files(source)):
        total = sum(1 for _ in sound(read_inputs(source, kind, field)))
        return sound(read_inputs(source, kind, field)), total
    return sound(read_inputs(source, kind, field, eager), endless=True), None


def _report(statuses: Counter[str]) -> None:
    if counts := ", ".join(f"{count} {status}" for status, count in statuses.items() if status != "ok"):
        note(f"{statuses.total()} inputs: {counts}")
