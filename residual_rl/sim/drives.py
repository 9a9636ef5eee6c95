"""What a robot's drives do with a target within one control period.

A trajectory controller, such as ros2_control's, ramps each target from the measured angle over the
period. With or without that, no drive moves its servo's set point faster than its joint may go.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.robot.rig import Joint

_MOST_PIECES = 4


class Drives:
    """Steps an engine through a control period in a few pieces, each with its own set points.

    Attributes:
        set_points: the servos' last ones, shape (simulations, joints).
    """

    def __init__(self, joints: Sequence[Joint], engine: Any, limits_speed: bool = True) -> None:
        self._engine = engine
        self._names = [joint.simulated for joint in joints]
        self._can_ramp = np.array([not joint.grips for joint in joints])
        speeds = np.array([joint.max_speed if limits_speed else np.inf for joint in joints])
        self._reach = engine.model.opt.timestep * speeds
        pieces = min(engine.substeps, _MOST_PIECES)
        self._ends = np.linspace(0, engine.substeps, pieces + 1).round().astype(int).tolist()
        self.set_points = engine.joint_position(self._names)

    def restart(self, ids: Array) -> None:
        """Begin episodes with each set point at its joint."""
        self.set_points[ids] = self._engine.joint_position(self._names)[ids]

    def arrive(self) -> None:
        """Take the set points to have reached the engine's targets."""
        self.set_points = self._engine.controls(self._names)

    def step(self, ids: Array, ramped: Array) -> Array:
        """Take the simulations `ids` towards the engine's targets, and return which diverged.

        `ramped` is 1 for a simulation whose targets are ramped and 0 for one whose are not.
        """
        engine = self._engine
        targets = engine.controls(self._names)
        way = ramped[:, None] * self._can_ramp * (targets - engine.joint_position(self._names))
        diverged = np.zeros(engine.count, dtype=bool)
        for begin, end in itertools.pairwise(self._ends):
            left = 1.0 - (begin + end) / (2 * engine.substeps)  # of the ramp, in mid-piece
            sound = ids[~diverged[ids]]
            self.move_set_points(sound, targets - left * way, end - begin)
            diverged |= engine.step(sound, end - begin, observed=end == engine.substeps)
        return diverged

    def move_set_points(self, ids: Array, targets: Array, substeps: int) -> None:
        """Bring the set points as near to `targets` as that many physics steps allow."""
        reach = substeps * self._reach
        last = self.set_points[ids]
        self.set_points[ids] = clip(targets[ids], last - reach, last + reach)
        self._engine.set_controls(self._names, self.set_points)
