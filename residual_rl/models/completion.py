"""Gives a bare model what a task needs: a tip, a start pose and a position servo for each joint."""

import mujoco
import numpy as np

from residual_rl.models import joints, welds
from residual_rl.models.actuators import add_servos, let_driven_joints_lead
from residual_rl.models.furniture import furniture_joints
from residual_rl.models.joints import SOFT_LIMITS_PREFIX, TIP
from residual_rl.models.lookup import set_start
from residual_rl.models.repairs import Repairs
from residual_rl.models.start_pose import start_pose
from residual_rl.models.tip import add_tip

_ROUNDING = 1e-3  # of a joint's travel
_PAST_THE_STOPS = 0.05  # likewise


def complete(
    spec: mujoco.MjSpec, tip: str | None, in_project: bool, repairs: Repairs
) -> mujoco.MjModel:
    """Give `spec` whichever of a tip, a start pose and servos it lacks, in place.

    Args:
        spec: the model.
        tip: the link or site that does the work, or None to choose one.
        in_project: whether a task uses the file already. Its welds, start pose and range of
            commands then stay as they are, since stored policies depend on them.
        repairs: gets a note of each addition.

    Returns:
        The model with its own actuators, before they were replaced.
    """
    for number, joint in enumerate(spec.joints):
        joint.name = joint.name or f"joint_{number}"
    model = spec.compile()
    if not joints.own_joints(model):
        raise ValueError("it has no hinge or slide joint to control, and thrust is not modelled")
    released = set() if in_project else welds.release_from_mocap(spec, model, repairs)
    original = spec.compile() if released else model
    let_driven_joints_lead(spec, original, repairs)
    if spec.site(TIP) is None:
        add_tip(spec, original, tip, repairs)
    elif tip not in (None, TIP):
        raise ValueError(f"it has a site named '{TIP}' already; move that, and leave out tip=")

    has_start = bool(spec.keys)
    passive = set() if in_project else set(furniture_joints(spec.compile())) - released
    for joint in sorted(passive):
        repairs["took these joints for furniture's, which no servo drives"].append(
            model.joint(joint).name
        )
    linked = set() if in_project else welds.in_linkages(original) | passive
    if not has_start:
        spec.add_key(name="start", qpos=start_pose(spec.compile(), linked))
        repairs["chose a start pose with room to move, as the keyframe"].append("start")
    add_servos(spec, released, passive, repairs)
    if not in_project and _limit_commands(spec, repairs):
        model = spec.compile()
        qpos = _within_travel(model, repairs) if has_start else start_pose(model, linked)
        set_start(spec, model, qpos)
    return original


def _limit_commands(spec: mujoco.MjSpec, repairs: Repairs) -> bool:
    """Make a servo's `ctrlrange` its joint's soft limits. Return whether any was tighter."""
    model = spec.compile()
    any_tighter = False
    for joint, servo in joints.servos(model).items():
        if not model.actuator_ctrllimited[servo]:
            continue
        name = model.joint(joint).name
        travel = np.array(joints.travel(model, joint))
        accepted = model.actuator_ctrlrange[servo]
        limits = np.clip(accepted, *travel)
        if limits[0] >= limits[1]:
            raise ValueError(f"the ctrlrange of '{name}' lies outside that joint's range")
        is_wider = np.abs(accepted - limits).max() > _PAST_THE_STOPS * np.ptp(travel)
        if is_wider and model.jnt_limited[joint]:
            repairs["kept commands within the joint's range, where ctrlrange is wider"].append(name)
        if np.abs(limits - travel).max() > _ROUNDING * np.ptp(travel):
            soft = SOFT_LIMITS_PREFIX + name
            (spec.numeric(soft) or spec.add_numeric(name=soft, size=2)).data = limits.tolist()
            repairs["kept commands within the servo's ctrlrange, as the numeric"].append(soft)
            any_tighter = True
    return any_tighter


def _within_travel(model: mujoco.MjModel, repairs: Repairs) -> np.ndarray:
    qpos = model.key_qpos[0].copy()
    for joint in joints.servos(model):
        address = model.jnt_qposadr[joint]
        held = np.clip(qpos[address], *joints.travel(model, joint))
        if held != qpos[address]:
            qpos[address] = held
            qpos = joints.with_followers(model, qpos)
            repairs["moved the start to where the servo can hold it, for"].append(
                model.joint(joint).name
            )
    return qpos
