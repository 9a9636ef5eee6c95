"""Forward and differential inverse kinematics for a batch of arms, with NumPy alone."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.rotations import cross, matrix_from_quaternion, skew
from residual_rl.robot.rig import Arm, Rig

_IDENTITY_6 = np.eye(6)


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


class ChainPose(NamedTuple):
    """A chain in the world. Leading axes are those of the joint positions.

    Attributes:
        tip: its position in metres, shape (..., 3).
        turns: each link's rotation from the reference pose, shape (..., joints, 3, 3).
        linear: the tip's velocity for a unit speed of each joint, shape (..., joints, 3).
        angular: its angular velocity, likewise.
    """

    tip: Array
    turns: Array
    linear: Array
    angular: Array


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

    Args:
        axes: each joint's unit axis in the world at the reference pose, shape (joints, 3).
        points: each joint's anchor and then the tip at that pose, in metres, shape (joints + 1, 3).
        hinges: true for a hinge and false for a slide, shape (joints,). By default all are hinges.
    """

    def __init__(self, axes: Array, points: Array, hinges: Array | None = None) -> None:
        count = len(axes)
        self._hinges = np.ones((count, 1), bool) if hinges is None else hinges[:, None]
        self._origin = points[0]
        self._links_and_axes = np.stack([np.diff(points, axis=0), axes], axis=-1)
        self._unmoved = np.eye(3)
        self._onwards = np.triu(np.ones((count, count)))
        self._skew = skew(axes * self._hinges)
        self._skew_twice = self._skew @ self._skew

    def __call__(self, moved: Array) -> ChainPose:
        """Return the pose with each joint `moved` from the reference: (..., joints), rad or m."""
        angles = moved[..., None, None]
        turns = (
            self._unmoved + np.sin(angles) * self._skew + (1 - np.cos(angles)) * self._skew_twice
        )
        for joint in range(1, len(self._skew)):
            turns[..., joint, :, :] = turns[..., joint - 1, :, :] @ turns[..., joint, :, :]
        turned = turns @ self._links_and_axes
        links = turned[..., 0]
        axes = turned[..., 1]
        to_tip = self._onwards @ (links + moved[..., None] * axes * ~self._hinges)
        linear = np.where(self._hinges, cross(axes, to_tip), axes)
        tip = self._origin + to_tip[..., :1, :].sum(axis=-2)  # a chain may have no joint
        return ChainPose(tip, turns, linear, axes * self._hinges)


class ArmKinematics:
    """The kinematics of a rig's `arm`, from the rig's own numbers and so with no simulator.

    Attributes:
        size: the number of its joints, which are the rig's first.
    """

    def __init__(self, arm: Arm, start: Sequence[float]) -> None:
        self.size = len(arm.axes)
        points = np.array([*arm.anchors, arm.hand_position])
        self._chain = SerialChain(np.array(arm.axes), points)
        self._start_axes = matrix_from_quaternion(np.array(arm.hand_quaternion))
        self._start = np.array(start)
        self._latest: tuple[tuple[Array, ToolPose], ...] = ()

    def tool(self, positions: Array) -> ToolPose:
        """Return the hand's pose in the world for (batch, size) angles, in radians."""
        # One control step asks several times about the measured angles and the last targets.
        for asked, answer in self._latest:
            if np.array_equal(asked, positions):
                return answer
        pose = self._chain(positions - self._start)
        tool = ToolPose(pose.tip, pose.turns[:, -1] @ self._start_axes, pose.linear, pose.angular)
        self._latest = ((positions.copy(), tool), *self._latest[:1])
        return tool


def arm_kinematics(rig: Rig) -> ArmKinematics:
    """Return the kinematics of a rig's arm. Equal arms share one, and so its latest answers."""
    assert rig.arm is not None
    start = tuple(joint.start for joint in rig.joints[: len(rig.arm.axes)])
    return _shared_kinematics(rig.arm, start)


_shared_kinematics = functools.cache(ArmKinematics)
