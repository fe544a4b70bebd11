"""Parsing speed against transformers' `generate` and CTranslate2 on BART, in one run.

    python benchmarks/parse.py CORPUS --model DIR

The peers run the plain backbone, and are made to write as many tokens as SPRING's form of each gold graph
has. They get their sentences sorted by that length, and stop the moment it is reached, which flatters them.
`pip install ctranslate2` adds its rows, on a CPU. With `--random` in place of `--model`, a model of that
shape first learns the corpus by heart, so that it too writes graphs of the right length.
"""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from tempfile import TemporaryDirectory

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as the command line does

import torch
import transformers
from shapes import SHAPES, random_bart

from chap import Parser, ParserSpec
from chap.tasks import AMR, sentence_of
from chap.train import Trainer, Training

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def by_heart(backbone, graphs):
    parser = Parser.build(ParserSpec(backbone={"name": backbone}), graphs)
    examples = [parser.example(sentence_of(graph), graph) for graph in graphs]
    list(Trainer(parser.network, examples, Training(steps=1500, rate=2e-4, batch_sentences=64)).run())
    return parser.frozen()


def peer_batches(examples, size):
    """Sources, and the mean length of their targets."""
    ordered = sorted(examples, key=lambda example: len(example.tokens))
    for batch in (ordered[start : start + size] for start in range(0, len(ordered), size)):
        yield [example.source for example in batch], sum(len(e.tokens) - 2 for e in batch) // len(batch)


def generate(backbone, examples):
    model = transformers.BartForConditionalGeneration.from_pretrained(backbone, dtype=torch.bfloat16).to(
        DEVICE
    )

    def run(width):
        for sources, length in peer_batches(examples, 16 if DEVICE == "cpu" else 256):
            ids = torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, sources)], True, 1).to(DEVICE)
            limits = {"min_new_tokens": length, "max_new_tokens": length, "no_repeat_ngram_size": 0}
            model.generate(ids, attention_mask=ids != 1, num_beams=width, **limits).cpu()

    return run


def ctranslate(backbone, examples, folder):
    import ctranslate2

    tokenizer = transformers.AutoTokenizer.from_pretrained(backbone)
    ctranslate2.converters.TransformersConverter(backbone).convert(folder, quantization="int8")
    workers = os.cpu_count()
    translator = ctranslate2.Translator(folder, inter_threads=workers, intra_threads=1)

    def run(width):
        def translate(sources, length):
            tokens = [tokenizer.convert_ids_to_tokens(source) for source in sources]
            translator.translate_batch(
                tokens, beam_size=width, min_decoding_length=length, max_decoding_length=length
            )

        with ThreadPoolExecutor(workers) as pool:
            list(pool.map(translate, *zip(*[*peer_batches(examples, 16)][::-1], strict=True)))

    return run


def main():
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("corpus")
    options.add_argument("--model")
    options.add_argument("--random", choices=SHAPES, help="random weights of this shape, with --tokenizer")
    options.add_argument("--tokenizer", help="BART's tokenizer.json")
    arguments = options.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    torch.backends.cuda.enable_cudnn_sdp(False)
    graphs = [AMR().prepare(graph) for graph in AMR().read(arguments.corpus)]
    sentences = [sentence_of(graph) for graph in graphs]
    with TemporaryDirectory() as folder:
        if arguments.random:
            parser = by_heart(random_bart(arguments.random, arguments.tokenizer, folder), graphs)
        else:
            parser = Parser.load(arguments.model)
        backbone = parser.spec.backbone.name
        spring = Parser.build(
            ParserSpec(backbone={"name": backbone}, mask="causal", form="spring", adapter="none"), graphs
        )
        examples = [*map(spring.example, sentences, graphs)]
        parser.parse(sentences[:4])
        rows = {
            "CHAP": lambda width: parser.parse(sentences, decoder="beam" if width > 1 else "greedy"),
            "generate, bf16": generate(backbone, examples),
        }
        if DEVICE == "cpu" and find_spec("ctranslate2"):
            rows["CTranslate2, int8"] = ctranslate(backbone, examples, f"{folder}/converted")
        for name, run in rows.items():
            speeds = {}
            for width in (1, 4):
                start = time.perf_counter()
                run(width)
                speeds[width] = len(sentences) / (time.perf_counter() - start)
            print(f"{name:<20} beam 4: {speeds[4]:6.1f} sentences/s   greedy: {speeds[1]:6.1f}", flush=True)


if __name__ == "__main__":
    main()
