"""A saved model is data: `chap.json`, `model.safetensors` and `tokenizer.json`. It can never bring code."""

import hashlib
import json
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from torch import Tensor

from chap.errors import ModelError, SpecError
from chap.files import replacing
from chap.linearize import Subwords, Symbol, Tag, Vocabulary
from chap.linearize.vocabulary import QUOTE
from chap.models import Network, Shape
from chap.models.network import grown
from chap.parser.spec import ParserSpec
from chap.parser.weights import adopt, fingerprint
from chap.plugins import origin, remedy
from chap.spec import Component, Spec

FORMAT = 1
MANIFEST, WEIGHTS, TOKENIZER = "chap.json", "model.safetensors", "tokenizer.json"
FILES = (MANIFEST, WEIGHTS, TOKENIZER)


class _Manifest(Spec):
    format: int
    spec: ParserSpec
    shape: Shape
    start: tuple[NonNegativeInt, ...] = Field(min_length=1)
    added: tuple[tuple[str, str], ...]
    """The class and the text of each added token."""
    sha256: dict[str, str]
    """Of the other two files."""
    backbone_sha256: str | None = None
    """Set if the weights are a delta: the fingerprint of the backbone that they belong to."""
    plugins: dict[str, str] = Field(default_factory=dict)
    """The origin of each field of the spec that holds a plug-in. It is only ever shown in a message."""


def save(folder: Path, spec: ParserSpec, vocabulary: Vocabulary, network: Network) -> None:
    """Write all three files, and only then replace the old ones."""
    added = tuple((tag.name.lower(), text) for tag, text in vocabulary.added)
    origins = {field: origin(type(part)) for field, part in spec if isinstance(part, Component)}
    plugins = {field: source for field, source in origins.items() if source is not None}
    delta = spec.lora is not None and spec.backbone.repeatable
    manifest = _Manifest(
        format=FORMAT,
        spec=spec,
        shape=network.shape,
        start=vocabulary.start,
        added=added,
        sha256={},
        backbone_sha256=fingerprint(network) if delta else None,
        plugins=plugins,
    )
    unsaved = {name for name, weight in network.named_parameters() if delta and not weight.requires_grad}
    unsaved |= {"output.weight"} if network.shape.tied else set()
    weights = {
        name: each.cpu().contiguous() for name, each in network.state_dict().items() if name not in unsaved
    }
    with (
        replacing(folder / MANIFEST) as manifest_file,
        replacing(folder / TOKENIZER) as tokenizer_file,
        replacing(folder / WEIGHTS) as weights_file,
    ):
        tokenizer_file.write_text(vocabulary.subwords.tokenizer.to_str(), encoding="utf-8")
        try:
            save_file(weights, weights_file)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        manifest.sha256.update({WEIGHTS: _sha256(weights_file), TOKENIZER: _sha256(tokenizer_file)})
        manifest_file.write_text(manifest.model_dump_json(indent=1), encoding="utf-8")


def identity(folder: Path) -> str:
    """What tells one saved parser from another."""
    return _read_manifest(folder).model_dump_json()


def read_spec(folder: Path) -> ParserSpec:
    """The spec of a saved parser."""
    return _read_manifest(folder).spec


def load(folder: Path) -> tuple[ParserSpec, Vocabulary, Network]:
    """The parts of a saved parser, on the CPU."""
    saved = Saved(folder)
    return saved.manifest.spec, saved.vocabulary, saved.network()


class Saved:
    """A folder that has been checked. Its weights are mapped: they take no memory, and outlast the file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest, self.vocabulary = _checked(folder)
        self.remap()

    def remap(self) -> None:
        """Map the weights afresh. The pages read so far are freed with the last network that uses them."""
        try:
            self._weights = load_file(self.folder / WEIGHTS)
        except SafetensorError as error:
            raise _damaged(self.folder / WEIGHTS, error) from None

    def network(self) -> Network:
        manifest = self.manifest
        try:
            frozen = _backbone_weights(manifest, self.vocabulary) if manifest.backbone_sha256 else {}
            network = adopt(manifest.spec, manifest.shape, frozen | self._weights)
        except (RuntimeError, KeyError) as error:
            raise _damaged(self.folder / WEIGHTS, error) from None
        if frozen and fingerprint(network) != manifest.backbone_sha256:
            raise _other_backbone(manifest)
        return network


def _checked(folder: Path) -> tuple[_Manifest, Vocabulary]:
    manifest = _read_manifest(folder)
    for name in (WEIGHTS, TOKENIZER):
        if _sha256(folder / name) != manifest.sha256.get(name):
            raise _damaged(folder / name, f"its SHA-256 is not the one in {MANIFEST}")
    try:
        subwords = Subwords(Tokenizer.from_file(str(folder / TOKENIZER)))
    except Exception as error:  # tokenizers raises nothing narrower
        raise _damaged(folder / TOKENIZER, error) from None
    added = [Symbol(Tag[tag.upper()], text) for tag, text in manifest.added if tag.upper() in Tag.__members__]
    if len(added) < len(manifest.added) or not {*manifest.spec.form.syntax.marks, QUOTE} <= {*added}:
        raise _damaged(folder / MANIFEST, "its added tokens do not fit its form")
    vocabulary = Vocabulary(subwords, added, manifest.start, manifest.spec.task)
    if len(vocabulary) != manifest.shape.vocabulary:
        raise _damaged(folder / TOKENIZER, "it belongs to another model")
    return manifest, vocabulary


def _backbone_weights(manifest: _Manifest, vocabulary: Vocabulary) -> dict[str, Tensor]:
    """The frozen weights that a delta leaves out."""
    shape, weights, *_ = manifest.spec.backbone.load(())
    free = {"vocabulary", "added", "dropout"}
    if shape.model_dump(exclude=free) != manifest.shape.model_dump(exclude=free):
        raise _other_backbone(manifest)
    own = {name: weight for name, weight in weights.items() if name != "output.weight" or not shape.tied}
    return grown(own, manifest.shape, vocabulary.origins())


def _other_backbone(manifest: _Manifest) -> ModelError:
    return ModelError(
        f"the model was trained on other weights than its backbone has now: {manifest.spec.backbone!r}"
    )


def _read_manifest(folder: Path) -> _Manifest:
    for name in FILES:
        if not (folder / name).is_file():
            raise ModelError(f"{folder} is not a CHAP model: it has no {name}. `chap train` makes one.")
    path = folder / MANIFEST
    try:
        data: dict[str, Any] = json.loads(path.read_bytes())
        newer = data["format"] > FORMAT
        missing = [] if newer else _missing_plugins(data)
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(path, error) from None
    if newer:
        raise ModelError(
            f"{path} has format {data['format']}, and this CHAP reads {FORMAT}: upgrade chap-parser"
        )
    if missing:
        raise ModelError("\n".join(f"{folder} needs {need}" for need in missing))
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


def _sha256(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None


def _damaged(path: Path, cause: object) -> ModelError:
    return ModelError(f"{path} is damaged ({str(cause).splitlines()[0]}); copy or train the model again")
