"""The oneDNN layer against torch's own, to the second derivative."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from residual_rl.learn.networks.dense import OneDnnDense

SIZES = st.integers(1, 70)


def derivatives(layer, arguments, twice):
    outputs = layer(*arguments)
    first = torch.autograd.grad(outputs.square().mean(), arguments, create_graph=twice)
    again = (
        torch.autograd.grad(sum(one.square().sum() for one in first), arguments) if twice else ()
    )
    return outputs, *first, *again


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch lacks oneDNN")
@given(SIZES, SIZES, SIZES, st.booleans(), st.booleans())
def test_it_agrees_with_torchs_own_layer(rows, inputs, outputs, relu, twice):
    random = torch.Generator().manual_seed(rows)
    shapes = (rows, inputs + 3), (outputs, inputs), (outputs,)
    arguments = [torch.randn(shape, generator=random, requires_grad=True) for shape in shapes]

    def theirs(wider, weight, bias):
        summed = torch.nn.functional.linear(wider[:, :inputs], weight, bias)
        return summed.relu() if relu else summed

    def ours(wider, weight, bias):
        return OneDnnDense.apply(wider[:, :inputs], weight, bias, relu)

    found, expected = (derivatives(layer, arguments, twice) for layer in (ours, theirs))
    torch.testing.assert_close(found, expected, rtol=1e-3, atol=1e-3)
