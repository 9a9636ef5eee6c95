"""What defines a controller: its base, its bound, and what its actor sees."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np

from residual_rl.core.adaptation import Adaptation
from residual_rl.core.arrays import Array, clip
from residual_rl.core.base_policy import BasePolicy
from residual_rl.core.errors import UserError
from residual_rl.core.features import Features
from residual_rl.core.spec import TaskSpec
from residual_rl.core.symmetry import AffineMap, Transform
from residual_rl.core.vision import Vision


class ControllerSpec:
    """Everything that defines a controller except the actor's weights.

    The residual has one entry in [-1, 1] for each action entry whose bound is above zero.

    Args:
        spec: the task.
        base: the scripted controller's class.
        base_params: its parameters as the user gave them; `adapted` may replace them.
        bounds: the largest correction for action groups or entries, in their own units.
        history: how many past steps the actor sees.
        hidden: observation fields or entries that the actor does not see.
        off_in: phases of the base in which nothing is corrected.
        memory: how many numbers the actor carries from step to step.
        vision: the cameras that the actor sees.
        clock: whether the actor sees how much of the episode has passed.
    """

    def __init__(
        self,
        spec: TaskSpec,
        base: type[BasePolicy],
        base_params: Mapping[str, float | Array],
        bounds: Mapping[str, float],
        history: int = 0,
        hidden: Sequence[str] = (),
        off_in: Sequence[str] = (),
        memory: int = 0,
        vision: Vision | None = None,
        clock: bool = False,
    ) -> None:
        self.memory = memory
        self.vision = vision
        self.image = vision.shape if vision else ()
        self.estimated = spec.observation.indices(vision.estimates if vision else ())
        self.spec = spec
        self.base = base
        self.base_params = base.complete_params(base_params)
        self.original_params = self.base_params
        self.adaptation = Adaptation(self.base_params)
        self.features = Features(spec, base.phases, history, hidden, clock)
        phases = self.features.phases
        self.open_phases = np.ones(phases.size, dtype=bool)
        self.open_phases[phases.indices(map(str.lower, off_in), "phase of the base")] = False
        scale = np.zeros(spec.action.size)
        for group, bound in bounds.items():
            scale[spec.action.indices([group], "action group")] = bound
        self.corrected = np.flatnonzero(scale)
        self.scale = scale[self.corrected]
        self.residual_size = len(self.corrected)
        # Jerk needs the last two commands, even when the actor sees none.
        self.command_memory = max(history, 2)

    def adapted(self, adaptation: Adaptation) -> "ControllerSpec":
        """Return a copy with the adaptation's parameters, predictor and trim."""
        changed = copy.copy(self)
        changed.adaptation = adaptation
        changed.base_params = self.base.complete_params(adaptation.base_params)
        return changed

    def as_given(self) -> "ControllerSpec":
        """Return a copy with the base as the user gave it, reading its sensors as they are."""
        return self.adapted(Adaptation(self.original_params))

    @property
    def is_adapted(self) -> bool:
        """Whether the base differs from the one that the user gave."""
        return self.adaptation.corrects or self.base_params != self.original_params

    def command(self, base_action: Array, residual: Array) -> Array:
        """Return limits(base_action + bound * residual), for arrays of (..., entries)."""
        total = base_action.copy()
        total[..., self.corrected] += self.scale * clip(residual, -1.0, 1.0)
        return self.spec.limit(total)

    def residual_for(self, base_action: Array, command: Array) -> Array:
        """Return the residual that turns `base_action` into `command`, even if out of bounds."""
        return (command - base_action)[..., self.corrected] / self.scale

    def beyond_bound(self, base_action: Array, command: Array, phase: Array) -> Array:
        """Return whether each entry of a command is one that no residual gives."""
        room = np.zeros(self.spec.action.size)
        room[self.corrected] = self.scale
        room = room * self.open_phases[phase][..., None] + 1e-6 * self.spec.action_half_range
        return np.abs(command - base_action) > room

    def jerk(self, command: Array, previous: Array) -> Array:
        """Return the mean square of the command's second difference, in half action ranges."""
        change = command - 2.0 * previous[..., 0, :] + previous[..., 1, :]
        change /= self.spec.action_half_range
        return np.vecdot(change, change) / self.spec.action.size

    def residual_map_under(self, transform: Transform) -> AffineMap:
        """Return what a symmetry of the task does to the residual."""
        action = self.spec.action
        matrix = transform.on(action).restricted(self.corrected, action, "env.bounds").matrix
        scaled = matrix * self.scale / self.scale[:, None]
        if not np.allclose(scaled, matrix):
            raise UserError(
                "env.bounds differs between action groups that the symmetry exchanges. "
                "Make them equal, or set symmetry=false"
            )
        return AffineMap(matrix, np.zeros(self.residual_size))
