import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from chap.models.glance import PROBES, Glance
from chap.models.packed import Bf16Linear, Int8Linear, native_int8

INT8 = pytest.param(
    Int8Linear, marks=pytest.mark.skipif(not native_int8(torch.device("cpu")), reason="no VNNI instructions")
)


@pytest.mark.parametrize("pack", [Bf16Linear, INT8])
@given(st.integers(1, 40), st.sampled_from([30, 32, 64]), st.booleans())
@torch.no_grad()
def test_a_packed_layer_is_close_to_fp32_on_rows_of_any_size(pack, rows, width, bias):
    torch.manual_seed(rows)
    linear = torch.nn.Linear(width, 24, bias)
    linear.weight[0] = 0
    scales = 10 ** torch.linspace(-2, 3, rows)[:, None, None]
    x = (torch.randn(rows, 1, width) + 1) * scales
    error = pack(linear.weight, linear.bias)(x).float() - linear(x)
    assert (error.abs() < 0.03 * scales + 0.002).all()


@pytest.mark.parametrize("pack", [INT8])
def test_in_int8_a_row_does_not_depend_on_its_neighbours(pack):
    layer, x = pack(torch.randn(24, 32), torch.randn(24)), torch.randn(19, 32)
    x[1], x[2] = 1e6, 0
    assert torch.equal(layer(x), torch.cat([layer(row[None]) for row in x]))


@torch.no_grad()
def test_a_glance_bounds_the_words_unless_one_stands_out_from_all_the_probes():
    torch.manual_seed(0)
    output, states = torch.nn.Linear(32, 9 * PROBES + 5), torch.randn(2, 32)
    output.weight[-5:, 0], states[:, 0] = 1, torch.tensor([25, -25])  # a mark is due, and then a word
    output.weight[:-5, 0] = 0
    exact, glance = output(states).log_softmax(1), Glance(output, 5, Bf16Linear)(states)
    assert (glance[:, 0] > exact[:, :-5].amax(1)).all()
    assert glance[0, 0] < -7 and glance[1, 0] > 0
    torch.testing.assert_close(glance[0, 1:], exact[0, -5:], atol=0.2, rtol=0)
