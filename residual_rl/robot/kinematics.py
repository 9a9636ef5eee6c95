"""Forward and differential inverse kinematics of one arm, with NumPy alone."""

from typing import NamedTuple

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.rotations import cross, matrix_from_quaternion, skew, small_turn
from residual_rl.robot.rig import Rig

# These keep a step small near a singular pose, such as a stretched arm. The hand's orientation
# gives way long before its position does.
_POSITION_DAMPING, _TURN_DAMPING = 5e-4 * np.eye(3), 0.1 * np.eye(3)
# The share of the way back to the start pose that a step takes, in motions that spare the hand.
_POSTURE_GAIN = 0.05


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


class HandPose(NamedTuple):
    """`jacobian` is (6, joints): the hand's velocity, then its angular velocity."""

    position: Array
    axes: Array
    jacobian: Array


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
        self._unmoved, self._onwards = np.eye(3), np.triu(np.ones((count, count)))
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
        links, axes = turned[..., 0], turned[..., 1]
        to_tip = self._onwards @ (links + moved[..., None] * axes * ~self._hinges)
        linear = np.where(self._hinges, cross(axes, to_tip), axes)
        tip = self._origin + to_tip[..., :1, :].sum(axis=-2)  # a chain may have no joint
        return ChainPose(tip, turns, linear, axes * self._hinges)


class Chain:
    """A rig's arm: where its hand is, and a step towards where the hand should be."""

    def __init__(self, rig: Rig) -> None:
        assert rig.arm is not None
        self.size = len(rig.arm.axes)
        points = np.array([*rig.arm.anchors, rig.arm.hand_position])
        self._chain = SerialChain(np.array(rig.arm.axes), points)
        self._hand_axes = matrix_from_quaternion(np.array(rig.arm.hand_quaternion))
        self._start = np.array([joint.start for joint in rig.joints[: self.size]])

    def hand(self, angles: Array) -> HandPose:
        """Return the hand's pose in the world at these joint angles, shape (joints,), in rad."""
        pose = self._chain(angles - self._start)
        jacobian = np.concatenate([pose.linear, pose.angular], axis=1).T
        return HandPose(pose.tip, pose.turns[-1] @ self._hand_axes, jacobian)

    def step(self, angles: Array, hand: HandPose, position: Array, axes: Array) -> Array:
        """Return angles that bring the hand towards a pose, by damped least squares.

        The position comes first. Orientation and posture get the motions that leave it alone.
        """
        moving, turning = hand.jacobian[:3], hand.jacobian[3:]
        inverse = np.linalg.solve(moving @ moving.T + _POSITION_DAMPING, moving).T
        change = _POSTURE_GAIN * (self._start - angles)
        change += inverse @ (position - hand.position - moving @ change)
        spare = turning - turning @ inverse @ moving
        turn = small_turn(axes @ hand.axes.T) - turning @ change
        return angles + change + np.linalg.solve(spare @ spare.T + _TURN_DAMPING, turn) @ spare
