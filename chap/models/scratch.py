"""A backbone that needs no download, for smoke runs, tests and benchmarks."""

from collections.abc import Iterable

from pydantic import PositiveInt, model_validator
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from torch import nn

from chap.models.adapters import NoAdapter
from chap.models.backbones import Backbone, Pretrained
from chap.models.network import Network
from chap.models.shape import Shape, heads_divide_width


class Random(Backbone):
    """BART's architecture with random weights, and a tokenizer learnt from the training corpus."""

    kind = "random"
    repeatable = False

    width: PositiveInt = 64
    heads: PositiveInt = 8
    layers: PositiveInt = 2
    """In the encoder, and again in the decoder."""
    vocabulary: PositiveInt = 1000
    """The most sub-words to learn. All 256 bytes are there in any case."""

    _check = model_validator(mode="after")(heads_divide_width)

    def load(self, texts: Iterable[str]) -> Pretrained:
        tokenizer = learn_tokenizer(texts, self.vocabulary)
        shape = Shape(
            vocabulary=tokenizer.get_vocab_size(),
            width=self.width,
            heads=self.heads,
            head_width=self.width // self.heads,
            hidden=4 * self.width,
            encoder_layers=self.layers,
            decoder_layers=self.layers,
            positions=1024,
            dropout=0.1 if self.dropout is None else self.dropout,
        )
        network = Network(shape, NoAdapter(), None)
        for module in network.modules():
            if isinstance(module, nn.Embedding):
                nn.init.normal_(module.weight, std=self.width**-0.5)
        return Pretrained(shape, network.state_dict(), tokenizer, start=(2, 0))


def learn_tokenizer(texts: Iterable[str], size: int) -> Tokenizer:
    """Byte-level BPE with BART's special tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<s>", "<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator((f" {text}" for text in texts), trainer)
    return tokenizer
