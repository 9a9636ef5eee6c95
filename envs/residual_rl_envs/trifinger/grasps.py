"""Where the three fingertips hold a cube that lies on the floor.

Two fingers pinch opposite faces, a little behind the centre. The third, the thumb, presses on the
face between them. Any finger can be the thumb, on any of four faces.
"""

from typing import NamedTuple

import numpy as np

from residual_rl.core.arrays import Array, direction, length
from residual_rl.core.rotations import matrix_from_turn
from residual_rl_envs.trifinger import robot
from residual_rl_envs.trifinger.challenge import CUBE_HALF_M

# From the cube's centre to the centre of a tip that touches a face.
TOUCH_M = CUBE_HALF_M + robot.TIP_RADIUS_M
_INSISTENCE = 1000.0  # outweighs any awkwardness
_UP = np.array([0.0, 0.0, 1.0])
_QUARTER_TURNS = matrix_from_turn(np.outer(np.arange(4), np.pi / 2 * _UP))
# The side from which each finger comes at the cube.
_HOME = direction(robot.Fingers(np.tile(robot.START_POSE, (3, 1))).tips() * [1, 1, 0])


class Grasp(NamedTuple):
    """For each finger, in the world's axes.

    points: the tip's place from the cube's centre. normals: of its face, outwards.
    squeeze: forces that cancel, for a pinch of 1 N. load: its share of the cube's weight.
    """

    points: Array
    normals: Array
    squeeze: Array
    load: Array


def choose_grasp(
    cube: Array, axes: Array, goal: Array, turn: Array, params: dict[str, Array], thumb_side: Array
) -> Grasp:
    """Return the grasp that suits the fingers best, both here and at the goal after `turn`.

    The thumb takes the face towards `thumb_side`, unless that is zero.
    """
    rows = np.arange(len(cube))
    level = axes[rows, :, np.abs(axes[:, 2]).argmin(axis=1)]
    faces = np.einsum("qij,nj->nqi", _QUARTER_TURNS, direction(level * [1, 1, 0]))
    options = _with_each_thumb(faces, params["setback"], params["thumb_share"])
    turned = matrix_from_turn(turn).mT[:, None]
    awkward = _awkwardness(cube[:, None, None] + options.points, options.normals, params)
    awkward += params["foresight"][:, None] * _awkwardness(
        goal[:, None, None] + options.points @ turned, options.normals @ turned, params
    )
    # The pinching fingers' normals cancel, which leaves the thumb's.
    awkward -= _INSISTENCE * np.vecdot(options.normals.sum(axis=2), thumb_side[:, None])
    return Grasp(*(part[rows, awkward.argmin(axis=1)] for part in options))


def _with_each_thumb(faces: Array, setback: Array, thumb_share: Array) -> Grasp:
    """Return (batch, 12, finger, ...) grasps."""
    beside = np.cross(_UP, faces)
    none = np.zeros_like(faces)
    setback = setback[:, None, None, None]
    thumb_share = thumb_share[:, None, None, None]
    normals = np.stack([faces, -beside, beside], axis=2)
    behind = np.stack([none, faces, faces], axis=2)
    weights = np.array([thumb_share, np.ones_like(thumb_share), np.ones_like(thumb_share)])
    thumb_load = (setback / (setback + TOUCH_M))[..., 0] + none[..., :1]
    first_is_thumb = Grasp(
        TOUCH_M * normals - setback * behind,
        normals,
        thumb_share / 2 * behind - np.concatenate(weights, axis=2) * normals,
        np.concatenate([thumb_load, *[(1 - thumb_load) / 2] * 2], axis=2),
    )
    return Grasp(
        *(
            np.hstack([np.roll(part, thumb, axis=2) for thumb in range(3)])
            for part in first_is_thumb
        )
    )


def _awkwardness(tips: Array, normals: Array, params: dict[str, Array]) -> Array:
    """Count tips out of reach, fingers that lean over the cube, and faces turned from them."""
    angles = robot.angles_for(tips)
    short = length(robot.Fingers(angles).tips() - tips)
    leaning = np.sum((tips - robot.Fingers(angles).elbows()) * normals, axis=-1) / robot.LINK_M
    averted = 1.0 - np.sum(normals * _HOME, axis=-1)
    reach = params["reach_weight"][:, None, None]
    lean = params["lean_weight"][:, None, None]
    return np.sum(reach * short + lean * np.maximum(leaning, 0.0) + averted, axis=-1)
