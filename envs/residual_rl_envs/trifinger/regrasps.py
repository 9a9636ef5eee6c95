"""Which turn on the floor brings a goal's orientation within the reach of one grasp.

The cube is flipped until the right face is on top, and then turned about the vertical. Each of
those moves has a grasp of its own.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from residual_rl.core.arrays import Array, direction, length
from residual_rl.core.rotations import cross, matrix_from_turn

_UP = np.array([0.0, 0.0, 1.0])
_UPRIGHT = 0.7  # the cosine of 45 degrees, beyond which another face is the top one


class Regrasp(NamedTuple):
    """For each cube, in the world's axes.

    needed: whether to make this move before going to the goal. turn: the move's rotation vector.
    thumb_side: for a flip, the face that the thumb takes and brings to the top; else zero.
    """

    needed: Array
    turn: Array
    thumb_side: Array


def next_regrasp(axes: Array, turn_to_goal: Array, params: Mapping[str, Array]) -> Regrasp:
    """Return the next move of cubes that lie on the floor.

    Args:
        axes: their orientations, shape (batch, 3, 3).
        turn_to_goal: rotation vectors, shape (batch, 3).
        params: in radians, `regrasp_angle` may be left to the last grasp, `regrasp_yaw` is the
            most for one turn about the vertical, and `flip_turn` is a flip's.
    """
    rows = np.arange(len(axes))
    wanted = matrix_from_turn(turn_to_goal) @ axes
    top = np.abs(wanted[:, 2]).argmax(axis=1)
    face = axes[rows, :, top] * np.sign(wanted[rows, 2, top])[:, None]
    flips = face[:, 2] < _UPRIGHT
    # A face that is underneath needs two flips, and the first may go either way.
    side = np.where(face[:, 2:] < -_UPRIGHT, axes[rows, :, (top + 1) % 3], face)
    side = direction(side * [1.0, 1.0, 0.0])

    # The yaw that leaves the smallest turn is the twist of the turn about the vertical.
    angle = length(turn_to_goal)
    tolerance = params["regrasp_angle"]
    yaw = 2 * np.arctan2(np.sin(angle / 2) * direction(turn_to_goal)[:, 2], np.cos(angle / 2))
    needed = (angle > tolerance) & (flips | (np.abs(yaw) > tolerance))
    twist = np.outer(np.clip(yaw, -params["regrasp_yaw"], params["regrasp_yaw"]), _UP)
    turn = np.where(flips[:, None], params["flip_turn"][:, None] * cross(side, _UP), twist)
    return Regrasp(needed, turn, side * (needed & flips)[:, None])
