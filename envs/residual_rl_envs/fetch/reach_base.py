"""The scripted reach controller: a proportional servo on the goal."""

from typing import ClassVar

from residual_rl.core.arrays import Array
from residual_rl.core.base_policy import BasePolicy, Tunable


class ReachBase(BasePolicy):
    """The gain is in commands per metre of error."""

    tunables: ClassVar = {"gain": Tunable(30.0, 1.0, 50.0)}

    def act(self, observation: Array) -> Array:
        """Return `gain` times the hand's error in metres, (batch, 4). The gripper's is zero."""
        layout = self.spec.observation
        error = observation[:, layout["desired_goal"]] - observation[:, layout["grip_position"]]
        return self.spec.action.pack(self.count, hand=self.params["gain"][:, None] * error)
