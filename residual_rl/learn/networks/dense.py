"""Dense layers on oneDNN's matrix product, where the processor has AVX-512.

torch's usual product is MKL's, which uses those instructions on Intel's processors alone. On an
AMD EPYC, a 768 x 230 batch went forwards and back through two layers of 128 in 1.6 ms against 2.9.
The operator is private to torch, so pyproject.toml admits only tested versions.
"""

from typing import Any

import torch
from torch import Tensor, nn

_HAS_WIDE_VECTORS = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
# Below this, the call costs more than it saves: a quarter of the speed of TD3, at batches of 256.
_LEAST_PRODUCTS = 10_000_000


def dense(layer: nn.Linear, inputs: Tensor, relu: bool = False) -> Tensor:
    """Return the layer's outputs for (..., entries) inputs, through a ReLU if asked."""
    is_large = inputs.ndim == 2 and len(inputs) * layer.weight.numel() >= _LEAST_PRODUCTS
    if _HAS_WIDE_VECTORS and is_large and inputs.is_cpu and inputs.dtype == torch.float32:
        return OneDnnDense.apply(inputs, layer.weight, layer.bias, relu)
    outputs = layer.forward(inputs)
    return outputs.relu_() if relu else outputs


def _product(rows: Tensor, columns: Tensor, bias: Tensor | None = None, relu: bool = False) -> Any:
    """Return rows @ columns.T + bias."""
    after = "relu" if relu else "none"
    return torch.ops.mkldnn._linear_pointwise(rows, columns, bias, after, [], "")


class OneDnnDense(torch.autograd.Function):
    """`dense`, given the inputs, the weight, the bias and whether a ReLU follows."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
        """Return the outputs, shape (batch, outputs)."""
        outputs = _product(inputs, weight, bias, relu)
        ctx.save_for_backward(inputs, weight, outputs if relu else None)
        return outputs

    @staticmethod
    def backward(ctx: Any, *given: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradients of the arguments that need one."""
        (inputs, weight, rectified) = ctx.saved_tensors
        gradient = given[0]
        if rectified is not None:
            gradient = torch.ops.aten.threshold_backward(gradient, rectified, 0)
        # TRPO differentiates a gradient again, which oneDNN's product does not allow.
        product = nn.functional.linear if torch.is_grad_enabled() else _product
        of_inputs, of_weight, of_bias, _ = ctx.needs_input_grad
        return (
            product(gradient, weight.T) if of_inputs else None,
            product(gradient.T, inputs.T) if of_weight else None,
            gradient.sum(dim=0) if of_bias else None,
            None,
        )
