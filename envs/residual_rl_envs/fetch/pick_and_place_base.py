"""The scripted pick-and-place controller: grasp the block, then servo it to the goal."""

from typing import ClassVar

from residual_rl.core.arrays import Array
from residual_rl.core.base_policy import Tunable
from residual_rl_envs.fetch.grasping_base import Grasp, GraspingBase


class PickAndPlaceBase(GraspingBase):
    phases = Grasp
    tunables: ClassVar = {**GraspingBase.tunables, "carry_gain": Tunable(25.0, 2.0, 50.0)}

    def act(self, observation: Array) -> Array:
        layout = self.spec.observation
        moves = self.grasp(observation, observation[:, layout["object_from_grip"]])
        to_goal = observation[:, layout["desired_goal"]] - observation[:, layout["object_position"]]
        return self.command([*moves, self.params["carry_gain"][:, None] * to_goal])
