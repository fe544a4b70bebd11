"""Backbones: Hugging Face checkpoints, read into the project's own network by a table of names."""

import re
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
from pydantic import Field
from tokenizers import Tokenizer
from torch import Tensor

from chap.errors import ModelError
from chap.models.shape import Shape
from chap.spec import Component


class Pretrained(NamedTuple):
    """What a backbone brings."""

    shape: Shape
    weights: dict[str, Tensor]
    """Under the names that `Network` gives them."""
    tokenizer: Tokenizer
    start: tuple[int, ...]
    """The ids that the decoder reads first."""


class Backbone(Component):
    """Where the network's first weights and its tokenizer come from."""

    default_kind = "bart"

    repeatable: ClassVar[bool] = True
    """Whether `load` always gives the same weights, so that a LoRA model need not save them."""

    dropout: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The dropout on each block's output. By default, the backbone's own."""

    @abstractmethod
    def load(self, texts: Iterable[str]) -> Pretrained:
        """The weights and the tokenizer. `texts` is the corpus, in case the tokenizer is to be learnt."""


class HuggingFace(Backbone):
    """A checkpoint that transformers reads. A kind gives its `renames`, `shape` and `start`."""

    renames: ClassVar[Mapping[str, str]]
    """Patterns and their replacements, applied in order. Weights that get one name are joined in order."""

    name: str
    """An id on the Hugging Face Hub, or a folder."""

    @abstractmethod
    def shape(self, config: Any) -> Shape:
        """The shape for a transformers config."""

    @abstractmethod
    def start(self, config: Any, tokenizer: Tokenizer) -> tuple[int, ...]:
        """The ids that the decoder reads first."""

    def load(self, texts: Iterable[str]) -> Pretrained:
        import transformers

        try:
            family = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False).model_type
            if family != self.kind:
                raise ModelError(f"{self.name} is a {family} model, but the backbone's kind is {self.kind}")
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
            model = transformers.AutoModelForSeq2SeqLM.from_pretrained(
                self.name, dtype=torch.float32, trust_remote_code=False
            )
        except (OSError, ValueError) as error:
            raise ModelError(
                f"cannot load the backbone {self.name}: check its name and the network, or name a folder "
                f"({str(error).splitlines()[0]})"
            ) from None
        return self.convert(model, tokenizer.backend_tokenizer)

    def convert(self, model: Any, tokenizer: Tokenizer) -> Pretrained:
        """A transformers model in the project's terms."""
        parts: dict[str, dict[str, Tensor]] = {}
        for theirs, tensor in model.state_dict().items():
            name, order = self.rename(theirs)
            if name:
                parts.setdefault(name, {})[order] = self.adjust(name, tensor)
        weights = {
            name: part[""] if "" in part else torch.cat([part[i] for i in sorted(part)])
            for name, part in parts.items()
        }
        # A config may claim that the two are tied when they differ.
        changes: dict[str, Any] = {"tied": torch.equal(weights["embedding.weight"], weights["output.weight"])}
        if self.dropout is not None:
            changes["dropout"] = self.dropout
        shape = self.shape(model.config).model_copy(update=changes)
        return Pretrained(shape, weights, tokenizer, self.start(model.config, tokenizer))

    def rename(self, name: str) -> tuple[str, str]:
        """The project's name for a weight, if it has one, and the weight's place among those so named."""
        for pattern, replacement in self.renames.items():
            name = re.sub(pattern, replacement, name)
        name, _, order = name.partition("#")
        return name, order

    def adjust(self, name: str, tensor: Tensor) -> Tensor:
        """One renamed tensor, in the layout that `Network` wants."""
        return tensor


class Bart(HuggingFace):
    """BART, base or large."""

    kind = "bart"
    renames: ClassVar[Mapping[str, str]] = {
        r"^model\.": "",
        r".*embed_tokens.*": "",
        r"^shared": "embedding",
        r"^lm_head": "output",
        r"^final_logits_bias": "output.bias",
        r"embed_positions": "positions",
        r"layernorm_embedding": "first_norm",
        r"coder\.layer_norm": "coder.last_norm",
        r"final_layer_norm": "feed_forward_norm",
        r"_layer_norm": "_norm",
        r"self_attn\.q_proj(.*)": r"attention.qkv\1#0",
        r"self_attn\.k_proj(.*)": r"attention.qkv\1#1",
        r"self_attn\.v_proj(.*)": r"attention.qkv\1#2",
        r"\.k_proj(.*)": r".kv\1#0",
        r"\.v_proj(.*)": r".kv\1#1",
        r"_proj": "",
        r"self_attn": "attention",
        r"encoder_attn": "cross_attention",
        r"fc1": "feed_forward.up",
        r"fc2": "feed_forward.down",
    }

    name: str = "facebook/bart-base"

    def shape(self, config: Any) -> Shape:
        return Shape(
            vocabulary=config.vocab_size,
            width=config.d_model,
            heads=config.decoder_attention_heads,
            head_width=config.d_model // config.decoder_attention_heads,
            hidden=config.decoder_ffn_dim,
            encoder_layers=config.encoder_layers,
            decoder_layers=config.decoder_layers,
            positions=config.max_position_embeddings,
            activation=config.activation_function,
            pre_norm=config.model_type == "mbart",
            embedding_scale=config.d_model**0.5 if config.scale_embedding else 1,
            dropout=config.dropout,
            attention_dropout=config.attention_dropout,
            activation_dropout=config.activation_dropout,
        )

    def start(self, config: Any, tokenizer: Tokenizer) -> tuple[int, ...]:
        return config.eos_token_id, config.bos_token_id

    def adjust(self, name: str, tensor: Tensor) -> Tensor:
        if name.endswith("positions.weight"):
            return tensor[2:]  # BART's positions start at 2
        return tensor.flatten() if name == "output.bias" else tensor


class MBart(Bart):
    """Multilingual BART."""

    kind = "mbart"

    name: str = "facebook/mbart-large-50"
    language: str = "en_XX"
    """The token that tells the decoder what language to write."""

    def start(self, config: Any, tokenizer: Tokenizer) -> tuple[int, ...]:
        language = tokenizer.token_to_id(self.language)
        if language is None:
            raise ModelError(f"{self.name} has no language token {self.language!r}")
        return config.eos_token_id, language


class T5(HuggingFace):
    """T5 and Flan-T5."""

    kind = "t5"
    renames: ClassVar[Mapping[str, str]] = {
        r".*embed_tokens.*": "",
        r"^shared": "embedding",
        r"^lm_head": "output",
        r"block.*relative_attention_bias": "distances.table",
        r"final_layer_norm": "last_norm",
        r"layer\.0\.layer_norm": "attention_norm",
        r"(decoder.*)layer\.1\.layer_norm": r"\1cross_attention_norm",
        r"layer\.\d\.layer_norm": "feed_forward_norm",
        r"layer\.\d\.": "",
        r"block": "layers",
        r"SelfAttention\.q(.*)": r"attention.qkv\1#0",
        r"SelfAttention\.k(.*)": r"attention.qkv\1#1",
        r"SelfAttention\.v(.*)": r"attention.qkv\1#2",
        r"\.k\.weight": ".kv.weight#0",
        r"\.v\.weight": ".kv.weight#1",
        r"\.o\.": ".out.",
        r"SelfAttention": "attention",
        r"EncDecAttention": "cross_attention",
        r"DenseReluDense\.wi_?(\d?)(.*)": r"feed_forward.up\2#\1",
        r"DenseReluDense\.wo": "feed_forward.down",
    }

    name: str = "google/flan-t5-small"

    def shape(self, config: Any) -> Shape:
        scaled = getattr(config, "scale_decoder_outputs", config.tie_word_embeddings)
        return Shape(
            vocabulary=config.vocab_size,
            width=config.d_model,
            heads=config.num_heads,
            head_width=config.d_kv,
            hidden=config.d_ff,
            encoder_layers=config.num_layers,
            decoder_layers=config.num_decoder_layers,
            positions=1024,  # T5 has no limit of its own
            activation=config.dense_act_fn,
            gated=config.is_gated_act,
            bias=False,
            pre_norm=True,
            rms_norm=True,
            epsilon=config.layer_norm_epsilon,
            buckets=config.relative_attention_num_buckets,
            max_distance=config.relative_attention_max_distance,
            attention_scale=1,
            output_scale=config.d_model**-0.5 if scaled else 1,
            dropout=config.dropout_rate,
            attention_dropout=config.dropout_rate,
            activation_dropout=config.dropout_rate,
        )

    def start(self, config: Any, tokenizer: Tokenizer) -> tuple[int, ...]:
        return (config.pad_token_id,)
