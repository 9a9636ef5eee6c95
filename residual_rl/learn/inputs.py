"""The learner's view of a step, and its transformed samples under the task's symmetry."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.errors import UserError
from residual_rl.core.layout import Layout
from residual_rl.core.symmetry import AffineMap, side_by_side
from residual_rl.learn.networks.actors_and_critics import without_columns
from residual_rl.learn.steps import Moments


class Inputs:
    """A state is the actor's features, followed by what only the critic may see.

    With `privileged`, that is the true observation and the episode's randomized parameters.
    extras: the end of the features, with the actor's memory and `pixels`. Critics skip it.
    """

    def __init__(
        self, controller_spec: ControllerSpec, parameters: Layout, privileged: bool, symmetric: bool
    ) -> None:
        self.controller_spec = controller_spec
        spec = controller_spec.spec
        numbers = controller_spec.features.size
        self.feature_size = (
            numbers + controller_spec.memory + math.prod(controller_spec.image or [0])
        )
        self.extras = slice(numbers, self.feature_size)
        self.pixels = slice(numbers + controller_spec.memory, self.feature_size)
        self.estimated = numbers + controller_spec.estimated
        self.residual_size = controller_spec.residual_size
        self.privileged = privileged
        self._open_phases = torch.tensor(controller_spec.open_phases).float()
        secrets = [spec.observation, parameters] if privileged else []
        self.state_size = self.feature_size + sum(layout.size for layout in secrets)
        self.number_size = self.state_size - (self.feature_size - numbers)
        group = spec.symmetry if symmetric else ()
        for element in group:
            if (
                element.on(controller_spec.features.phases)(controller_spec.open_phases)
                != controller_spec.open_phases
            ).any():
                raise UserError(
                    "env.residual_off_in names a phase but not its symmetric counterpart. "
                    "Name both, or set symmetry=false"
                )
        self.group_size = len(group) + 1
        self._state_maps = _tensors(
            [
                side_by_side([controller_spec.features.map_under(g), *(g.on(s) for s in secrets)])
                for g in group
            ]
        )
        self._residual_maps = _tensors([controller_spec.residual_map_under(g) for g in group])

    def state(self, features: Array, truth: Array, parameters: Array) -> Array:
        """Return the learner's states: the features, then truth and parameters if privileged."""
        if not self.privileged:
            return features
        return np.concatenate([features, truth, parameters], axis=-1, dtype=np.float32)

    def states_at(self, moments: Moments) -> Array:
        """Return the learner's states at some moments of a rollout."""
        return self.state(moments.features, moments.truth, moments.parameters)

    def features(self, states: Tensor) -> Tensor:
        """Return the part of the states that the actor sees, shape (..., feature_size)."""
        return states[..., : self.feature_size]

    def gate(self, states: Tensor) -> Tensor:
        """Return 1 for the states in which the residual acts, and 0 for the others."""
        phase = states[..., self.extras.start - len(self._open_phases) : self.extras.start]
        return phase @ self._open_phases.to(states.device)

    def transformed_states(self, states: Tensor, element: int) -> Tensor:
        """Return the states under one element of the group. Element 0 is the identity."""
        if not (element and self.controller_spec.image):
            return _transformed(self._state_maps, states, element)
        start = self.extras.start
        numbers = without_columns(states, self.extras)
        numbers = _transformed(self._state_maps, numbers, element)
        flipped = states[:, self.pixels].reshape(-1, *self.controller_spec.image).flip(2).flatten(1)
        return torch.cat([numbers[:, :start], flipped, numbers[:, start:]], dim=1)

    def spread_over_transforms(self, states: Tensor, *residuals: Tensor) -> None:
        """Put an equal share of the rows under each element of the group, in place."""
        for element in range(1, self.group_size):
            share = slice(element, None, self.group_size)
            states[share] = self.transformed_states(states[share], element)
            for column in residuals:
                column[share] = self.transformed_residuals(column[share], element)

    def command(self, states: Tensor, residuals: Tensor) -> Tensor:
        """Return the corrected entries of base plus residual, from -1 to 1 across their range."""
        controller_spec = self.controller_spec
        spec = self.controller_spec.spec
        first = self.extras.start - len(self._open_phases) - spec.action.size
        low, half, scale = (
            states.new_tensor(values)
            for values in (spec.action_low, spec.action_half_range, controller_spec.scale)
        )
        base = (states[:, first : first + spec.action.size] - low) / half - 1.0
        total = (
            base[:, controller_spec.corrected] + residuals * scale / half[controller_spec.corrected]
        )
        # Limited as the robot's is, but an actor beyond the limit still feels the way back.
        return total + (total.clamp(-1.0, 1.0) - total).detach()

    def transformed_residuals(self, residuals: Tensor, element: int) -> Tensor:
        """Return residuals, (batch, residual entries), under this element of the symmetry group."""
        return _transformed(self._residual_maps, residuals, element)

    def all_transformed_states(self, states: Tensor) -> Tensor:
        """Return (group_size, batch, entries)."""
        return torch.stack([self.transformed_states(states, g) for g in range(self.group_size)])


def _tensors(maps: Sequence[AffineMap]) -> list[tuple[Tensor, Tensor]]:
    return [(torch.tensor(m.matrix.T).float(), torch.tensor(m.offset).float()) for m in maps]


def _transformed(maps: Sequence[tuple[Tensor, Tensor]], vectors: Tensor, element: int) -> Tensor:
    if element == 0:
        return vectors
    matrix, offset = maps[element - 1]
    return torch.addmm(offset.to(vectors.device), vectors, matrix.to(vectors.device))
