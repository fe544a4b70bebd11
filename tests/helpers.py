import os
from pathlib import Path

import penman
import pytest

from chap.linearize import Form
from chap.tasks import AMR
from chap.train import builtin_recipes

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
SAMPLE = builtin_recipes()["smoke"].parent / "sample"
SHORT = ["train.steps=9", "train.device=cpu", "model.max_target=64", "model.decoder=greedy", "data.test=null"]
PAPER = penman.decode("(a / alpha :arg0 (b / beta) :arg1 (g / gamma :arg2 b))")

TOY = penman.loads(
    """
    # ::snt The boy wants to go.
    (w / want-01 :ARG0 (b / boy) :ARG1 (g / go-02 :ARG0 b))
    # ::snt The boy wants the girl to go.
    (w / want-01 :ARG0 (b / boy) :ARG1 (g / go-02 :ARG0 (g2 / girl)))
    # ::snt One cat sees another cat wash itself.
    (s / see-01 :ARG0 (c / cat) :ARG1 (w / wash-01 :ARG0 (c2 / cat) :ARG1 c2))
    # ::snt A cat sees another one wash the first.
    (s / see-01 :ARG0 (c / cat) :ARG1 (w / wash-01 :ARG0 (c2 / cat) :ARG1 c))
    # ::snt Rome did not fall.
    (f / fall-01 :polarity - :ARG1 (c / city :name (n / name :op1 "Rome")))
    """,
    model=AMR.model,
)

FORMS = {
    f"{kind}-{fields['coref']}" if fields else kind: Form.named(kind, **fields)
    for kind, cls in Form.kinds().items()
    for fields in ([{"coref": "pointer"}, {"coref": "inline"}] if "coref" in cls.model_fields else [{}])
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def decode(text):
    return penman.decode(text, model=AMR.model)


def data(path):
    """A path under the public corpora, or a skip if they are not here."""
    if not os.environ.get("CHAP_DATA"):
        pytest.skip("CHAP_DATA is not set")
    return Path(os.environ["CHAP_DATA"], path)
