"""One servo on a joint that acts as the file's own position and velocity actuators did.

Through a lever a, such as a gear or a tendon's coefficient, an actuator's stiffness and damping
count a^2 times at the joint, and its force a times.
"""

from collections.abc import Sequence

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.models import joints
from residual_rl.models.drives import Drive
from residual_rl.models.guessed_servos import add_servo
from residual_rl.models.repairs import Repairs

_FILTERS = (mujoco.mjtDyn.mjDYN_FILTER, mujoco.mjtDyn.mjDYN_FILTEREXACT)


def merge_drives(
    spec: mujoco.MjSpec, model: mujoco.MjModel, drives: Sequence[Drive], repairs: Repairs
) -> tuple[dict[int, mujoco.MjsActuator], set[int]]:
    """Give one servo to each joint that the model's actuators hold in a position.

    A plain servo that acts alone is left as it is. No actuator is deleted.

    Returns:
        The servo of each such joint, by the joint's index, and the indices of the actuators whose
        work those servos do.
    """
    plain = joints.servos(model)
    servos: dict[int, mujoco.MjsActuator] = {}
    merged: set[int] = set()
    for place, joint in enumerate(joints.own_joints(model)):
        alone = [drive for drive in drives if drive.moved == [place]]
        holders = [drive for drive in alone if drive.holds]
        dampers = [drive for drive in alone if drive.damping > 0 and not drive.stiffness]
        shared = [one for one in drives if one.holds and one.on_tendon and one.levers[place]]
        name = model.joint(joint).name
        if joint in plain and len(holders) <= 1:
            holders = [drives[plain[joint]]]
            servo = spec.actuators[plain[joint]]
        elif holders:
            servo = _servo_like(spec, model, place, holders)
            repairs["made servos with the gains and limits of your actuators, for"].append(name)
        elif shared:
            holders = shared
            servo = _servo_like(spec, model, place, holders)
            repairs["split a tendon's servo into one for each of the joints"].append(name)
        else:
            continue
        if dampers:
            damping = sum(drive.damping * drive.levers[place] ** 2 for drive in dampers)
            if all(np.isfinite(drive.forces).any() for drive in holders):
                spec.joints[joint].damping[0] += damping  # it was outside the servo's force limit
            else:
                servo.biasprm[2] = -damping - _sum_at(place, holders, "damping")
            repairs["kept velocity actuators as the damping of"].append(name)
        servos[joint] = servo
        merged.update(drive.index for drive in (*holders, *dampers))
    return servos, merged


def _sum_at(place: int, drives: Sequence[Drive], quantity: str) -> float:
    """A tendon's other joints are taken to move with this one, as a gripper's fingers do."""
    return sum(
        getattr(drive, quantity) * abs(drive.levers[place]) * np.abs(drive.levers).sum()
        for drive in drives
    )


def _servo_like(
    spec: mujoco.MjSpec, model: mujoco.MjModel, place: int, holders: Sequence[Drive]
) -> mujoco.MjsActuator:
    joint = joints.own_joints(model)[place]
    stiffness = _sum_at(place, holders, "stiffness")
    servo = add_servo(spec, spec.joints[joint].name, stiffness, _sum_at(place, holders, "damping"))

    forces = np.sum([np.sort(drive.levers[place] * drive.forces) for drive in holders], axis=0)
    if np.isfinite(forces).all():
        servo.forcerange = forces
        servo.forcelimited = mujoco.mjtLimited.mjLIMITED_TRUE
    _gather_joint_limits(spec.joints[joint], model, place, holders)

    first = holders[0]
    targets = _targets(model, place, first)
    if np.isfinite(targets).all():
        servo.ctrlrange = targets
        servo.ctrllimited = mujoco.mjtLimited.mjLIMITED_TRUE

    original = spec.actuators[first.index]
    if original.dyntype in _FILTERS:
        servo.dyntype = original.dyntype
        servo.dynprm = original.dynprm
    for setting in ("delay", "nsample", "interp"):
        setattr(servo, setting, getattr(original, setting))
    for drive in holders:
        squared = drive.levers[place] ** 2
        servo.armature += squared * model.actuator_armature[drive.index]
        servo.damping[0] += squared * model.actuator_damping[drive.index]
    return servo


def _targets(model: mujoco.MjModel, place: int, drive: Drive) -> Array:
    """Return the joint's lowest and highest position that the actuator's inputs can ask for."""
    if len(drive.moved) > 1:  # only their sum is limited
        return np.array([-np.inf, np.inf])
    start = model.key_qpos[0, model.jnt_qposadr[joints.own_joints(model)[place]]]
    return np.sort(start + (drive.rest_lengths() - drive.length) / drive.levers[place])


def _gather_joint_limits(
    leader: mujoco.MjsJoint, model: mujoco.MjModel, place: int, holders: Sequence[Drive]
) -> None:
    """The force that went to the joints tied to this one now passes its own `actuatorfrcrange`."""
    ratios = joints.coupling(model)[place]
    pushed = np.flatnonzero(ratios * np.sum([np.abs(one.pushes) for one in holders], axis=0))
    if model.jnt_actfrclimited[pushed].all():
        limits = np.sort(ratios[pushed, None] * model.jnt_actfrcrange[pushed], axis=1)
        leader.actfrcrange = limits.sum(axis=0)
        leader.actfrclimited = mujoco.mjtLimited.mjLIMITED_TRUE
    else:
        leader.actfrcrange = [0, 0]
        leader.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
