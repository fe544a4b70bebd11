"""`chap score`"""

import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from chap.cli.options import Plugins, note
from chap.errors import DataError
from chap.files import printable

if TYPE_CHECKING:
    import penman

    from chap.evaluate import Pair, Report
    from chap.tasks import Task


def score(
    predicted: Annotated[str, typer.Argument(help="The parser's graphs; - is standard input.")],
    gold: Annotated[str, typer.Argument(help="The reference graphs, in the same order.")],
    kind: Annotated[
        str, typer.Option("--task", metavar="KIND", help="The kind of graph, such as drs.")
    ] = "amr",
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON, with scores from 0 to 1.")] = False,
    against: Annotated[
        str | None, typer.Option(metavar="FILE", help="Other predictions, for a paired test.")
    ] = None,
    errors: Annotated[
        int, typer.Option(min=-1, metavar="N", help="Show the N worst sentences; -1 shows all.")
    ] = 0,
    smatch_only: Annotated[
        bool, typer.Option("--smatch-only", help="Skip the fine-grained metrics.")
    ] = False,
    ignore_wiki: Annotated[bool, typer.Option("--ignore-wiki", help="Leave out :wiki links.")] = False,
    root_concept: Annotated[
        bool,
        typer.Option("--root-concept", help="Put the root's concept in the root triple, as older tools do."),
    ] = False,
    solver: Annotated[str, typer.Option(help="exact, or smatch for that package's hill climber.")] = "exact",
    ignore_sentences: Annotated[
        bool, typer.Option("--ignore-sentences", help="Score even if the files' sentences do not line up.")
    ] = False,
    seed: Annotated[int, typer.Option(min=0, help="For the interval and the paired test.")] = 0,
    plugins: Plugins = None,
) -> None:
    """Score predicted graphs against gold ones.

    Example: chap score out.amr gold.amr --ignore-wiki --errors 5
    """
    from chap import evaluate
    from chap.tasks import Task

    if [predicted, gold, against].count("-") > 1:
        raise DataError("only one of the files can be standard input")
    task = Task.named(kind)
    references = task.read(gold)
    settings = {"solver": solver, "root_concept": root_concept, "ignore_wiki": ignore_wiki}

    def report_on(path: str, metrics: list[str]) -> "Report":
        graphs = _predictions(task, path, references, gold, ignore_sentences)
        report = task.score(graphs, references, metrics=metrics, **settings)
        if report.empty:
            note(f"{path}: {len(report.empty)} of {len(graphs)} entries are ill-formed or empty")
        return report

    report = report_on(predicted, list(evaluate.METRICS) if task.fine_grained and not smatch_only else [])
    record: dict[str, Any] = report.as_dict() | {"empty": [index + 1 for index in report.empty]}
    record["ill_formed"] = len(report.empty)
    record["smatch"]["interval"] = evaluate.interval(report, seed=seed)
    if against:
        other = report_on(against, [])
        record["against"] = {"smatch": other.as_dict()["smatch"]}
        record["against"] |= evaluate.compare(report, other, seed=seed)._asdict()
    if errors:
        worst = report.worst()[: errors if errors > 0 else None]
        record["errors"] = [_describe(pair, references[pair.index]) for pair in worst]
    print(json.dumps(record) if as_json else printable("\n".join(_lines(record, report))))


def _predictions(
    task: "Task", path: str, references: list["penman.Graph"], gold: str, ignore_sentences: bool
) -> list["penman.Graph | None"]:
    from chap.tasks import Malformed, sentence_of
    from chap.tasks.pairing import mismatches

    entries = list(task.entries(path))
    for number, entry in enumerate(entries, 1):
        if isinstance(entry, Malformed):
            note(str(entry))
        elif entry != task.empty() and (fault := task.fault(entry)):
            note(f"{path}, entry {number}: {fault}")
    if len(entries) != len(references):
        raise DataError(
            f"{path} and {gold} differ in length: {len(entries)} against {len(references)} entries"
        )
    ours, theirs = ([sentence_of(entry) for entry in side] for side in (entries, references))
    different, plainly = ([], False) if ignore_sentences else mismatches(ours, theirs)
    if different:
        first = different[0]
        both = f"{ours[first]!r:.80} and {theirs[first]!r:.80}"
        detail = f"{len(different)} differ, first in entry {first + 1}: {both}"
        if plainly:
            raise DataError(
                f"the sentences of {path} and {gold} do not line up; {detail}. "
                "Put them in one order, or pass --ignore-sentences."
            )
        note(f"of the sentences in {path} and {gold}, {detail}")
    return [None if isinstance(entry, Malformed) else entry for entry in entries]


def _describe(pair: "Pair", gold: "penman.Graph") -> dict[str, Any]:
    from chap.tasks import sentence_of

    place = {"entry": pair.index + 1, "id": gold.metadata.get("id"), "text": sentence_of(gold)}
    return (
        place
        | pair.counts.as_dict()
        | {"missing": pair.missing, "extra": pair.extra, "alignment": pair.alignment}
    )


def _lines(record: dict[str, Any], report: "Report") -> list[str]:
    from chap.evaluate import METRICS, Counts

    def percent(share: float | None) -> str:
        return "-" if share is None else f"{100 * share:.2f}"

    row = "{:<15}{:>10}{:>8}{:>8}{:>10}{:>11}{:>8}".format
    lines = [row("", "Precision", "Recall", "F1", "Matched", "Predicted", "Gold")]
    for name in report.metrics:
        shares = (percent(record[name][key]) for key in ("precision", "recall", "f1"))
        lines.append(row(METRICS[name].title, *shares, *(record[name][key] for key in Counts._fields)))
    lines += ["", f"{record['sentences']} sentences, {record['ill_formed']} ill-formed; {report.scoring}."]
    lines.append("95% interval of Smatch: {} to {}.".format(*map(percent, record["smatch"]["interval"])))
    for name, bound in report.bounds.items():
        lines.append(
            f"{METRICS[name].title}: a pair passed the work limit, so the exact F1 is between "
            f"{percent(report.metrics[name].f1)} and {percent(bound.f1)}."
        )
    if other := record.get("against"):
        low, high = map(percent, other["interval"])
        lines.append(
            f"Against the other file's {percent(other['smatch']['f1'])}: {100 * other['difference']:+.2f} "
            f"(95% interval {low} to {high}), p = {other['p_value']:.4f}."
        )
    for error in record.get("errors", ()):
        lines += ["", f"Entry {error['entry']}, F1 {percent(error['f1'])}: {error['text'] or ''}"]
        for side in ("missing", "extra"):
            lines += [f"  {side:<8}{role}({source}, {target})" for source, role, target in error[side]]
    return lines
