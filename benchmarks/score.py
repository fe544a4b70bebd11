"""Smatch against the smatch package and smatchpp's exact solver, in one process, with reading included.

    python benchmarks/score.py PREDICTED GOLD

smatchpp is under the GPL, so CHAP does not depend on it. `pip install smatchpp mip` adds its row.
"""

import argparse
import logging
import re
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import penman
import smatch

from chap.evaluate import score
from chap.tasks import AMR


def chap(predicted, gold):
    return score(AMR().read(predicted), AMR().read(gold), metrics=()).smatch.f1


def command(predicted, gold):
    arguments = [sys.executable, "-m", "chap.cli", "score", predicted, gold]
    return float(subprocess.check_output(arguments, text=True).splitlines()[1].split()[3]) / 100


def smatch_package(predicted, gold):
    with Path(predicted).open(encoding="utf-8") as ours, Path(gold).open(encoding="utf-8") as theirs:
        return next(smatch.score_amr_pairs(ours, theirs))[2]


def smatchpp(predicted, gold):
    from smatchpp import Smatchpp, eval_statistics, solvers
    from smatchpp.formalism.generic.tools import GenericStandardizer

    def read(path):
        text = re.sub(r"(?m)^#.*\n", "", Path(path).read_text(encoding="utf-8"))
        return [entry for entry in text.split("\n\n") if entry.strip()]

    printer = eval_statistics.ResultPrinter(score_type="micro", do_bootstrap=False)
    measure = Smatchpp(
        alignmentsolver=solvers.ILP(), graph_standardizer=GenericStandardizer(), printer=printer
    )
    return measure.score_corpus(read(predicted), read(gold))[0]["main"]["F1"]["result"] / 100


def timed(function, *arguments):
    """The best of three runs, or of fewer if they take long."""
    times = []
    while len(times) < 3 and sum(times) < 10:
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def large_graph(errors, rng):
    """The same 300 nodes each time, with a share of the labels and attachments drawn again."""
    fixed, triples = Random(0), []

    def draw(low, high):
        right = fixed.randrange(low, high)
        return rng.randrange(low, high) if rng.random() < errors else right

    for i in range(300):
        triples.append((f"v{i}", ":instance", f"c{draw(0, 100)}"))
        if i:
            triples.append((f"v{draw(max(i - 8, 0), i)}", f":ARG{draw(0, 6)}", f"v{i}"))
    return penman.Graph(triples)


def main():
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("files", nargs=2)
    files = options.parse_args().files
    logging.disable(logging.WARNING)
    rows = {"CHAP": chap, "chap score, nine metrics, with start-up": command, "smatch": smatch_package}
    if find_spec("smatchpp"):
        rows["smatchpp, exact"] = smatchpp
    results = {name: timed(function, *files) for name, function in rows.items()}
    for name, (seconds, f1) in results.items():
        print(
            f"{name:<42}{seconds:8.3f} s  F1 {100 * f1:.2f}  {results['smatch'][0] / seconds:6.1f} x smatch"
        )
    with TemporaryDirectory() as folder:
        copies = [Path(folder, name) for name in ("predicted", "gold")]
        for copy, file in zip(copies, files, strict=True):
            copy.write_bytes((Path(file).read_bytes() + b"\n\n") * 10)
        print(f"{'CHAP, ten times the corpus':<42}{timed(chap, *copies)[0]:8.3f} s")
    seconds, report = timed(score, [large_graph(0.2, Random(1))], [large_graph(0, Random(2))])
    print(f"{'CHAP, two 300-node graphs, nine metrics':<42}{seconds:8.3f} s  not proved: {[*report.bounds]}")


if __name__ == "__main__":
    main()
