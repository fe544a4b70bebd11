"""What each of parsing's shortcuts changes, and what each decoder gains and costs.

    python benchmarks/decoders.py GOLD... --model runs/little-prince --rows reference default "no glance"

Every row parses the same sentences. `same` is the share of its graphs that equal the first row's.
"""

import argparse
import time

from chap import Ensemble, Parser
from chap.tasks import sentence_of

ROWS = {  # the precision, changes to the model's beam or else another decoder, and a batch size
    "default": ("auto", {}, None),
    "reference": ("fp32", {"margin": None}, None),
    "fp32": ("fp32", {}, None),
    "bf16": ("bf16", {}, None),
    "no glance": ("auto", {}, None),
    "batches of 16": ("auto", {}, 16),
    "full beam": ("auto", {"margin": None}, None),
    "margin 2": ("auto", {"margin": 2}, None),
    "margin 1": ("auto", {"margin": 1}, None),
    "margin 0.75": ("auto", {"margin": 0.75}, None),
    "margin 0.5": ("auto", {"margin": 0.5}, None),
    "greedy": ("auto", "greedy", None),
    "mbr": ("auto", "mbr", None),
    "ensemble": ("auto", {}, None),
}


def main():
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("gold", nargs="+", help="FILE, or FILE:N for its first N graphs")
    options.add_argument("--model", action="append", required=True, help="more than one, for the ensemble")
    options.add_argument("--rows", nargs="+", choices=ROWS, default=[*ROWS])
    arguments = options.parse_args()
    first = None
    for row in arguments.rows:
        precision, decoder, batch_size = ROWS[row]
        parser = Parser.load(arguments.model[0], precision=precision)
        task = parser.spec.task
        if row == "ensemble":
            parser = Ensemble([parser, *map(Parser.load, arguments.model[1:])])
        elif row == "no glance":
            parser.stepper([]).network.glance = None
        if isinstance(decoder, dict):
            decoder = parser.spec.decoder.model_copy(update=decoder)
        files = [each.partition(":") for each in arguments.gold]
        gold = [
            task.prepare(graph)
            for path, _, count in files
            for graph in task.read(path)[: int(count or 10**9)]
        ]
        start = time.perf_counter()
        results = parser.parse(map(sentence_of, gold), decoder=decoder, batch_size=batch_size)
        speed, graphs = len(gold) / (time.perf_counter() - start), [result.graph for result in results]
        first = first or graphs
        same = sum(ours == theirs for ours, theirs in zip(graphs, first, strict=True)) / len(gold)
        smatch = task.score(graphs, gold).smatch.f1
        print(f"{row:<14} Smatch {100 * smatch:.2f}  {speed:6.1f} sentences/s  same {same:.1%}", flush=True)


if __name__ == "__main__":
    main()
