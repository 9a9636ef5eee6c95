"""Following a velocity command on a floating base, from parts."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.core.seeds import Draws
from residual_rl.core.settings import within
from residual_rl.toolkit.declarations import failure, measure
from residual_rl.toolkit.model_task import ModelTask
from residual_rl.toolkit.parts import Feet, FloatingBase, Part, VelocityGoal
from residual_rl.toolkit.parts.goals import planar_velocity

_TURN_LEVER_M = 0.3  # an error of 1 rad/s in yaw counts as this many m/s
_FALLEN_RAD = 0.8
_LOWEST_SHARE = 0.45  # of the standing height
_FALL_COST = 20.0


@dataclass(frozen=True)
class Locomotion(ModelTask):
    """Keep to one commanded velocity, and stay up. The joints' commands are set by `control`.

    top_speed: the largest command forwards, sideways and in yaw, in m/s and rad/s. Backwards it
        is half.
    objective: success, or the measure that judges policies.
    tolerance_m_s: how near to the command the recent velocity must be, when the episode ends.
    """

    control_period_s: float = within(1e-4, 10.0, default=0.02)
    episode_seconds: float = within(0.01, 1000.0, default=5.0)
    ground: Literal["floor", "rough"] = "floor"
    objective: str = "success"
    top_speed: tuple[float, ...] = within(0.0, 20.0, default=(1.0, 0.4, 1.0))
    tolerance_m_s: float = within(0.001, 10.0, default=0.25)

    def parts(self) -> list[Part]:
        """Return a floating base with a velocity goal."""
        return [FloatingBase(self.ground), VelocityGoal()]

    def draw_goal(self, draws: Draws) -> Array:
        """Return (batch, 3) commands."""
        if len(self.top_speed) != 3:
            raise ValueError("env.top_speed must be [forwards, sideways, yaw]")
        low, high = np.array([[-0.5, -1.0, -1.0], [1.0, 1.0, 1.0]]) * self.top_speed
        return low + draws.uniform("goal", 3) * (high - low)

    @measure("mean", "m/s")
    def velocity_error(self, truth: Array) -> Array:
        """Return how far the velocity is from the command, with yaw at a lever of 0.3 m."""
        return self._error(truth, planar_velocity(lambda name: self.read(truth, name)))

    @measure("sum", "s", better="higher")
    def time_on_course(self, truth: Array) -> Array:
        """Return the step's length, weighted by how well the velocity is kept."""
        return self.control_period_s * self._closeness(truth)

    @failure("it fell")
    def fell(self, truth: Array) -> Array:
        """Return whether the trunk has tipped over."""
        return self.read(truth, "gravity")[:, 2] > -np.cos(_FALLEN_RAD)

    def succeeded(self, truth: Array) -> Array:
        """Return whether it moves as commanded, so that standing still is no success."""
        return self._error(truth, self.read(truth, "recent_velocity")) < self.tolerance_m_s

    def reward_of(self, truth: Array) -> Array:
        """Pay for keeping to the command and for a level trunk. A fall forfeits the rest."""
        tilt = length(self.read(truth, "gravity")[:, :2])
        return 0.5 + self._closeness(truth) - tilt - _FALL_COST * self.fell(truth)

    def _closeness(self, truth: Array) -> Array:
        return np.exp(-self.velocity_error(truth) / self.tolerance_m_s)

    def _error(self, truth: Array, velocity: Array) -> Array:
        return length((velocity - self.read(truth, "desired_velocity")) * [1, 1, _TURN_LEVER_M])


@dataclass(frozen=True)
class Quadruped(Locomotion):
    """The same for four legs, whose commands are the places of the feet."""

    ground: Literal["floor", "rough"] = "rough"

    def parts(self) -> list[Part]:
        """Return a floating base with a velocity goal, and its feet."""
        return [*super().parts(), Feet()]

    def fell(self, truth: Array) -> Array:
        """Return whether the trunk has tipped over, or sunk between its feet."""
        feet = self.read(truth, "foot_position").reshape(-1, 4, 3)
        height = np.vecdot(feet, self.read(truth, "gravity")[:, None]).max(axis=1)
        return super().fell(truth) | (height < _LOWEST_SHARE * abs(self.spec.idle_action[2]))
