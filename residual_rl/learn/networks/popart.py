"""Pop-Art (van Hasselt et al., 2016): critics learn values of unit scale, whatever the rewards'."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

_RATE = 0.01
_LEAST_STD = 1e-4


class PopArt(nn.Module):
    """The last step of a critic: value = std * output + mean."""

    moments: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("moments", torch.zeros(3, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(()))
        self.register_buffer("std", torch.ones(()))

    def forward(self, outputs: Tensor) -> Tensor:
        """Return a critic's outputs of unit scale as values in the reward's own scale."""
        return self.std * outputs + self.mean

    @torch.no_grad()
    def adapt(self, targets: Tensor, last_layers: Iterable[nn.Linear]) -> None:
        """Follow the targets' statistics, and change the layers so that no value changes."""
        targets = targets.double()
        self.moments.lerp_(torch.stack([(targets**power).mean() for power in range(3)]), _RATE)
        mean, square = self.moments[1:] / self.moments[0]
        std = (square - mean**2).clamp(min=_LEAST_STD**2).sqrt()
        for layer in last_layers:
            layer.weight *= self.std / std
            layer.bias.copy_((self.std * layer.bias + self.mean - mean) / std)
        self.mean.copy_(mean)
        self.std.copy_(std)
