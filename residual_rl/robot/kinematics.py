"""Forward and differential inverse kinematics for a batch of arms, with NumPy alone."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.rotations import matrix_from_quaternion, skew
from residual_rl.robot.rig import Arm, Rig

_IDENTITY = np.eye(3)
_IDENTITY_6 = np.eye(6)
_LINK = 3
_AXIS = 4
_NEXT = np.array([1, 2, 0])  # of x, y and z, in a cross product
_PREVIOUS = np.array([2, 0, 1])


class Solver(NamedTuple):
    """How inverse kinematics weighs its errors.

    Attributes:
        turn_weight_m: a radian of orientation counts as this many metres of position.
        damping: in square metres. It keeps a step small near a singular pose.
    """

    turn_weight_m: float
    damping: float


# For small steps well inside the arm's reach.
PRECISE = Solver(turn_weight_m=0.1, damping=1e-5)
# For steps of centimetres that may stretch the arm. The tool then tilts rather than fall short.
REACHING = Solver(turn_weight_m=0.04, damping=5e-4)


class ToolPose(NamedTuple):
    """position: (batch, 3). axes: (batch, 3, 3). linear, angular: Jacobians, (batch, joints, 3)."""

    position: Array
    axes: Array
    linear: Array
    angular: Array

    def joint_step(
        self, move: Array, turn: Array, movable: Array, solver: Solver = PRECISE
    ) -> Array:
        """Return the joints' change for a small move and turn, by damped least squares.

        That is J^T (J J^T + damping I)^-1 e, for the weighted Jacobian J and the weighted error e.

        Args:
            move, turn: (batch, 3) in the world, in metres and radians.
            movable: (joints,), false for those that must keep still.
            solver: the weight of the turn, and the damping.
        """
        jacobian = np.concatenate([self.linear, solver.turn_weight_m * self.angular], axis=2)
        jacobian = jacobian * movable[:, None]
        wanted = np.hstack([move, solver.turn_weight_m * turn])[..., None]
        damped = jacobian.mT @ jacobian + solver.damping * _IDENTITY_6
        return (jacobian @ np.linalg.solve(damped, wanted))[..., 0]

    def motion_for(self, change: Array) -> tuple[Array, Array]:
        """Return the move and the turn, each (batch, 3), for a small change of the joints."""
        # With other strides, the product would round differently in a batch than for one robot.
        rows = np.ascontiguousarray(change)[:, None]
        return (rows @ self.linear)[:, 0], (rows @ self.angular)[:, 0]


class Kinematics(Protocol):
    """Whatever gives a tool's pose from its joints."""

    def tool(self, positions: Array) -> ToolPose:
        """Return the tool's pose for (batch, joints) positions, in radians or metres."""


class SerialChain:
    """Forward kinematics of hinges and slides in series, as a product of exponentials.

    Inside, the batch is the last axis and all arithmetic is by element. NumPy would multiply a
    stack of 3 x 3 matrices one at a time, which takes three times as long.

    Args:
        axes: each joint's unit axis in the world at the reference pose, shape (joints, 3).
        points: each joint's anchor and then the tip at that pose, in metres, shape (joints + 1, 3).
        hinges: true for a hinge and false for a slide, shape (joints,). By default all are hinges.
        tip_axes: the tip's at that pose, as the columns of a matrix. By default the world's.
    """

    def __init__(
        self, axes: Array, points: Array, hinges: Array | None = None, tip_axes: Array = _IDENTITY
    ) -> None:
        count = len(axes)
        hinges = np.ones(count, dtype=bool) if hinges is None else hinges
        self._slides = np.flatnonzero(~hinges)
        self._origin = points[0]
        self._tip_axes = tip_axes
        # A joint's frame has five columns: three axes, the link to the next anchor, and its axis.
        frames = np.tile(np.eye(3, 5), (count, 1, 1))
        frames[-1:, :, :3] = tip_axes
        frames[:, :, _LINK] = np.diff(points, axis=0)
        frames[:, :, _AXIS] = axes
        # By Rodrigues' formula, a turned frame is linear in the sine and in 1 - cosine.
        across = skew(axes * hinges[:, None])
        by_sine = across @ frames
        by_versine = across @ by_sine
        by_sine[self._slides, :, _LINK] = axes[self._slides]  # here the travel stands for the sine
        self._terms = np.stack([frames, by_sine, by_versine])[..., None]

    def __call__(self, moved: Array) -> ToolPose:
        """Return the tip's pose with the joints `moved` from the reference: (batch, joints)."""
        count, joints = moved.shape
        if not joints:
            none = np.zeros((count, 0, 3))
            tip_axes = np.tile(self._tip_axes, (count, 1, 1))
            return ToolPose(np.tile(self._origin, (count, 1)), tip_axes, none, none)
        frames = self._frames(np.ascontiguousarray(moved.T))
        axes = frames[:, :, _AXIS]
        to_tip = np.add.accumulate(frames[::-1, :, _LINK])[::-1]
        linear = axes[:, _NEXT] * to_tip[:, _PREVIOUS] - axes[:, _PREVIOUS] * to_tip[:, _NEXT]
        if len(self._slides):
            linear[self._slides] = axes[self._slides]
            axes[self._slides] = 0.0
        tip = _batch_first(to_tip[:1])[:, 0] + self._origin
        return ToolPose(tip, *map(_batch_first, (frames[-1, :, :3], linear, axes)))

    def _frames(self, moved: Array) -> Array:
        """Return each joint's frame in the world, (joints, 3, 5, batch), for (joints, batch)."""
        sines = np.sin(moved)
        if len(self._slides):
            sines[self._slides] = moved[self._slides]
        unmoved, by_sine, by_versine = self._terms
        frames = by_sine * sines[:, None, None]
        frames += by_versine * (1.0 - np.cos(moved))[:, None, None]
        frames += unmoved
        for earlier, own in itertools.pairwise(frames):
            np.add.reduce(earlier[:, :3, None] * own, axis=1, out=own)
        return frames


def _batch_first(values: Array) -> Array:
    # With other strides, later products would round differently in a batch than for one robot.
    return values.transpose(2, 0, 1).copy()


class ArmKinematics:
    """The kinematics of a rig's `arm`, from the rig's own numbers and so with no simulator.

    Attributes:
        size: the number of its joints, which are the rig's first.
    """

    def __init__(self, arm: Arm, start: Sequence[float]) -> None:
        self.size = len(arm.axes)
        points = np.array([*arm.anchors, arm.hand_position])
        hand_axes = matrix_from_quaternion(np.array(arm.hand_quaternion))
        self._chain = SerialChain(np.array(arm.axes), points, tip_axes=hand_axes)
        self._start = np.array(start)
        self._latest: tuple[tuple[bytes, ToolPose], ...] = ()

    def tool(self, positions: Array) -> ToolPose:
        """Return the hand's pose in the world for (batch, size) angles, in radians."""
        # One control step asks several times about the measured angles and the last targets.
        question = positions.tobytes()
        for asked, answer in self._latest:
            if asked == question:
                return answer
        tool = self._chain(positions - self._start)
        self._latest = ((question, tool), *self._latest[:1])
        return tool


def arm_kinematics(rig: Rig) -> ArmKinematics:
    """Return the kinematics of a rig's arm. Equal arms share one, and so its latest answers."""
    assert rig.arm is not None
    start = tuple(joint.start for joint in rig.joints[: len(rig.arm.axes)])
    return _shared_kinematics(rig.arm, start)


_shared_kinematics = functools.cache(ArmKinematics)
