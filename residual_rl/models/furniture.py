"""Tells the robot's joints from those of the things around it, such as a drawer's."""

from collections.abc import Collection

import mujoco
import numpy as np

from residual_rl.models import joints
from residual_rl.models.joints import TIP
from residual_rl.models.lookup import at_start
from residual_rl.robot.rig import Handle

_MOST_JOINTS = 2  # in a row, in a piece of furniture: a door and its latch


def furniture_joints(model: mujoco.MjModel) -> list[int]:
    """Return those of `own_joints` that stand apart from the robot, and that nothing drives.

    In a model with no actuators, a second mechanism with three joints in a row is a second robot.
    """
    own = joints.own_joints(model)
    roots = model.body_rootid[model.jnt_bodyid]
    robots = {model.body_rootid[model.site(TIP).bodyid[0]]}
    if model.nactuator:
        data = at_start(model) if model.nkey else mujoco.MjData(model)
        mujoco.mj_fwdPosition(model, data)
        pushed = data.moment_colind[: data.moment_rownnz.sum()]
        robots |= set(model.body_rootid[model.dof_bodyid[pushed]])
    else:
        depths = {joint: len(joints.carrying(model, model.jnt_bodyid[joint])) for joint in own}
        arm = max((depths[joint] for joint in own if roots[joint] in robots), default=0)
        robots |= {roots[joint] for joint in own if depths[joint] >= min(arm, _MOST_JOINTS + 1)}
    return [joint for joint in own if roots[joint] not in robots]


def handle(model: mujoco.MjModel, body: str, oriented: bool) -> Handle | None:
    """Return a tracked body as a handle, if it is carried by furniture's joints and no others."""
    chain = joints.carrying(model, model.body(body).id)
    if not chain or not set(chain) <= set(furniture_joints(model)):
        return None
    data = at_start(model)
    return Handle(
        body=body,
        joints=tuple(model.joint(joint).name for joint in chain),
        axes=tuple(map(_plain, data.xaxis[chain])),
        anchors=tuple(map(_plain, data.xanchor[chain])),
        position=_plain(data.body(body).xpos),
        quaternion=_plain(data.body(body).xquat) if oriented else (),
    )


def can_go_unread(model: mujoco.MjModel, passive: Collection[str]) -> list[str]:
    """Return those of the passive joints on which the tip's place does not depend."""
    arm = joints.carrying(model, model.site(TIP).bodyid[0])
    return [name for name in passive if model.joint(name).id not in arm]


def _plain(values: np.ndarray) -> tuple[float, ...]:
    return tuple(values.round(9).tolist())
