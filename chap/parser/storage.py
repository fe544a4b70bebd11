"""A saved model is data: `chap.json`, `model.safetensors` and `tokenizer.json`. It can never bring code."""

import json
from pathlib import Path
from typing import Any

import torch
from pydantic import Field
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer

from chap.errors import ModelError, SpecError
from chap.files import replacing
from chap.linearize import Subwords, Symbol, Tag, Vocabulary
from chap.models import Network, Shape
from chap.parser.spec import ParserSpec
from chap.plugins import origin, remedy
from chap.spec import Component, Spec

FORMAT = 1
MANIFEST, WEIGHTS, TOKENIZER = "chap.json", "model.safetensors", "tokenizer.json"


class _Manifest(Spec):
    format: int
    spec: ParserSpec
    shape: Shape
    start: tuple[int, ...]
    added: tuple[tuple[str, str], ...]
    """The class and the text of each added token."""
    plugins: dict[str, str] = Field(default_factory=dict)
    """The origin of each field of the spec that holds a plug-in. It is only ever shown in a message."""


def save(folder: Path, spec: ParserSpec, vocabulary: Vocabulary, network: Network) -> None:
    """Write all three files, and only then replace the old ones."""
    added = tuple((tag.name.lower(), text) for tag, text in vocabulary.added)
    origins = {field: origin(type(part)) for field, part in spec if isinstance(part, Component)}
    plugins = {field: source for field, source in origins.items() if source is not None}
    manifest = _Manifest(
        plugins=plugins, format=FORMAT, spec=spec, shape=network.shape, start=vocabulary.start, added=added
    )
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
        missing = [] if newer else _missing_plugins(data)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise _damaged(path, error) from None
    if newer:
        raise ModelError(
            f"{path} has format {data['format']}, and this CHAP reads {FORMAT}: upgrade chap-parser"
        )
    if missing:
        raise ModelError("\n".join(f"{path.parent} needs {need}" for need in missing))
    try:
        return _Manifest.check(data)
    except SpecError as error:
        raise ModelError(f"{path}: {error}") from None


def _missing_plugins(data: dict[str, Any]) -> list[str]:
    needs = []
    for field, source in data.get("plugins", {}).items():
        family: Any = ParserSpec.model_fields[field].annotation
        if (kind := data["spec"][field]["kind"]) not in family.kinds():
            needs.append(f"a plug-in for the {field} {kind!r}: {remedy(source)}")
    return needs


def _damaged(path: Path, cause: object) -> ModelError:
    return ModelError(f"{path} is damaged ({str(cause).splitlines()[0]}); copy or train the model again")
