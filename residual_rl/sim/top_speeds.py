"""Drives that are slower than their joints' stated top speeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.robot.rig import Joint
from residual_rl.sim.backends.mujoco_parameters import position_servos


class TopSpeeds:
    """Lets some servos' targets move at only a share of their joints' stated speeds.

    Attributes:
        last: the targets in force, shape (simulations, joints).
    """

    def __init__(self, engine: Any, joints: Sequence[Joint], period_s: float) -> None:
        model = engine.model
        servos = position_servos(model)
        self._engine = engine
        self._names = [model.actuator(servos[model.joint(j.simulated).id]).name for j in joints]
        self._longest_steps = period_s * np.array([joint.max_speed for joint in joints])
        self.last = np.zeros((engine.count, len(joints)))

    def hold(self, mask: Array) -> None:
        """Begin these episodes from the engine's present targets."""
        self.last[mask] = self._engine.controls(self._names)[mask]

    def slow(self, shares: Array) -> None:
        """Hold back the engine's new targets. A share, (simulations, 1), of 1 or more does not."""
        reach = np.where(shares < 1, shares * self._longest_steps, np.inf)
        self.last[...] = clip(
            self._engine.controls(self._names), self.last - reach, self.last + reach
        )
        self._engine.set_controls(self._names, self.last)
