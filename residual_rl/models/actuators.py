"""Leaves a model with one position servo, under the joint's name, for each joint that it drives."""

from collections.abc import Collection, Sequence

import mujoco
import numpy as np

from residual_rl.models import joints
from residual_rl.models.drives import Drive, read_drives
from residual_rl.models.equivalent_servos import merge_drives
from residual_rl.models.guessed_servos import guess_servos
from residual_rl.models.repairs import Repairs


def add_servos(
    spec: mujoco.MjSpec, released: Collection[int], passive: Collection[int], repairs: Repairs
) -> None:
    """Keep the model's position control as servos, and guess servos for its other actuators.

    Where a model has actuators, a joint that none of them moves stays passive.

    Args:
        spec: the model, with a tip and a start pose. It is changed in place.
        released: joints that need a servo although no actuator moves them.
        passive: joints that get none although the model has no actuators.
        repairs: gets a note of each change.
    """
    model = spec.compile()
    own = joints.own_joints(model)
    drives = read_drives(model)
    originals = list(spec.actuators)
    successors = [[model.joint(own[place]).name for place in drive.moved] for drive in drives]
    _move_sensors(spec, successors, repairs)

    servos, merged = merge_drives(spec, model, drives, repairs)
    is_rebuilt = len(spec.actuators) > len(originals)
    moved = {own[place] for drive in drives for place in drive.moved} | set(released)
    robots = [joint for joint in own if joint not in passive]
    bare = [joint for joint in robots if joint not in servos and (joint in moved or not drives)]
    for joint in bare:
        _pass_on_limit(spec.joints[joint], drives, own.index(joint))

    is_unchanged = not bare and not is_rebuilt and len(servos) == len(originals)
    for drive, actuator in zip(drives, originals, strict=True):
        if any(actuator is servo for servo in servos.values()):
            continue
        if drive.index not in merged:
            what = "replaced actuators that are not joint servos"
            if not drive.moved:
                what = "removed actuators that move no hinge or slide"
            elif all(own[place] in servos for place in drive.moved):
                what = "removed actuators that would fight a joint's servo"
            repairs[what].append(actuator.name or actuator.target)
        spec.delete(actuator)

    if bare:
        guess_servos(spec, model, bare, repairs)
        if len(bare) == len(robots) or set(released) & set(bare):
            _compensate_gravity(spec, model, bare, repairs)
    if (bare or is_rebuilt) and spec.option.integrator != mujoco.mjtIntegrator.mjINT_IMPLICITFAST:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        repairs["chose an integrator that keeps servos steady"].append("implicitfast")
    _name_after_joints(spec, repairs)
    for key in spec.keys:
        start = np.array(key.qpos) if len(key.qpos) else model.qpos0
        key.ctrl = [start[model.joint(servo.target).qposadr[0]] for servo in spec.actuators]
        if not is_unchanged:
            key.act = []


def let_driven_joints_lead(spec: mujoco.MjSpec, model: mujoco.MjModel, repairs: Repairs) -> None:
    """An equality ties two joints either way round, but only a leader takes commands."""
    on_joint = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    driven = {model.joint(joint).name for joint in model.actuator_trnid[on_joint, 0]}
    for tie in spec.equalities:
        offset, ratio, *curved = tie.data[:5]
        is_linear = tie.type == mujoco.mjtEq.mjEQ_JOINT and tie.name2 and ratio and not any(curved)
        leads = is_linear and model.joint(tie.name2).id not in joints.followers(model)
        if leads and tie.name1 in driven and tie.name2 not in driven:
            driven.add(tie.name2)
            tie.name1, tie.name2, tie.data[:2] = tie.name2, tie.name1, (-offset / ratio, 1 / ratio)
            repairs["let the joint with the actuator lead the one tied to it"].append(tie.name2)


def _name_after_joints(spec: mujoco.MjSpec, repairs: Repairs) -> None:
    renamed = [one.name for one in spec.actuators if one.name not in ("", one.target)]
    if renamed:
        repairs["named these servos after their joints"] += renamed
    for number, actuator in enumerate(spec.actuators):  # first away, as a name may be in use
        actuator.name = f"{number} renamed"
    for actuator in spec.actuators:
        actuator.name = actuator.target


def _move_sensors(spec: mujoco.MjSpec, moved: list[list[str]], repairs: Repairs) -> None:
    """`moved` has the joints that each actuator moves. Their servos will have their names."""
    successors = dict(zip((one.name for one in spec.actuators), moved, strict=True))
    for sensor in [one for one in spec.sensors if one.objtype == mujoco.mjtObj.mjOBJ_ACTUATOR]:
        label = sensor.name or sensor.objname
        servos = successors[sensor.objname]
        if len(servos) != 1:
            repairs["dropped sensors whose actuator has no one servo in its place"].append(label)
            spec.delete(sensor)
        elif servos[0] != sensor.objname:
            sensor.objname = servos[0]
            repairs["moved actuator sensors to their joints' servos"].append(label)


def _pass_on_limit(joint: mujoco.MjsJoint, drives: Sequence[Drive], place: int) -> None:
    """Limit a joint to what the actuators that it loses could do together, if they had limits."""
    most = 0.0
    for drive in drives:
        if not drive.levers[place]:
            continue
        strength = np.abs(drive.forces).max()
        if drive.gain and not (drive.offset or drive.stiffness or drive.damping):  # a motor
            strength = min(strength, np.abs(drive.gain * drive.inputs).max())
        most += abs(drive.levers[place]) * strength
    if 0 < most < (joint.actfrcrange[1] or np.inf):
        joint.actfrcrange = [-most, most]
        joint.actfrclimited = mujoco.mjtLimited.mjLIMITED_TRUE


def _compensate_gravity(
    spec: mujoco.MjSpec, model: mujoco.MjModel, bare: list[int], repairs: Repairs
) -> None:
    """Only a robot with a fixed base is compensated."""
    is_robot = np.isin(model.body_rootid, model.body_rootid[model.jnt_bodyid[bare]])
    is_free = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
    if is_robot[model.jnt_bodyid[is_free]].any():
        return
    for body in np.flatnonzero(is_robot):
        spec.bodies[body].gravcomp = 1.0
    repairs["compensated gravity, as an arm's own controller does, for"].append(
        "its links, so with control=torque, commands must leave gravity out"
    )
