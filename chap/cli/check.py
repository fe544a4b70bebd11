"""`chap check`"""

import json
from typing import Annotated

import typer

from chap.cli.options import Plugins, note
from chap.errors import DataError


def check(
    paths: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Files, folders or patterns; - is standard input.")
    ],
    task: Annotated[str, typer.Option(metavar="KIND", help="The kind of graph.")] = "amr",
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON.")] = False,
    plugins: Plugins = None,
) -> None:
    """Validate and describe a corpus. Any malformed entry is listed, and the exit status is then 2.

    Example: chap check 'amrs/split/training/*.txt'
    """
    from chap.tasks import Malformed, Task
    from chap.tasks.survey import Survey

    reader, survey = Task.named(task), Survey()
    for path in paths:
        for entry in reader.entries(path):
            survey.add(entry)
            if (
                not isinstance(entry, Malformed)
                and entry != reader.empty()
                and (fault := reader.fault(entry))
            ):
                note(f"{path}, graph {survey.nodes.total()}: {fault}")
    counts = survey.as_dict()
    if not counts["entries"]:
        raise DataError(f"{', '.join(paths)} holds no graphs")
    if as_json:
        errors = [{"file": each.source, "line": each.line, "cause": each.cause} for each in survey.malformed]
        print(json.dumps({**counts, "errors": errors}))
    else:
        print("\n".join(f"{name.replace('_', ' '):<18}{count:>9}" for name, count in counts.items()))
    if survey.malformed:
        raise DataError("\n".join(map(str, survey.malformed)))
