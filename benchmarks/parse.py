"""Parsing speed against transformers' `generate` and CTranslate2, in one run.

    python benchmarks/parse.py INPUT --model runs/little-prince --peer runs/peer

`peer.py` makes the peers' model, and `pip install ctranslate2` adds its rows on a CPU. The peers get their
sentences tokenised and sorted by length, stop at a tighter length limit than CHAP's, and build no graphs.
If INPUT holds graphs, each row also gets its Smatch, in which a peer's unreadable graph matches nothing.
"""

import argparse
import logging
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers

from chap import ChapError, Parser
from chap.linearize import Move
from chap.parser import storage
from chap.tasks import AMR
from chap.tasks.inputs import read_inputs

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
MODES = {"beam": (4, None), "greedy": (1, None), "single": (4, 1)}  # the width, and a forced batch size


def in_batches(translate, sources, size, workers=1):
    """Each source's output, from batches of similar length, longest first."""
    order = sorted(range(len(sources)), key=lambda i: -len(sources[i]))
    batches = [[sources[i] for i in order[start : start + size]] for start in range(0, len(order), size)]
    with ThreadPoolExecutor(workers) as pool:
        outputs = pool.map(lambda batch: translate(batch, 32 + 4 * len(batch[0])), batches)
        found = dict(zip(order, (ids for batch in outputs for ids in batch), strict=True))
    return [found[i] for i in range(len(sources))]


def generate(folder):
    model = transformers.BartForConditionalGeneration.from_pretrained(folder, dtype=torch.bfloat16).to(DEVICE)
    model.generation_config.update(no_repeat_ngram_size=0, early_stopping=True)

    def run(sources, width, size):
        def translate(batch, limit):
            ids = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, batch)], True, 1).to(DEVICE)
            return model.generate(
                ids, attention_mask=ids != 1, num_beams=width, max_new_tokens=limit
            ).tolist()

        return in_batches(translate, sources, size or (16 if DEVICE == "cpu" else 256))

    return run


def ctranslate(folder, workers, batch_size):
    import ctranslate2

    converted, tokenizer = Path(folder, "int8"), transformers.AutoTokenizer.from_pretrained(folder)
    if not converted.exists():
        ctranslate2.converters.TransformersConverter(folder).convert(str(converted), quantization="int8")
    translators = {
        count: ctranslate2.Translator(
            str(converted), inter_threads=count, intra_threads=os.cpu_count() // count
        )
        for count in {workers, 1}
    }

    def run(sources, width, size):
        count = 1 if size else workers

        def translate(batch, limit):
            tokens = [tokenizer.convert_ids_to_tokens(source) for source in batch]
            results = translators[count].translate_batch(tokens, beam_size=width, max_decoding_length=limit)
            return [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]

        return in_batches(translate, sources, size or batch_size, count)

    return run


def command_line(model, texts, width, size):
    with TemporaryDirectory() as folder:
        Path(folder, "in").write_text("\n".join(texts), encoding="utf-8")
        files = ["--input", f"{folder}/in", "--input-format", "lines", "--output", f"{folder}/out"]
        subprocess.run([sys.executable, "-m", "chap.cli", "parse", "--model", model, *files], check=True)
        return AMR().read(f"{folder}/out")


def peer_graph(plain, ids):
    """A peer's graph with any missing brackets closed, as SPRING does, or `None` if it is unreadable."""
    moves = [Move(i) for i in ids if i > 2]  # BART's first ids are its special tokens
    moves += [Move(plain.vocabulary.ids[plain.spec.form.syntax.tail[0]])] * 99
    with suppress(ChapError, LookupError, UnicodeError, TypeError, StopIteration):
        return plain.grammar.graph(next(each for each in plain.grammar.run(moves) if each.state.finished))


def main():
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("input")
    options.add_argument("--model", required=True)
    options.add_argument("--peer", required=True)
    options.add_argument("--every", type=int, default=1, help="take one sentence in so many")
    options.add_argument("--sample", type=int, default=10**9, help="about how many the slow rows take")
    options.add_argument("--modes", nargs="+", choices=MODES, default=[*MODES])
    options.add_argument(
        "--settings", nargs="+", default=["2x16", "2x32"], help="CTranslate2's WORKERSxBATCH"
    )
    arguments = options.parse_args()
    logging.getLogger("penman").setLevel(logging.ERROR)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.backends.cuda.enable_cudnn_sdp(False)

    texts, gold = [each.text for each in read_inputs(arguments.input)][:: arguments.every], None
    with suppress(ChapError):
        gold = [*map(AMR().prepare, AMR().read(arguments.input))][:: arguments.every]
    parser, plain = Parser.load(arguments.model), Parser(*storage.load(Path(arguments.peer, "chap")))
    sources = [*map(plain.source, texts)]

    def chap(part, width, size):
        run = partial(parser.parse, decoder="greedy" if width == 1 else None)
        results = [run([text])[0] for text in part] if size else run(part)
        return [result.graph for result in results]

    threads = torch.get_num_threads()
    rows = {"CHAP": chap, "CHAP, command line": partial(command_line, arguments.model)}
    if DEVICE == "cpu" and find_spec("ctranslate2"):
        for setting in arguments.settings:
            rows[f"CTranslate2, {setting}"] = ctranslate(arguments.peer, *map(int, setting.split("x")))
    torch.set_num_threads(threads)  # CTranslate2 changes the count that it shares with torch
    rows["generate, bf16"] = generate(arguments.peer)

    by_length = sorted(range(len(texts)), key=lambda i: len(sources[i]))
    step = max(1, len(texts) // arguments.sample)
    for mode in arguments.modes:
        for name, run in rows.items():
            ours, slow = name.startswith("CHAP"), mode == "single" or name.startswith("generate")
            if (name.endswith("line") and mode != "beam") or (mode == "single" and name.startswith("gen")):
                continue
            if mode == "single" and not ours and not name.endswith(arguments.settings[0]):
                continue
            chosen = by_length[step // 2 :: step] if slow else range(len(texts))
            part = [(texts if ours else sources)[i] for i in chosen]
            if not name.endswith("line"):
                run(
                    part[:: 1 + len(part) // 300] if ours and not slow else part[:2], *MODES[mode]
                )  # to warm up
            start = time.perf_counter()
            outputs = run(part, *MODES[mode])
            speed = len(part) / (time.perf_counter() - start)
            graphs = outputs if ours else [peer_graph(plain, ids) for ids in outputs]
            valid = [graph for graph in graphs if graph]
            size = sum(len(graph.triples) for graph in valid) / max(len(valid), 1)
            smatch = (
                f", Smatch {100 * AMR().score(graphs, [gold[i] for i in chosen]).smatch.f1:.1f}"
                if gold
                else ""
            )
            about = f"{len(valid)} graphs of {len(part)}, {size:.1f} triples each{smatch}"
            print(f"{mode:<7}{name:<22}{speed:7.2f} sentences/s  ({about})", flush=True)


if __name__ == "__main__":
    main()
