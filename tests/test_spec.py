import subprocess
import sys

import pytest

from chap import ParserSpec
from chap.errors import SpecError
from chap.masks import MaskPolicy
from chap.models import Adapter
from chap.spec import Component, Spec


class Shade(Component):
    default_kind = "red"


class Red(Shade):
    kind = "red"
    depth: int = 1


class Wall(Spec):
    paint: Shade


@pytest.mark.parametrize("value", ["red", {"kind": "red"}, {}, Red()])
def test_a_field_takes_a_kind_a_table_or_an_instance(value):
    assert Wall(paint=value).paint == Red()


def test_a_kind_defined_after_the_field_is_resolved_and_dumped_whole():
    class Blue(Shade):
        kind = "blue"
        tones: tuple[int, ...] = ()

    wall = Wall.check({"paint": {"kind": "blue", "tones": [1]}})
    assert Wall.model_validate_json(wall.model_dump_json()).paint == Blue(tones=(1,))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            {"mask": "down-dubble"},
            "mask: unknown MaskPolicy 'down-dubble'; did you mean 'down-double'. Known: .*up",
        ),
        ({"mask": ["up"]}, "unknown MaskPolicy"),
        ({"adapter": {"widht": 8}}, "adapter: unknown field 'widht'; did you mean 'width'"),
        ({"adapter": {"width": -8}}, "adapter.width: .*greater than 0"),
        ({"adapter": {"width": 10}}, "10 cannot be split among 4 heads"),
        ({"mask": "up", "form": "spring"}, "the up mask needs a form that closes a node with '■'"),
        ({"form": "spring"}, "the down-double mask needs"),
    ],
)
def test_a_fault_is_named_with_its_path(data, message):
    with pytest.raises(SpecError, match=message):
        ParserSpec.check(data)


@pytest.mark.parametrize("kind", MaskPolicy.kinds())
def test_the_form_follows_the_mask(kind):
    policy = MaskPolicy.named(kind)
    for mask in (kind, {"kind": kind}, policy):
        assert ParserSpec(mask=mask).form.kind == policy.form
    assert ParserSpec(mask=kind, form={"coref": "inline"}).form.coref == "inline"


def test_a_kind_cannot_be_taken_over():
    with pytest.raises(SpecError, match="taken"):

        class Impostor(Adapter):
            kind = "parallel"


def test_a_subclass_without_its_own_kind_is_not_saved_as_its_parent():
    class Pink(Red):
        pass

    with pytest.raises(SpecError, match="needs a `kind`"):
        Wall.check({"paint": Pink()})


def test_the_lower_layers_and_the_command_line_import_no_torch():
    code = "import sys, chap.linearize, chap.masks, chap.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
