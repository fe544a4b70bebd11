"""Specs, which are validated and frozen settings, and components, which are specs that do something.

A family is a direct subclass of `Component`. Subclassing a family with a `kind` registers that kind:

>>> class Greeting(Component):
...     "A family."
>>> class Hello(Greeting):
...     kind = "hello"
...     times: int = 1
>>> Greeting.named("hello", times=2)
Hello(times=2)

A field typed as the family takes a kind, a table or an instance, and is dumped with its kind:

>>> class Letter(Spec):
...     opening: Greeting
>>> Letter(opening="hello").model_dump()
{'opening': {'kind': 'hello', 'times': 1}}
"""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, ValidationError, model_validator
from pydantic_core import CoreSchema, core_schema

from chap.errors import SpecError
from chap.plugins import load_installed


class Spec(BaseModel):
    """Frozen settings that refuse a field they do not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True)

    @classmethod
    def check(cls, data: Any) -> Self:
        """Validate plain data, raising a `SpecError` that lists every fault with its dotted path."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            faults = [
                (".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, "))
                for fault in error.errors()
            ]
            raise SpecError("\n".join(f"{at}: {why}" if at else why for at, why in faults)) from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any) -> Any:
        for name in data if isinstance(data, Mapping) else ():
            if name not in cls.model_fields:
                raise ValueError(unknown("field", name, cls.model_fields))
        return data


class Component(Spec):
    """A swappable part. Its fields are its settings, and its methods are its behaviour."""

    kind: ClassVar[str]
    default_kind: ClassVar[str | None] = None
    """The kind that a table without one means."""
    family: ClassVar[type["Component"]]
    _registry: ClassVar[dict[str, Any]]

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        if Component in cls.__bases__:
            cls.family, cls._registry = cls, {}
        elif "kind" in vars(cls):
            taken = cls._registry.get(cls.kind, cls)
            if (taken.__module__, taken.__qualname__) != (cls.__module__, cls.__qualname__):
                raise SpecError(f"the kind {cls.kind!r} is taken by {taken.__module__}.{taken.__qualname__}")
            cls._registry[cls.kind] = cls  # a notebook cell that is run again replaces its own class

    @classmethod
    def kinds(cls) -> dict[str, type[Self]]:
        """Every kind in this family, those of installed plug-ins included."""
        load_installed()
        return dict(cls._registry)

    @classmethod
    def lookup(cls, kind: Any) -> type[Self]:
        """The class registered as `kind`."""
        kinds = cls._registry if str(kind) in cls._registry else cls.kinds()
        if str(kind) not in kinds:
            raise SpecError(unknown(cls.family.__name__, kind, kinds))
        if missing := ", ".join(sorted(kinds[kind].__abstractmethods__)):
            raise SpecError(f"the {cls.family.__name__} {kind!r} must define {missing}")
        return kinds[kind]

    @classmethod
    def named(cls, kind: str, **fields: Any) -> Self:
        """The component of this family that is registered as `kind`, with the given settings."""
        return cls.lookup(kind).check(fields)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        if "family" not in vars(cls):  # a kind, or a family that is still being defined
            return handler(source)
        dump = core_schema.plain_serializer_function_ser_schema(_dump, info_arg=True)
        return core_schema.no_info_plain_validator_function(cls._resolve, serialization=dump)

    @classmethod
    def _resolve(cls, value: Any) -> Self:
        if isinstance(value, cls):
            if "kind" not in vars(type(value)):
                raise ValueError(f"{type(value).__name__} needs a `kind` of its own, to be saved under")
            return value
        fields = dict(value) if isinstance(value, Mapping) else {"kind": value}
        try:
            chosen = cls.lookup(fields.pop("kind", cls.default_kind))
        except SpecError as error:
            raise ValueError(str(error)) from None
        return chosen.model_validate(fields)


def _dump(component: Component, info: core_schema.SerializationInfo) -> dict[str, Any]:
    return {"kind": component.kind, **component.model_dump(mode=info.mode)}


def unknown(what: str, name: object, known: Iterable[str]) -> str:
    """The message for a wrong name: the nearest right one, and all the others."""
    names = sorted(known)
    hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(str(name), names, n=1))
    return f"unknown {what} {name!r}{hint or '.'} Known: {', '.join(names) or 'none'}"
