"""Finds what a scene offers to a gripper, and starts the open hand above it."""

import re
from typing import NamedTuple

import mujoco
import numpy as np

from residual_rl.core.arrays import Array, direction, length
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.models import grippers, joints
from residual_rl.models.furniture import furniture_joints
from residual_rl.models.joints import HINGE, SLIDE, TIP
from residual_rl.models.lookup import at_start, set_start
from residual_rl.models.tool import point_tool_down

_HANDLE = re.compile(r"handle|knob", re.IGNORECASE)
_FREE = int(mujoco.mjtJoint.mjJNT_FREE)
_ABOVE_M = 0.12
_UP = np.array([0.0, 0.0, 1.0])


class Grasped(NamedTuple):
    """A body that the hand can move, and the free or sliding joint that lets it."""

    body: int
    joint: int


def graspable(model: mujoco.MjModel) -> dict[str, Grasped]:
    """Return the bodies and geoms that slide or are loose, by name, with the likeliest first."""
    movable = {joint for joint in furniture_joints(model) if model.jnt_type[joint] == SLIDE}
    robot = model.body_rootid[model.site(TIP).bodyid[0]]
    loose = (model.jnt_type == _FREE) & (model.body_rootid[model.jnt_bodyid] != robot)
    movable |= set(np.flatnonzero(loose).tolist())
    named = [(model.body(body).name, body) for body in range(model.nbody)]
    named += [(model.geom(geom).name, model.geom_bodyid[geom]) for geom in range(model.ngeom)]
    found: dict[str, Grasped] = {}
    for name, body in named:
        chain = joints.carrying(model, body)
        if name and len(chain) == 1 and chain[0] in movable:
            found.setdefault(name, Grasped(int(body), chain[0]))
    ranked = sorted(found, key=lambda n: (not _HANDLE.search(n), not loose[found[n].joint]))
    return {name: found[name] for name in ranked}


def likeliest(model: mujoco.MjModel) -> str | None:
    """Return a sliding handle or a loose object that the robot has a gripper for, or None."""
    for name, one in graspable(model).items() if grippers.fingers(model) else ():
        if _HANDLE.search(name) or model.jnt_type[one.joint] == _FREE:
            return name
    return None


def start_above(spec: mujoco.MjSpec, name: str) -> list[str]:
    """Start the hand open and upright over a body or a geom, and return what was changed.

    A geom of a sliding part gets a body of its name, so that it can be tracked.
    """
    model = spec.compile()
    found = graspable(model)
    if name not in found:
        raise unknown_name("loose or sliding body for grasp=", name, found)
    slides = model.jnt_type[found[name].joint] == SLIDE
    if slides and spec.body(name) is None:
        geom = model.geom(name)
        spec.bodies[found[name].body].add_body(name=name, pos=geom.pos)
        model = spec.compile()
    body, joint = graspable(model)[name]
    for number in np.flatnonzero(model.body_weldid[model.geom_bodyid] == model.body_weldid[body]):
        geom = spec.geoms[number]
        geom.name = geom.name or f"{name}_{number}"  # so that a randomization can name it
    data = at_start(model)
    place = data.xpos[body if slides else model.jnt_bodyid[joint]]
    try:
        point_tool_down(spec, place + _ABOVE_M * _UP)
    except UserError:
        raise UserError(
            f"the arm cannot point its tool straight down above '{name}', at "
            f"{place.round(3).tolist()}. Move that in the scene, or give template=reach"
        ) from None
    # Fingers close across a slide, so that they stay clear of what the handle is fixed to.
    across = np.cross(_UP, data.xaxis[joint]) if slides else data.xmat[body].reshape(3, 3)[:, 1]
    _open_across(spec, across)
    return [f"started the open hand above what it grasps, which grasp=BODY can change: {name}"]


def finger_ends(model: mujoco.MjModel) -> tuple[Array, Array]:
    """Return the start's `qpos` with the fingers closed, and with them open."""
    fingers = grippers.fingers(model)
    if not fingers:
        raise ValueError("it has no gripper. Name each finger's joint as a finger, or a jaw")
    poses = np.tile(model.key_qpos[0], (2, 1))
    for joint in fingers:
        poses[:, model.jnt_qposadr[joint]] = sorted(joints.travel(model, joint), key=abs)
    near, far = (joints.with_followers(model, pose) for pose in poses)
    tip = at_start(model).site(TIP).xpos
    gaps = [length(_fingertips(model, pose) - tip).sum() for pose in (near, far)]
    return (near, far) if gaps[0] < gaps[1] else (far, near)


def _fingertips(model: mujoco.MjModel, qpos: Array) -> Array:
    """Return the middle of each last link that a finger's joint moves, shape (links, 3)."""
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    own = joints.own_joints(model)
    rows = [own.index(joint) for joint in grippers.fingers(model)]
    moved = set(np.flatnonzero(joints.coupling(model)[rows].any(axis=0)).tolist())
    links = [body for body in range(model.nbody) if moved & set(joints.carrying(model, body))]
    return data.xipos[[body for body in links if body not in model.body_parentid[links]]]


def _open_across(spec: mujoco.MjSpec, across: Array) -> None:
    """Open the fingers, and turn the upright tool so that they close along a level direction."""
    model = spec.compile()
    closed, qpos = finger_ends(model)
    strokes = (_fingertips(model, qpos) - _fingertips(model, closed)) * [1, 1, 0]
    closing = direction(strokes[length(strokes).argmax()])
    arm = joints.carrying(model, model.site(TIP).bodyid[0])
    wrist = arm[-1]
    upwards = at_start(model).xaxis[wrist] @ _UP
    if model.jnt_type[wrist] == HINGE and abs(upwards) > 0.99:
        turn = np.sign(upwards) * np.arctan2(np.cross(closing, across) @ _UP, closing @ across)
        angles = qpos[model.jnt_qposadr[wrist]] + turn + np.pi * np.arange(-2, 3)
        middle = np.mean(joints.travel(model, wrist))
        nearest = angles[np.abs(angles - middle).argmin()]
        qpos[model.jnt_qposadr[wrist]] = np.clip(nearest, *joints.travel(model, wrist))
    set_start(spec, model, qpos)
