"""Forward and differential inverse kinematics of one arm, with NumPy alone."""

from typing import NamedTuple

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.rotations import cross, matrix_from_quaternion, skew, small_turn
from residual_rl.tasks.rig import Rig

# These keep a step small near a singular pose, such as a stretched arm. The hand's orientation
# gives way long before its position does.
_POSITION_DAMPING, _TURN_DAMPING = 5e-4 * np.eye(3), 0.1 * np.eye(3)
# The share of the way back to the start pose that a step takes, in motions that spare the hand.
_POSTURE_GAIN = 0.05


class HandPose(NamedTuple):
    """`jacobian` is (6, joints): the hand's velocity, then its angular velocity."""

    position: Array
    axes: Array
    jacobian: Array


class Chain:
    def __init__(self, rig: Rig) -> None:
        assert rig.arm is not None
        self.size = len(rig.arm.axes)
        self._axes, self._anchors = np.array(rig.arm.axes), np.array(rig.arm.anchors)
        self._links = np.diff([*self._anchors, rig.arm.hand_position], axis=0)
        self._hand_axes = matrix_from_quaternion(np.array(rig.arm.hand_quaternion))
        self._start = np.array([joint.start for joint in rig.joints[: self.size]])
        self._unmoved, self._onwards = np.eye(3), np.triu(np.ones((self.size, self.size)))
        self._skew = skew(self._axes)
        self._skew_twice = self._skew @ self._skew

    def hand(self, angles: Array) -> HandPose:
        moved = (angles - self._start)[:, None, None]
        turns = self._unmoved + np.sin(moved) * self._skew + (1 - np.cos(moved)) * self._skew_twice
        for joint in range(1, self.size):
            turns[joint] = turns[joint - 1].dot(turns[joint])
        links, axes = ((turns @ v[..., None])[..., 0] for v in (self._links, self._axes))
        to_hand = self._onwards @ links
        jacobian = np.concatenate([cross(axes, to_hand), axes], axis=1).T
        return HandPose(self._anchors[0] + to_hand[0], turns[-1] @ self._hand_axes, jacobian)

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
