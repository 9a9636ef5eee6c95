"""The cube, the goals and the cost of the Real Robot Challenge 2020."""

import numpy as np

from residual_rl.core.arrays import Array, direction, length
from residual_rl.core.rotations import matrix_from_quaternion, matrix_from_turn
from residual_rl.core.seeds import Draws

CUBE_HALF_M = 0.0325
CUBE_MASS_KG = 0.094
ARENA_RADIUS_M = 0.195
HIGHEST_GOAL_M = 0.1
FULL_POSE = 4  # the difficulty at which the goal has an orientation

_CORNER_M = CUBE_HALF_M * np.sqrt(3)
# The turns that bring each of the six faces to the top.
_FACE_UP = matrix_from_turn(
    np.pi / 2 * np.array([[0, 0, 0], [1, 0, 0], [2, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])
)


def cost(to_goal: Array, turn_to_goal: Array | None) -> Array:
    """The horizontal, vertical and any angular error, each as a share of its range."""
    across = length(to_goal[..., :2])
    up = np.abs(to_goal[..., 2])
    position = (across / (2 * ARENA_RADIUS_M) + up / HIGHEST_GOAL_M) / 2
    return position if turn_to_goal is None else (position + length(turn_to_goal) / np.pi) / 2


def start(draws: Draws) -> tuple[Array, Array]:
    """Return the cube's (x, y) and orientation: anywhere on the floor, on any face."""
    face, yaw = draws.uniform("start_orientation", 2).T
    heading = matrix_from_turn(np.outer(2 * np.pi * yaw, [0.0, 0.0, 1.0]))
    return _in_arena(draws, "start"), heading @ _FACE_UP[(6 * face).astype(int)]


def goal(draws: Draws, difficulty: int) -> tuple[Array, Array]:
    """Return the goal's position, and an orientation that counts at `FULL_POSE` alone."""
    low, high = {
        1: (CUBE_HALF_M, CUBE_HALF_M),
        2: (CUBE_HALF_M + 0.05, CUBE_HALF_M + 0.05),
        3: (CUBE_HALF_M, HIGHEST_GOAL_M),
        4: (_CORNER_M, HIGHEST_GOAL_M),
    }[difficulty]
    across = _in_arena(draws, "goal") * (difficulty != 2)
    orientation = matrix_from_quaternion(direction(draws.normal("goal_orientation", 4)))
    return np.hstack([across, draws.uniform("goal_height", 1, low, high)]), orientation


def _in_arena(draws: Draws, name: str) -> Array:
    area, turn = draws.uniform(name, 2).T
    radius = (ARENA_RADIUS_M - _CORNER_M) * np.sqrt(area)
    angle = 2 * np.pi * turn
    return radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
