"""Input normalization. It lives inside the network, so no checkpoint or export can omit it."""

import torch
from torch import Tensor, nn

CLIP = 10.0


class Normalizer(nn.Module):
    """(x - mean) / max(std, floor). It changes only in `observe`, so evaluation never moves it.

    The floor keeps an entry that was constant in training from exploding when it later twitches.
    Until it has observed anything, the normalizer is the identity.
    """

    count: Tensor
    mean: Tensor
    variance: Tensor
    shift: Tensor
    gain: Tensor

    def __init__(self, size: int, floor: float = 0.01) -> None:
        super().__init__()
        self.floor = floor
        self.register_buffer("count", torch.zeros((), dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("variance", torch.zeros(size, dtype=torch.float64))
        self.register_buffer("shift", torch.zeros(size))
        self.register_buffer("gain", torch.ones(size))

    def forward(self, values: Tensor) -> Tensor:
        """Return values, shape (..., size), normalized and clipped to `CLIP` either way."""
        return ((values - self.shift) * self.gain).clamp_(-CLIP, CLIP)

    @torch.no_grad()
    def observe(self, values: Tensor) -> None:
        """Merge a batch into the running moments (Chan, Golub and LeVeque, 1979)."""
        values = values.double()
        mean = values.mean(dim=0)
        variance = (values - mean).square().mean(dim=0)
        self.count += len(values)
        share = len(values) / self.count
        change = mean - self.mean
        self.mean += share * change
        self.variance += share * (variance - self.variance) + share * (1 - share) * change.square()
        self.shift.copy_(self.mean)
        self.gain.copy_(1.0 / self.variance.sqrt().clamp(min=self.floor))
