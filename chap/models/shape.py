"""The architecture of a backbone, in the project's own terms."""

from typing import Any, Literal

from chap.errors import SpecError
from chap.spec import Spec


class Shape(Spec):
    """Sizes and switches. The defaults are BART's."""

    vocabulary: int
    added: int = 0
    """How many of the last ids the backbone does not know."""
    width: int
    heads: int
    head_width: int
    hidden: int
    """The inner width of a feed-forward block."""
    encoder_layers: int
    decoder_layers: int
    positions: int
    """The longest source or target."""
    activation: Literal["gelu", "gelu_new", "relu"] = "gelu"
    gated: bool = False
    bias: bool = True
    pre_norm: bool = False
    rms_norm: bool = False
    epsilon: float = 1e-5
    buckets: int = 0
    """Of relative positions. With none, positions are embedded, and the embeddings are normalised."""
    max_distance: int = 0
    embedding_scale: float = 1
    attention_scale: float | None = None
    """By default, one over the root of the head width."""
    output_scale: float = 1
    tied: bool = True
    dropout: float = 0.1
    attention_dropout: float = 0
    activation_dropout: float = 0

    def decoder_layer(self, index: int, field: str) -> int:
        """A decoder layer's number from the bottom. A negative `index` counts from the top."""
        if not -self.decoder_layers <= index < self.decoder_layers:
            raise SpecError(f"{field}: there is no layer {index} among the decoder's {self.decoder_layers}")
        return index % self.decoder_layers


def heads_divide_width(spec: Any) -> Any:
    """A validator for a spec that has both."""
    if spec.width % spec.heads:
        raise ValueError(f"a width of {spec.width} cannot be split among {spec.heads} heads")
    return spec
