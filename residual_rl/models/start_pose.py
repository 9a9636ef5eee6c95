"""Chooses a pose to start from, for a model that has no keyframe."""

import itertools
from collections.abc import Collection

import mujoco
import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.models import joints
from residual_rl.models.joints import HINGE, TipKinematics

_BENDS = (0.5, -0.5, 1.0, -1.0, 1.5, -1.5)
# The tip's height as a share of its distance from the base.
_HANGING = -0.3
_LOW = 0.3
_RAISED = 0.6
_MOST_LIFTING_JOINTS = 8


def start_pose(model: mujoco.MjModel, as_drawn: Collection[int] = ()) -> Array:
    """Return a `qpos` within the limits, with the joints bent that most free the tip to move.

    Most arms stand on a table, so the tip keeps well above the base. An arm that was drawn lying
    flat is raised. What hangs from its base is left hanging. The joints `as_drawn` stay put.
    """
    own = joints.own_joints(model)
    low, high = np.array([joints.travel(model, joint) for joint in own]).T
    kinematics = TipKinematics(model, model.qpos0)
    inner = np.array([low + 0.2 * (high - low), high - 0.2 * (high - low)])
    stays = np.isin(own, list(as_drawn))
    inner[:, stays] = np.clip(kinematics.start, low, high)[stays]
    pose = drawn = np.clip(kinematics.start, *inner)
    hinges = np.diag(model.jnt_type[own] == HINGE)
    bends = np.concatenate([bend * hinges for bend in (0, *_BENDS)])
    for _ in range(2):
        poses = np.clip(pose + bends, *inner)
        tips, jacobians = kinematics(poses)
        stays_up = tips[:, 2] >= np.minimum(0.5 * length(tips), tips[0, 2] - 1e-9)
        freedom = stays_up * _freedom(jacobians)
        pose = poses[freedom.argmax()] if freedom.max() > 1.3 * freedom[0] else pose
    tips, jacobians = kinematics(np.array([drawn, pose]))
    if tips[0, 2] > _HANGING * length(tips[0]) and tips[1, 2] < _LOW * length(tips[1]):
        moving = hinges[jacobians.any(axis=(0, 2))][:_MOST_LIFTING_JOINTS]
        singles = [0 * drawn, *(bend * row for row in moving for bend in _BENDS)]
        pairs = np.array([a + b for a, b in itertools.combinations_with_replacement(singles, 2)])
        pose = _raised(model, kinematics, np.clip(drawn + pairs, *inner), pose)
    return _with_followers(model, pose)


def _freedom(jacobians: Array) -> Array:
    return np.prod(np.linalg.svdvals(jacobians) + 0.01, axis=1)


def _raised(model: mujoco.MjModel, kinematics: TipKinematics, poses: Array, pose: Array) -> Array:
    """Return the freest of `poses` with the tip high and the elbow up, or `pose` if none has."""
    tips, jacobians = kinematics(poses)
    data = mujoco.MjData(model)
    best = 0.0
    freedom = _freedom(jacobians)
    for index in np.flatnonzero(tips[:, 2] > _RAISED * length(tips)):
        data.qpos[:] = _with_followers(model, poses[index])
        mujoco.mj_kinematics(model, data)
        # The mean height of the joints tells an elbow that is up from one that is down.
        score = freedom[index] * data.xanchor[:, 2].mean()
        if score > best:
            pose = poses[index]
            best = score
    return pose


def _with_followers(model: mujoco.MjModel, pose: Array) -> Array:
    qpos = model.qpos0.copy()
    qpos[model.jnt_qposadr[joints.own_joints(model)]] = pose
    return joints.with_followers(model, qpos)
