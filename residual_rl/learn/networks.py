"""The actor and the critics."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from residual_rl.core.arrays import Array
from residual_rl.learn.normalizer import Normalizer


def mlp(inputs: int, hidden: Sequence[int], layer_norm: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise([inputs, *hidden]):
        layers.append(nn.Linear(before, after))
        if layer_norm:
            layers.append(nn.LayerNorm(after))
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers)


class ActorNetwork(nn.Module):
    """Raw features to a residual in (-1, 1). The head starts at zero, so it starts as the base."""

    def __init__(
        self, inputs: int, outputs: int, hidden: Sequence[int], layer_norm: bool, floor: float
    ) -> None:
        super().__init__()
        self.normalizer = Normalizer(inputs, floor)
        self.body = mlp(inputs, hidden, layer_norm)
        self.head = nn.Linear([inputs, *hidden][-1], outputs)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, features: Tensor) -> Tensor:
        return torch.tanh(self.head(self.body(self.normalizer(features))))

    @torch.no_grad()
    def act(self, features: Array) -> Array:
        """Implements `core.controller.Actor`."""
        tensor = torch.as_tensor(features, device=self.head.weight.device)
        return self(tensor).cpu().numpy().astype(np.float64)


class Critics(nn.Module):
    """`count` independent value networks over one normalized input, and optionally an action."""

    def __init__(
        self,
        inputs: int,
        actions: int,
        count: int,
        hidden: Sequence[int],
        layer_norm: bool,
        floor: float,
    ) -> None:
        super().__init__()
        self.normalizer = Normalizer(inputs, floor)
        width = [inputs + actions, *hidden][-1]
        self.members = nn.ModuleList(
            nn.Sequential(mlp(inputs + actions, hidden, layer_norm), nn.Linear(width, 1))
            for _ in range(count)
        )

    def forward(self, state: Tensor, action: Tensor | None = None, first: bool = False) -> Tensor:
        """Return (count, batch) values, or (1, batch) from the first network alone."""
        inputs = self.normalizer(state)
        if action is not None:
            inputs = torch.cat([inputs, action], dim=1)
        members = [self.members[0]] if first else self.members
        return torch.stack([member(inputs)[:, 0] for member in members])
