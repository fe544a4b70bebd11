"""The checks in `chap.testing` fail when they should."""

import random

import pytest
import torch

from chap.decode import Decoder
from chap.linearize import Form
from chap.masks import MaskPolicy
from chap.models import Adapter
from chap.testing import check_adapter, check_decoder, check_form, check_mask


class RunningSum(torch.nn.Module):
    def forward(self, x, view):
        return x.cumsum(1)  # forgets the positions in the cache


@pytest.mark.parametrize(
    ("check", "component", "method", "fault", "message"),
    [
        (check_form, Form.named("up"), "arrange", lambda self, branches: branches[:1], "another graph"),
        (
            check_mask,
            MaskPolicy.named("causal"),
            "row",
            lambda self, state: state.stack >> 1,
            "must see itself",
        ),
        (check_mask, MaskPolicy.named("up"), "row", lambda self, state: 2 * state.latest - 1, "row"),
        (check_adapter, Adapter.named("none"), "build", lambda self, shape: RunningSum(), "cached search"),
        (check_decoder, Decoder.named("sample"), "generator", lambda self, key: random.Random(), None),
        (check_decoder, Decoder.named("beam"), "select", lambda *arguments: [], "no graph"),
    ],
    ids=[
        "lossy form",
        "blind mask",
        "broken promise",
        "uncached adapter",
        "unseeded decoder",
        "empty decoder",
    ],
)
def test_a_faulty_component_is_caught(monkeypatch, check, component, method, fault, message):
    monkeypatch.setattr(type(component), method, fault)
    with pytest.raises((AssertionError, ExceptionGroup), match=message):
        check(component)
