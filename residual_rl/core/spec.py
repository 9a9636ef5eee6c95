"""What a controller needs to know about a task. It holds nothing of any simulator."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.layout import Layout
from residual_rl.core.symmetry import Transform

# A task with both of these observation fields is goal-conditioned.
ACHIEVED_GOAL = "achieved_goal"
DESIRED_GOAL = "desired_goal"


@dataclass(frozen=True)
class TaskSpec:
    """Layouts, limits, timing and symmetry.

    keys: the dictionary form of an observation, as slices of the vector. Empty if it has none.
    symmetry: the elements of the task's symmetry group, without the identity.
    """

    observation: Layout
    action: Layout
    action_low: Array
    action_high: Array
    control_period_s: float
    episode_steps: int
    symmetry: tuple[Transform, ...] = ()
    keys: Mapping[str, slice] = field(default_factory=dict)

    @property
    def has_goal(self) -> bool:
        return ACHIEVED_GOAL in self.observation and DESIRED_GOAL in self.observation

    @property
    def action_half_range(self) -> Array:
        return (self.action_high - self.action_low) / 2.0

    @property
    def idle_action(self) -> Array:
        """The command in force before the first one arrives."""
        return self.limit(np.zeros(self.action.size))

    def limit(self, command: Array) -> Array:
        return np.clip(command, self.action_low, self.action_high)
