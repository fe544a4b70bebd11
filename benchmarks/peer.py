"""Train the model that the parsing peers run, and export it for transformers.

    CHAP_DATA=corpora python benchmarks/peer.py OUT

It is the `little-prince` recipe with SPRING's form and no adapter. The peers have no grammar, so it also
learns the tokens that CHAP's would force, and an end token.
"""

import argparse
import os

os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # as the command line does

import torch
import transformers

from chap import Parser
from chap.linearize import NO_POINTER
from chap.parser.examples import Example, start_rows
from chap.parser.runtime import for_inference
from chap.parser.weights import adopt
from chap.train import Recipe, Trainer
from chap.train.prepare import prepare

PLAIN = ["model.mask=causal", "model.form=spring", "model.adapter=none"]


def unconstrained(example):
    tokens = [*example.tokens, example.tokens[0]]  # BART's first token is also its last
    length = len(tokens)
    return Example(example.source, tokens, [NO_POINTER] * length, start_rows(length), [*range(length - 1)])


def export(parser, folder):
    """Write a plain BART, whose tokenizer has a made-up name for each added id."""
    backbone, size = parser.spec.backbone, len(parser.vocabulary)
    network = for_inference(parser.network, parser.network.device, "fp32").cpu()
    ours = network.state_dict()
    ours["embedding.weight"] = network.embedding(torch.arange(size))
    config = transformers.AutoConfig.from_pretrained(
        backbone.name, vocab_size=size, tie_word_embeddings=False
    )
    model = transformers.BartForConditionalGeneration(config)
    names = {name: backbone.rename(name) for name in model.state_dict()}
    for theirs, tensor in model.state_dict().items():
        name, order = names[theirs]
        name = name or "embedding.weight"
        orders = sorted(other for same, other in names.values() if same == name)
        backbone.adjust(name, tensor).copy_(ours[name].chunk(len(orders))[orders.index(order)])
    model.save_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(backbone.name)
    tokenizer.add_tokens([f"<added{i}>" for i in range(len(tokenizer), size)])
    tokenizer.save_pretrained(folder)


def main():
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("out")
    options.add_argument("--set", action="append", default=[], help="an override of the recipe")
    arguments = options.parse_args()
    recipe = Recipe.load("little-prince", PLAIN + arguments.set)
    parser, examples, _ = prepare(recipe, print)
    trainer = Trainer(parser.network, [*map(unconstrained, examples)], recipe.train)
    for loss in trainer.run():
        if trainer.step % 100 == 0:
            print(f"step {trainer.step} of {trainer.steps}: loss {loss:.3f}", flush=True)
    trained = Parser(
        recipe.model, parser.vocabulary, adopt(recipe.model, parser.network.shape, trainer.weights())
    )
    trained.save(f"{arguments.out}/chap")
    export(trained, arguments.out)


if __name__ == "__main__":
    main()
