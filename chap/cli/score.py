"""`chap score`"""

import json
from typing import Annotated

import typer

from chap.files import printable


def score(
    predicted: Annotated[str, typer.Argument(help="The parser's graphs; - is standard input.")],
    gold: Annotated[str, typer.Argument(help="The reference graphs, in the same order.")],
    ignore_wiki: Annotated[bool, typer.Option("--ignore-wiki", help="Leave out :wiki links.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON, with scores from 0 to 1.")] = False,
) -> None:
    """Score predicted graphs against gold ones.

    Example: chap score out.amr gold.amr --json
    """
    from chap.evaluate import Triples, smatch
    from chap.tasks import AMR, Malformed

    task = AMR()
    entries, references = task.entries(predicted), task.read(gold)
    prepare = task.prepare if ignore_wiki else lambda graph: graph
    for entry in entries:
        if isinstance(entry, Malformed):
            typer.echo(printable(f"{entry}; it matches nothing"), err=True)
    counts = smatch(
        [Triples() if isinstance(entry, Malformed) else task.triples(prepare(entry)) for entry in entries],
        [task.triples(prepare(graph)) for graph in references],
    )
    if as_json:
        print(json.dumps({"smatch": counts.as_dict()}))
    else:
        print(
            f"Smatch  P {100 * counts.precision:.2f}  R {100 * counts.recall:.2f}  F1 {100 * counts.f1:.2f}"
        )
