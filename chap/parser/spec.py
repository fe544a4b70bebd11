"""Which components make a parser."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, PositiveInt, model_validator

from chap.decode import Decoder
from chap.errors import SpecError
from chap.linearize import Form, Syntax, Tag
from chap.masks import MaskPolicy
from chap.models import Adapter, Backbone, Lora, Network, Pointer, Shape
from chap.spec import Spec
from chap.tasks import Task


class ParserSpec(Spec):
    """The defaults are the paper's best system on BART-base.

    >>> ParserSpec(mask="up", adapter={"kind": "pipeline", "layers": [-2, -1]}).form
    Up(coref='pointer')
    """

    task: Task = Task.named("amr")
    backbone: Backbone = Backbone.named("bart")
    mask: MaskPolicy = MaskPolicy.named("down-double")
    form: Form = Form.named("down-double")
    """By default, the form that the mask needs."""
    adapter: Adapter = Adapter.named("parallel")
    pointer: Pointer = Pointer()
    lora: Lora | None = None
    """With this, the backbone is frozen and the model is saved as a small delta."""
    decoder: Decoder = Decoder.named("beam")
    max_source: PositiveInt = 512
    """The most sub-words in a sentence. A longer one is marked, and never cut."""
    max_target: Annotated[int, Field(ge=16)] = 1024
    """The most tokens in a graph."""

    @model_validator(mode="before")
    @classmethod
    def _form_follows_mask(cls, data: Any) -> Any:
        if not isinstance(data, Mapping) or ("mask" not in data and "form" not in data):
            return data
        form, mask = data.get("form", {}), data.get("mask", {})
        if isinstance(form, Mapping) and "kind" not in form:
            kind = mask.get("kind", MaskPolicy.default_kind) if isinstance(mask, Mapping) else mask
            policy = mask if isinstance(mask, MaskPolicy) else MaskPolicy.kinds().get(str(kind))
            return {**data, "form": {**form, "kind": policy.form if policy else "down-double"}}
        return data

    @model_validator(mode="after")
    def _form_fits_mask(self) -> Self:
        try:
            self.mask.require(self.form.syntax)
        except SpecError as error:
            raise ValueError(f"{error}; choose a mask that fits, such as causal") from None
        return self

    @model_validator(mode="after")
    def _form_fits_task(self) -> Self:
        typed = self.task.fixed_concepts or self.task.needs_suffix or self.task.needs_edge
        if typed and self.form.syntax.head[0].tag is Tag.LABEL:
            raise ValueError(
                f"the {self.task.kind} task constrains concepts, but the {self.form.kind} form does not tell "
                "them from constants until later; choose another form, or set its coref to inline"
            )
        return self

    def network(self, shape: Shape) -> Network:
        """An untrained network. It has a pointer head only if the form has pointers."""
        network = Network(shape, self.adapter, self.pointer if _has_pointers(self.form.syntax) else None)
        if self.lora:
            self.lora.apply(network)
        return network


def _has_pointers(syntax: Syntax) -> bool:
    return not syntax.variables or syntax.tail[0].tag is Tag.REDUCE
