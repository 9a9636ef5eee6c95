"""The scripted slide controller: push the puck up to speed, and let go when it will coast home."""

from typing import ClassVar

import numpy as np

from residual_rl.core.arrays import Array, direction, length
from residual_rl.core.base_policy import Tunable
from residual_rl_envs.fetch.push_base import PushBase
from residual_rl_envs.fetch.spec import CONTROL_PERIOD_S

# Below this speed, in m/s, the puck counts as lying still.
_STILL = 0.05
_WORTH_ANOTHER_PUSH_M = 0.045


class SlideBase(PushBase):
    """A puck at speed v coasts v^2 / (2 * deceleration), so the push grows with sqrt(distance).

    `launch_gain` is the command for a goal one metre away, and `deceleration` is in m/s^2.
    """

    resting = ()  # it rests from the moment that it takes the puck to be fast enough
    tunables: ClassVar = {
        "travel_gain": Tunable(22.6, 3.0, 40.0),
        "launch_gain": Tunable(1.21, 0.8, 3.0),
        "deceleration": Tunable(1.15, 0.6, 2.0),
        "steer_gain": Tunable(25.9, 0.0, 60.0),
        "standoff": Tunable(0.0933, 0.04, 0.12),
        "hover": Tunable(0.069, 0.04, 0.12),
        "line_tolerance": Tunable(0.0475, 0.003, 0.06),
        "slip_tolerance": Tunable(0.0626, 0.015, 0.08),
        "rest_radius": Tunable(0.037, 0.0, 0.1),
    }

    def _has_arrived(self, observation: Array, to_goal: Array) -> Array:
        speed = np.maximum(np.sum(self._velocity(observation) * direction(to_goal), axis=1), 0.0)
        coast = speed**2 / (2.0 * self.params["deceleration"])
        return length(to_goal) - coast < self.params["rest_radius"]

    def _has_strayed(self, observation: Array, to_goal: Array) -> Array:
        still = length(self._velocity(observation)) < _STILL
        return still & (length(to_goal) > _WORTH_ANOTHER_PUSH_M)

    def _speed(self, remaining: Array) -> Array:
        return np.minimum(self.params["launch_gain"] * np.sqrt(remaining), 1.2)

    def _velocity(self, observation: Array) -> Array:
        layout = self.spec.observation
        per_step = (
            observation[:, layout["object_velocity"]] + observation[:, layout["grip_velocity"]]
        )
        return per_step[:, :2] / CONTROL_PERIOD_S
