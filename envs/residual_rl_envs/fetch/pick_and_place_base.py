"""The scripted pick-and-place controller: grasp the block, then servo it to the goal."""

from typing import ClassVar

from residual_rl.core.arrays import Array
from residual_rl.core.base_policy import Tunable
from residual_rl_envs.fetch.grasping_base import Grasp, GraspingBase


class PickAndPlaceBase(GraspingBase):
    """Grasps the block from above, and carries it to the goal with a proportional servo."""

    phases = Grasp
    tunables: ClassVar = {
        "approach_gain": Tunable(28.8, 3.0, 40.0),
        "hover": Tunable(0.075, 0.03, 0.12),
        "hover_tolerance": Tunable(0.0565, 0.004, 0.06),
        "grasp_tolerance": Tunable(0.025, 0.004, 0.05),
        "close_steps": Tunable(6.0, 0.5, 12.0),
        "carry_gain": Tunable(27.2, 2.0, 50.0),
    }

    def act(self, observation: Array) -> Array:
        """Return the hand's and the gripper's commands, shape (batch, 4)."""
        layout = self.spec.observation
        moves = self.grasp(observation, observation[:, layout["object_from_grip"]])
        to_goal = observation[:, layout["desired_goal"]] - observation[:, layout["object_position"]]
        return self.command([*moves, lambda: self.params["carry_gain"][:, None] * to_goal])
