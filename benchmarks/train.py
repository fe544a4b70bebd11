"""Training speed against a tuned plain transformers loop, on the same sentences, each in a fresh process.

    CHAP_DATA=corpora python benchmarks/train.py --json

The plain loop is BART with SPRING's form and added vocabulary, bf16, length-sorted batches of the same token
budget, fused AdamW and clipping. It gets the same allocator and attention settings as CHAP.
"""

import argparse
import json
import os
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import transformers
from shapes import SHAPES, random_bart
from torch.nn.utils.rnn import pad_sequence

from chap import Parser
from chap.tasks import sentence_of
from chap.train import Recipe, Trainer, batches

PAPER = ["train.batch_sentences=16", "train.batch_tokens=null"]
PAPER += ["model.lora=null", "train.softmax_samples=null", "train.average=0"]
PLAIN = ["model.mask=causal", "model.form=spring", "model.adapter=none"]
PRINCE, BIO = "little-prince-1.6/train.txt", "bio-0.8/train-part.txt"
ROWS = {  # the corpus; on a CPU, one in how many sentences is timed, by length; the overrides
    "transformers": (PRINCE, 3, PLAIN),
    "transformers_larger_batches": (PRINCE, 3, [*PLAIN, "train.batch_tokens=1600"]),
    "chap": (PRINCE, 3, []),
    "transformers_16_sentences": (PRINCE, 8, PAPER + PLAIN),
    "chap_paper_setting": (PRINCE, 8, PAPER),
    "transformers_bio": (BIO, 20, PLAIN),
    "chap_bio": (BIO, 20, []),
}


def plain_update(recipe, size, device):
    torch.backends.cuda.enable_cudnn_sdp(False)
    model = transformers.BartForConditionalGeneration.from_pretrained(recipe.model.backbone.name)
    model.resize_token_embeddings(size, pad_to_multiple_of=64, mean_resizing=False)
    optimizer = torch.optim.AdamW(model.to(device).train().parameters(), 1e-4, fused=True)

    def padded(sequences, filler):
        return pad_sequence([*map(torch.tensor, sequences)], True, filler).to(device, non_blocking=True)

    def update(examples):
        source, labels = (
            padded([e.source for e in examples], 1),
            padded([e.tokens[2:] for e in examples], -100),
        )
        with torch.autocast(device, torch.bfloat16):
            loss = model(input_ids=source, attention_mask=source != 1, labels=labels, use_cache=False).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        return loss

    return update


def measure(row, overrides):
    """Sentences a second, and the peak memory of the steps."""
    path, every, changes = ROWS[row]
    recipe = Recipe.load("little-prince", [*changes, *overrides, "train.precision=bf16"])
    task, device = recipe.model.task, "cuda" if torch.cuda.is_available() else "cpu"
    graphs = [task.prepare(graph) for graph in task.read(Path(os.environ.get("CHAP_DATA", "."), path))]
    parser = Parser.build(recipe.model, graphs)
    graphs.sort(key=lambda graph: len(graph.triples))
    examples = [parser.example(sentence_of(graph), graph) for graph in graphs]
    if row.startswith("chap"):
        update = Trainer(parser.network.train(), examples, recipe.train).update
    else:
        size, parser = len(parser.vocabulary), None
        update = plain_update(recipe, size, device)
    examples = examples[every // 2 :: every] if device == "cpu" else examples
    epochs = [batches.epoch(examples, [1] * len(examples), recipe.train, number) for number in range(3)]
    warm_up = epochs[0][:3] if device == "cpu" else epochs[0] + epochs[1] * row.startswith("chap")
    [update(batch).detach() for batch in warm_up][-1].item()
    start = time.perf_counter()
    [update(batch).detach() for batch in epochs[2]][-1].item()
    seconds = time.perf_counter() - start
    peak = (
        torch.cuda.max_memory_reserved()
        if device == "cuda"
        else resource.getrusage(resource.RUSAGE_SELF)[2] * 1024
    )
    return {
        "sentences": len(examples),
        "sentences_per_second": round(len(examples) / seconds, 1),
        "seconds_per_step": round(seconds / len(epochs[2]), 4),
        "peak_gb": round(peak / 1e9, 1),
    }


def main():
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("--json", action="store_true")
    options.add_argument("--rows", nargs="+", choices=ROWS, default=[*ROWS])
    options.add_argument("--set", action="append", default=[], help="an override for every row")
    options.add_argument("--random", choices=SHAPES, help="random weights of this shape, with --tokenizer")
    options.add_argument("--tokenizer", help="BART's tokenizer.json")
    arguments = options.parse_args()
    os.environ.update(
        THP_MEM_ALLOC_ENABLE="1", HF_HUB_DISABLE_PROGRESS_BARS="1", TRANSFORMERS_VERBOSITY="error"
    )
    results, overrides = {}, arguments.set
    with (
        TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        if arguments.random:
            overrides += [f"model.backbone.name={random_bart(arguments.random, arguments.tokenizer, folder)}"]
            overrides += ["model.adapter.layers=[-2,-1]"] * (arguments.random == "large")
        for row in arguments.rows:
            own = [
                each for each in overrides if row.startswith("chap") or not each.startswith("model.adapter")
            ]
            results[row] = pool.submit(measure, row, own).result()
            if not arguments.json:
                print(f"{row:<28}{results[row]}", flush=True)
    pairs = {
        "ratio": ("chap", "transformers"),
        "ratio_larger_batches": ("chap", "transformers_larger_batches"),
        "ratio_paper_setting": ("chap_paper_setting", "transformers_16_sentences"),
        "ratio_bio": ("chap_bio", "transformers_bio"),
    }
    speed = {row: result["sentences_per_second"] for row, result in results.items()}
    summary = {
        name: round(speed[a] / speed[b], 2) for name, (a, b) in pairs.items() if {a, b} <= speed.keys()
    }
    if "chap_paper_setting" in results:
        summary["hours_for_50000_steps"] = round(
            results["chap_paper_setting"]["seconds_per_step"] * 50_000 / 3600, 2
        )
    print(json.dumps(results | summary, indent=1) if arguments.json else summary)


if __name__ == "__main__":
    main()
