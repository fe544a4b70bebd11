"""Recipes: TOML files that say what to train, on what, and how."""

import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

from chap.errors import SpecError
from chap.files import PathLike, read_lines
from chap.models import Backbone
from chap.parser import ParserSpec, storage
from chap.spec import Component, Spec, unknown
from chap.train.corpora import Data
from chap.train.settings import Training


class Recipe(Spec):
    """Everything that a training run needs."""

    description: str = ""
    model: ParserSpec = ParserSpec()
    data: Data
    train: Training = Training()

    @classmethod
    def load(cls, source: PathLike, overrides: Iterable[str] = ()) -> Self:
        """A built-in recipe or a TOML file, with overrides such as `model.mask=up`.

        A path is relative to the file that names it, or in an override to the working folder. With
        `train.start_from`, the fields of `model` default to that model's.
        """
        path = builtin_recipes().get(str(source), Path(source))
        if not path.is_file():
            raise SpecError(f"{unknown('recipe', str(source), builtin_recipes())}; or name a TOML file")
        try:
            table = tomllib.loads("\n".join(read_lines(path)))
        except tomllib.TOMLDecodeError as error:
            raise SpecError(f"{path}: {error}") from None
        _anchor(table, path.parent)
        changes = []
        for override in overrides:
            dotted, equals, text = override.partition("=")
            if not equals:
                raise SpecError(f"{override!r} is not FIELD=VALUE, as in model.mask=down-single")
            changes.append((dotted.strip().split("."), text.strip()))

        def changed(table: dict[str, Any]) -> dict[str, Any]:
            for keys, text in changes:
                table = _override(cls, table, keys, text)
            _anchor(table, Path.cwd())
            return table

        recipe = cls.check(changed(table))
        if recipe.train.start_from is None:
            return recipe
        trained = storage.read_spec(Path(recipe.train.start_from)).model_dump()
        for field, value in table.get("model", {}).items():
            old = trained[field]
            both_tables = isinstance(old, dict) and isinstance(value, dict)
            trained[field] = (
                old | value if both_tables and value.get("kind") in (None, old.get("kind")) else value
            )
        return cls.check(changed({**table, "model": trained}))


def builtin_recipes() -> dict[str, Path]:
    """The recipes that come with the package, by name."""
    return {path.stem: path for path in sorted(Path(__file__).with_name("recipes").glob("*.toml"))}


def _anchor(table: dict[str, Any], folder: Path) -> None:
    """Make the paths in a recipe absolute. What is malformed is left for validation to name."""

    def absolute(path: str) -> Path:
        if data := os.environ.get("CHAP_DATA"):
            path = path.replace("$CHAP_DATA", str(Path(data).resolve()))
        return (folder / os.path.expanduser(path)).resolve()  # noqa: PTH111 (pathlib's raises for an unknown user)

    def corpus(value: Any) -> Any:
        if isinstance(value, list):
            return [corpus(each) for each in value]
        if isinstance(value, dict) and "path" in value and "download" not in value:
            return {**value, "path": corpus(value["path"])["path"]} if type(value["path"]) is str else value
        return {"path": str(absolute(value))} if isinstance(value, str) else value

    match table:
        case {"data": dict(splits)}:
            table["data"] = {name: corpus(value) for name, value in splits.items()}
    match table:
        case {"train": {"start_from": str(path)}}:
            table["train"]["start_from"] = str(absolute(path))
    match table:
        case {"model": {"backbone": {"name": str(name)}}} if absolute(name).is_dir():
            table["model"]["backbone"]["name"] = str(absolute(name))


def _override(annotation: Any, old: Any, keys: list[str], text: str) -> Any:
    """`old` with one value replaced. `annotation` is its type, as far as that is known."""
    family = annotation if isinstance(annotation, type) and issubclass(annotation, Component) else None
    if keys:
        table = old if isinstance(old, dict) else {"kind": old} if family and old else {}
        if keys == ["path"]:  # another file is not the one that the download would bring
            table = {key: value for key, value in table.items() if key != "download"}
        field = getattr(annotation, "model_fields", {}).get(keys[0])
        return {**table, keys[0]: _override(field and field.annotation, table.get(keys[0]), keys[1:], text)}
    if family and text in family.kinds():  # a new kind keeps the settings that it shares with the old one
        settings = [*old.items()] if isinstance(old, dict) else []
        if family is Backbone and isinstance(old, dict) and old.get("kind", family.default_kind) != text:
            settings = [
                (key, value) for key, value in settings if key != "name"
            ]  # it names the old kind's weights
        return {key: value for key, value in settings if key in family.lookup(text).model_fields} | {
            "kind": text
        }
    try:
        return None if text == "null" else tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return text
