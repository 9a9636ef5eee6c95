"""Equality constraints between bodies: those that pin a robot, and those that close a linkage."""

import mujoco
import numpy as np

from residual_rl.models import joints
from residual_rl.models.repairs import Repairs

_BETWEEN_BODIES = (int(mujoco.mjtEq.mjEQ_WELD), int(mujoco.mjtEq.mjEQ_CONNECT))


def release_from_mocap(spec: mujoco.MjSpec, model: mujoco.MjModel, repairs: Repairs) -> set[int]:
    """Remove what ties the robot to a mocap body, which no task moves. Name a weld to the world.

    Returns:
        The joints that the mocap bodies used to move.
    """
    own = joints.own_joints(model)
    robots = model.body_rootid[model.jnt_bodyid[own]]
    equalities = list(spec.equalities)
    released: set[int] = set()
    for index, ends in _ties(model).items():
        for holder, held in (ends, ends[::-1]):
            if model.body_dofnum[model.body_weldid[holder]] or not _moves(model, held, robots):
                continue
            label = f"{model.body(held).name or '?'} to {model.body(holder).name or '?'}"
            if model.body_mocapid[model.body_rootid[holder]] >= 0:
                spec.delete(equalities[index])
                released.update(joints.carrying(model, held))
                repairs["removed welds to mocap bodies, which would pin the robot"].append(label)
            elif model.eq_type[index] == int(mujoco.mjtEq.mjEQ_WELD):
                repairs["kept welds that pin the robot in place"].append(label)
    return released


def _moves(model: mujoco.MjModel, body: int, robots: np.ndarray) -> bool:
    return bool(model.body_rootid[body] in robots and model.body_dofnum[model.body_weldid[body]])


def in_linkages(model: mujoco.MjModel) -> set[int]:
    """Return the joints of closed loops, which cannot be posed one by one."""
    found: set[int] = set()
    for first, second in _ties(model).values():
        if model.body_rootid[first] == model.body_rootid[second] or 0 in (first, second):
            found |= set(joints.carrying(model, first)) ^ set(joints.carrying(model, second))
    return found


def _ties(model: mujoco.MjModel) -> dict[int, tuple[int, int]]:
    """Return the two bodies of each active weld and connect, by its index."""
    ties = {}
    for index in np.flatnonzero(np.isin(model.eq_type, _BETWEEN_BODIES) & model.eq_active0):
        ends = [model.eq_obj1id[index], model.eq_obj2id[index]]
        if model.eq_objtype[index] == int(mujoco.mjtObj.mjOBJ_SITE):
            ends = model.site_bodyid[ends]
        ties[int(index)] = (int(ends[0]), int(ends[1]))
    return ties
