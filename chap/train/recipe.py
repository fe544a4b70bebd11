"""Recipes: TOML files that say what to train, on what, and how."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from chap.decode import Decoder
from chap.errors import SpecError
from chap.files import PathLike, read_lines
from chap.parser import ParserSpec
from chap.parser.runtime import Precision
from chap.spec import Component, Spec, unknown
from chap.train.corpora import Data

_PAPER_STEPS = 50_000


class Training(Spec):
    """How to train. The defaults are the paper's, for a base model."""

    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    """The run's length. It overrides `epochs`; with neither, it is 50,000."""
    batch_sentences: PositiveInt = 16
    batch_tokens: PositiveInt | None = None
    """A further limit on a batch: its target tokens, with padding."""
    rate: PositiveFloat = 5e-5
    """The peak learning rate."""
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """The share of the steps over which the rate rises. One cosine decay follows."""
    weight_decay: NonNegativeFloat = 0.004
    clip: PositiveFloat = 1
    """The largest norm of the gradient."""
    pointer_weight: NonNegativeFloat = 0.075
    validations: PositiveInt = 20
    """How many times the development set is scored, evenly spaced. Each also saves a checkpoint."""
    validation_decoder: Decoder = Decoder.named("greedy")
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    device: str = "auto"
    precision: Precision = "auto"
    """`bf16` is mixed precision: the weights stay in fp32."""

    def total_steps(self, batches: int) -> int:
        """The run's length, if an epoch has so many batches."""
        return self.steps or (self.epochs * batches if self.epochs else _PAPER_STEPS)


class Recipe(Spec):
    """Everything that a training run needs."""

    description: str = ""
    model: ParserSpec = ParserSpec()
    data: Data
    train: Training = Training()

    @classmethod
    def load(cls, source: PathLike, overrides: Iterable[str] = ()) -> Self:
        """A built-in recipe or a TOML file, with overrides such as `model.mask=up`.

        A corpus's path is relative to the file that names it, or in an override to the working folder.
        """
        path = builtin_recipes().get(str(source), Path(source))
        if not path.is_file():
            raise SpecError(f"{unknown('recipe', str(source), builtin_recipes())}; or name a TOML file")
        try:
            table = tomllib.loads("\n".join(read_lines(path)))
        except tomllib.TOMLDecodeError as error:
            raise SpecError(f"{path}: {error}") from None
        _anchor(table, path.parent)
        for override in overrides:
            dotted, equals, text = override.partition("=")
            if not equals:
                raise SpecError(f"{override!r} is not FIELD=VALUE, as in model.mask=down-single")
            table = _override(cls, table, dotted.strip().split("."), text.strip())
        _anchor(table, Path.cwd())
        return cls.check(table)


def builtin_recipes() -> dict[str, Path]:
    """The recipes that come with the package, by name."""
    return {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}


def _anchor(table: dict[str, Any], folder: Path) -> None:
    splits = table.get("data")
    for name, corpus in splits.items() if isinstance(splits, dict) else ():
        corpus = table["data"][name] = {"path": corpus} if isinstance(corpus, str) else corpus
        if isinstance(corpus, dict) and isinstance(corpus.get("path"), str) and not corpus.get("download"):
            corpus["path"] = str((folder / Path(corpus["path"]).expanduser()).resolve())


def _override(annotation: Any, old: Any, keys: list[str], text: str) -> Any:
    """`old` with one value replaced. `annotation` is its type, as far as that is known."""
    family = annotation if isinstance(annotation, type) and issubclass(annotation, Component) else None
    if keys:
        table = old if isinstance(old, dict) else {"kind": old} if family and old else {}
        field = getattr(annotation, "model_fields", {}).get(keys[0])
        return {**table, keys[0]: _override(field and field.annotation, table.get(keys[0]), keys[1:], text)}
    if family and text in family.kinds():  # a new kind keeps the settings that it shares with the old one
        settings = old.items() if isinstance(old, dict) else ()
        return {key: value for key, value in settings if key in family.lookup(text).model_fields} | {
            "kind": text
        }
    try:
        return None if text == "null" else tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
