"""Passive joints that have no encoder, such as a drawer's, worked out from a tracked handle."""

from collections.abc import Callable

import numpy as np

from residual_rl.core.arrays import Array, direction
from residual_rl.core.rotations import matrix_from_quaternion, small_turn
from residual_rl.robot.kinematics import SerialChain, Solver
from residual_rl.robot.rig import Handle, Rig

# A handle's position decides wherever it can. Its orientation shows a knob's turn, or a latch's.
_SOLVER = Solver(turn_weight_m=0.01, damping=1e-9)
_ITERATIONS = 8  # enough for a hinge that has turned by 170 degrees


class Furniture:
    """The rig's joints that no encoder reads. Training and a robot both use this.

    Attributes:
        places: theirs among the rig's joints.
    """

    def __init__(self, rig: Rig) -> None:
        names = [joint.name for joint in rig.joints]
        self.places = np.array([names.index(name) for name in rig.unread], dtype=np.intp)
        self._start = np.array([rig.joints[place].start for place in self.places], dtype=float)
        units = {joint.name: joint.unit for joint in rig.joints}
        self._handles = [
            (
                _Chain(handle, np.array([units[name] == "rad" for name in handle.joints])),
                [rig.unread.index(name) for name in handle.joints],
            )
            for handle in rig.handles
        ]

    def positions(self, pose_of: Callable[[Handle], Array], count: int) -> Array:
        """Return their positions, (count, places). One that moves no handle is at its start.

        `pose_of` gives a handle's (count, 7) poses, or (count, 3) if it has no `quaternion`.
        """
        positions = np.tile(self._start, (count, 1))
        for chain, columns in self._handles:
            positions[:, columns] = self._start[columns] + chain.moved(pose_of(chain.handle))
        return positions


class _Chain:
    """The joints that carry one handle."""

    def __init__(self, handle: Handle, hinges: Array) -> None:
        self.handle = handle
        points = np.array([*handle.anchors, handle.position])
        self._chain = SerialChain(np.array(handle.axes), points, hinges)
        self._iterations = _ITERATIONS if hinges.any() else 1

    def moved(self, poses: Array) -> Array:
        """Return how far from their starts the joints bring the handle nearest to these poses."""
        moved = np.zeros((len(poses), len(self.handle.joints)))
        movable = np.ones(moved.shape[1], dtype=bool)
        solver = _SOLVER if self.handle.quaternion else _SOLVER._replace(turn_weight_m=0.0)
        turned = np.eye(3)
        if self.handle.quaternion:
            start = matrix_from_quaternion(np.array(self.handle.quaternion))
            turned = matrix_from_quaternion(direction(poses[:, 3:])) @ start.T
        for _ in range(self._iterations):
            tool = self._chain(moved)
            turn = small_turn(turned @ tool.axes.mT)
            moved += tool.joint_step(poses[:, :3] - tool.position, turn, movable, solver)
        return moved
