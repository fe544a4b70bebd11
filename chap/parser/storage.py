"""A saved model is data: `chap.json`, `model.safetensors` and `tokenizer.json`. It can never bring code."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from chap.errors import ModelError, SpecError
from chap.files import replacing
from chap.linearize import Subwords, Symbol, Tag, Vocabulary
from chap.models import Network, Shape
from chap.parser.spec import ParserSpec
from chap.spec import Spec

FORMAT = 1
MANIFEST, WEIGHTS, TOKENIZER = "chap.json", "model.safetensors", "tokenizer.json"


class _Manifest(Spec):
    format: int
    spec: ParserSpec
    shape: Shape
    start: tuple[int, ...]
    added: tuple[tuple[str, str], ...]
    """The class and the text of each added token."""


def save(folder: Path, spec: ParserSpec, vocabulary: Vocabulary, network: Network) -> None:
    """Write all three files, and only then replace the old ones."""
    added = tuple((tag.name.lower(), text) for tag, text in vocabulary.added)
    manifest = _Manifest(format=FORMAT, spec=spec, shape=network.shape, start=vocabulary.start, added=added)
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    if network.shape.tied:
        del weights["output.weight"]
    with (
        replacing(folder / MANIFEST) as manifest_file,
        replacing(folder / TOKENIZER) as tokenizer_file,
        replacing(folder / WEIGHTS) as weights_file,
    ):
        manifest_file.write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
        vocabulary.subwords.tokenizer.save(str(tokenizer_file), pretty=False)
        save_file(weights, weights_file)


def load(folder: Path) -> tuple[ParserSpec, Vocabulary, Network]:
    """The parts of a saved parser, on the CPU."""
    for name in (MANIFEST, TOKENIZER, WEIGHTS):
        if not (folder / name).is_file():
            raise ModelError(f"{folder} is not a CHAP model: it has no {name}. `chap train` makes one.")
    manifest = _read_manifest(folder / MANIFEST)
    try:
        subwords = Subwords(Tokenizer.from_file(str(folder / TOKENIZER)))
    except Exception as error:  # tokenizers raises nothing narrower
        raise _damaged(folder / TOKENIZER, error) from None
    added = [Symbol(Tag[tag.upper()], text) for tag, text in manifest.added]
    vocabulary = Vocabulary(subwords, added, manifest.start, manifest.spec.task)
    if len(vocabulary) != manifest.shape.vocabulary:
        raise _damaged(folder / TOKENIZER, "it belongs to another model")
    with torch.device("meta"):
        network = manifest.spec.network(manifest.shape)
    try:
        weights = load_file(folder / WEIGHTS)
        if manifest.shape.tied:
            weights["output.weight"] = weights["embedding.weight"]
        network.load_state_dict(weights, assign=True)
    except (SafetensorError, RuntimeError, KeyError) as error:
        raise _damaged(folder / WEIGHTS, error) from None
    network.tie()
    return manifest.spec, vocabulary, network


def _read_manifest(path: Path) -> _Manifest:
    try:
        data: dict[str, Any] = json.loads(path.read_bytes())
        newer = data["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise _damaged(path, error) from None
    if newer:
        raise ModelError(
            f"{path} has format {data['format']}, and this CHAP reads {FORMAT}: upgrade chap-parser"
        )
    try:
        return _Manifest.check(data)
    except SpecError as error:
        raise ModelError(f"{path}: {error}") from None


def _damaged(path: Path, cause: object) -> ModelError:
    return ModelError(f"{path} is damaged ({str(cause).splitlines()[0]}); copy or train the model again")
