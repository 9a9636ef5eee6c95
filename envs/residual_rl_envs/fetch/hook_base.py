"""The scripted hook controller: pick up the hook, set it behind the block, and draw that in."""

from enum import IntEnum
from typing import ClassVar

import numpy as np

from residual_rl.core.arrays import Array, length, limit_length
from residual_rl.core.base_policy import Tunable
from residual_rl_envs.fetch.grasping_base import GraspingBase
from residual_rl_envs.fetch.setups import HOOK_HALF_WIDTH, HOOK_LENGTH, TABLE_TOP

# Where the hook is held, relative to a block that sits snugly in its corner.
_SNUG = np.array([0.025 + 2 * HOOK_HALF_WIDTH - HOOK_LENGTH, -0.025 - HOOK_HALF_WIDTH])
_CARRY_HEIGHT = TABLE_TOP + 0.025
# The fingertips reach below the grip, so the grip stays above the thin shaft.
_GRIP_ABOVE_SHAFT = np.array([0.0, 0.0, 0.008])


class Phase(IntEnum):
    """The stages of fetching the block with the hook, in order."""

    APPROACH = 0
    DESCEND = 1
    CLOSE = 2
    EXTEND = 3
    SWEEP = 4
    PULL = 5
    REST = 6


class HookBase(GraspingBase):
    """`clearance` is how far beyond the block the hook's bar passes, and speeds are commands."""

    phases = Phase
    tunables: ClassVar = {
        "approach_gain": Tunable(28.0, 3.0, 40.0),
        "hover": Tunable(0.045, 0.03, 0.12),
        "hover_tolerance": Tunable(0.02, 0.004, 0.06),
        "grasp_tolerance": Tunable(0.02, 0.004, 0.05),
        "close_steps": Tunable(6.0, 0.5, 12.0),
        "carry_gain": Tunable(20.0, 2.0, 40.0),
        "clearance": Tunable(0.03, 0.01, 0.1),
        "place_tolerance": Tunable(0.05, 0.004, 0.06),
        "pull_gain": Tunable(10.0, 1.0, 30.0),
        "pull_speed": Tunable(0.75, 0.1, 1.0),
        "rest_radius": Tunable(0.02, 0.005, 0.045),
    }

    def act(self, observation: Array) -> Array:
        """Return the hand's and the gripper's commands, shape (batch, 4)."""
        layout = self.spec.observation
        params = self.params
        moves = self.grasp(
            observation, observation[:, layout["hook_from_grip"]] + _GRIP_ABOVE_SHAFT
        )
        hook = observation[:, layout["hook_position"]]
        block = observation[:, layout["object_position"]]
        to_goal = (observation[:, layout["desired_goal"]] - block)[:, :2]
        to_snug = block[:, :2] + _SNUG - hook[:, :2]
        to_behind = to_snug + params["clearance"][:, None] * [1.0, 0.0]

        remaining = length(to_goal)
        self.switch(Phase.EXTEND, Phase.SWEEP, to_behind[:, 0] < params["place_tolerance"])
        self.switch(Phase.SWEEP, Phase.PULL, length(to_behind) < params["place_tolerance"])
        self.switch(Phase.PULL, Phase.REST, remaining < params["rest_radius"])
        self.switch(Phase.REST, Phase.PULL, remaining > params["rest_radius"] + 0.015)

        gain = params["carry_gain"][:, None]
        up = gain * (_CARRY_HEIGHT - hook[:, 2:])

        def pull() -> Array:
            return limit_length(params["pull_gain"][:, None] * to_goal, params["pull_speed"])

        return self.command(
            [
                *moves,
                lambda: np.column_stack([gain * to_behind * [1.0, 0.0], up]),
                lambda: np.column_stack([gain * to_behind, up]),
                lambda: np.column_stack([pull(), up]),
                lambda: np.column_stack([np.zeros_like(to_goal), up]),
            ]
        )
