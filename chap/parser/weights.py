"""Putting weights into a network: a backbone's, a saved model's, or those of a network in training."""

import hashlib
from collections.abc import Mapping

import torch
from torch import Tensor

from chap.linearize import Vocabulary
from chap.models import Network, Shape
from chap.parser.spec import ParserSpec


def inherit(
    spec: ParserSpec, shape: Shape, vocabulary: Vocabulary, weights: Mapping[str, Tensor], known: int
) -> Network:
    """A network for a vocabulary, from weights that cover its first `known` ids. The rest is fresh."""
    own = vocabulary.subwords.pretrained
    network = spec.network(
        shape.model_copy(update={"vocabulary": len(vocabulary), "added": len(vocabulary) - own})
    )
    network.inherit(weights, vocabulary.origins()[known - own :])
    return network


def adopt(spec: ParserSpec, shape: Shape, weights: Mapping[str, Tensor]) -> Network:
    """A network that uses these very tensors, which must be all of its weights."""
    with torch.device("meta"):
        network = spec.network(shape)
    tied = {"output.weight": weights["embedding.weight"]} if shape.tied else {}
    network.load_state_dict({**weights, **tied}, assign=True)
    network.tie()
    return network


def fingerprint(network: Network) -> str:
    """A hash of the frozen weights that came from the backbone, which tells one backbone from another."""
    digest, own = hashlib.sha256(), network.shape.vocabulary - network.shape.added
    for name, weight in sorted(network.named_parameters()):
        if not weight.requires_grad:
            rows = weight[:own] if name.startswith(("embedding.", "output.")) else weight
            digest.update(rows.cpu().contiguous().numpy().data)
    return digest.hexdigest()
