"""Adaptive parameter noise (Plappert et al., 2018): exploration with perturbed weights."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call

from residual_rl.core.arrays import Array
from residual_rl.learn.networks.actors_and_critics import ActorNetwork

_FIRST_SIZE = 0.01
_GROWTH = 1.01


class ParameterNoise(nn.Module):
    """A perturbation lasts until an episode ends. Its size adapts to a wanted change of action."""

    perturbation: Tensor
    size: Tensor

    def __init__(self, actor: ActorNetwork) -> None:
        super().__init__()
        self._weights = {
            f"{name}.{part}": weights
            for name, layer in actor.named_modules()
            if isinstance(layer, nn.Linear) and not name.startswith("image_encoder")
            for part, weights in layer.named_parameters()
        }
        self._actor = [actor]  # in a list, so that its weights are not saved twice
        self.register_buffer(
            "perturbation", torch.zeros(sum(w.numel() for w in self._weights.values()))
        )
        self.register_buffer("size", torch.tensor(_FIRST_SIZE))

    def renew(self) -> None:
        """Have the next action draw a new perturbation."""
        self.perturbation.zero_()

    @torch.no_grad()
    def act(
        self,
        features: Array,
        random: np.random.Generator,
        wanted: float,
        distance: Callable[[Array], float],
    ) -> Array:
        """Return the perturbed actor's residuals, and adapt the perturbation's size.

        Args:
            features: shape (batch, entries).
            random: draws a new perturbation when one is due.
            wanted: the distance from the plain actor's residuals to aim for.
            distance: measures that, from the difference between the two.
        """
        (actor,) = self._actor
        if not self.perturbation.any():
            self.perturbation.copy_(torch.as_tensor(random.standard_normal(len(self.perturbation))))
        parts = (self.size * self.perturbation).split([w.numel() for w in self._weights.values()])
        perturbed = {
            n: w + p.view_as(w) for (n, w), p in zip(self._weights.items(), parts, strict=True)
        }
        inputs = torch.as_tensor(features, device=self.size.device)
        residual = functional_call(actor, perturbed, inputs).cpu().numpy().astype(float)
        grows = distance(residual - actor.act(features)) < wanted
        self.size.mul_(_GROWTH if grows else 1 / _GROWTH).clamp_(1e-6, 10.0)
        return residual
