"""Servos for joints whose file gives no gains."""

import mujoco
import numpy as np

from residual_rl.models import grippers, joints
from residual_rl.models.joints import HINGE
from residual_rl.models.lookup import at_start
from residual_rl.models.repairs import Repairs

# The notes of what is guessed here.
SERVOS = "added position servos, within the joints' limits, to"
INERTIA = "guessed a rotor inertia for"
FRICTION = "guessed a friction, which identify can fit, for"

SERVO_RAD_S = 20.0
_GRIPPER_RAD_S = 100.0
_ROTOR_SHARE = 0.02  # of the largest inertia that a joint of the same kind carries
_STICKING = 0.003  # radians of servo error that a joint's friction can hold; a tenth as many metres


def guess_servos(
    spec: mujoco.MjSpec, model: mujoco.MjModel, bare: list[int], repairs: Repairs
) -> None:
    """Add a critically damped servo, sized to the inertia that it carries, to each of `bare`."""
    own = joints.own_joints(model)
    coupling = joints.coupling(model)
    data = at_start(model)
    mujoco.mj_fwdPosition(model, data)
    inertia = model.dof_M0[model.jnt_dofadr].copy()
    for joint in np.flatnonzero(coupling.any(axis=0)).tolist():
        unit = np.eye(model.nv)[model.jnt_dofadr[joint]]
        force = np.zeros(model.nv)
        mujoco.mj_mulM(model, data, force, unit)
        inertia[joint] = unit @ force
    fingers = grippers.fingers(model)
    for joint in bare:
        part = spec.joints[joint]
        name = spec.joints[joint].name
        carried = coupling[own.index(joint)] ** 2 @ inertia
        if not part.armature:
            part.armature = _ROTOR_SHARE * inertia[model.jnt_type == model.jnt_type[joint]].max()
            carried += part.armature
            repairs[INERTIA].append(name)
        sticking = _STICKING * (1.0 if model.jnt_type[joint] == HINGE else 0.1)
        stiffness = max(SERVO_RAD_S**2 * carried, part.frictionloss / (3 * sticking))
        damping = 2 * stiffness / SERVO_RAD_S
        if not part.frictionloss:
            part.frictionloss = min(sticking * stiffness, 0.05 * part.actfrcrange[1] or np.inf)
            repairs[FRICTION].append(name)
        if joint in fingers:
            gripping = grippers.size_for_grip(spec, model, joint, repairs)
            if gripping > stiffness:
                # A gearbox's inertia, without which so stiff a servo would ring or diverge.
                geared = max(carried, gripping / _GRIPPER_RAD_S**2)
                part.armature += geared - carried
                stiffness = gripping
                damping = 2 * np.sqrt(stiffness * geared)
        if not part.actfrcrange[1] > 0:
            part.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        add_servo(spec, name, stiffness, damping)
        repairs[SERVOS].append(name)


def add_servo(
    spec: mujoco.MjSpec, joint: str, stiffness: float, damping: float
) -> mujoco.MjsActuator:
    """Add a position servo with no name or limit, and none of the file's actuator defaults."""
    servo = spec.add_actuator(trntype=mujoco.mjtTrn.mjTRN_JOINT, target=joint)
    servo.gear = [1, 0, 0, 0, 0, 0]
    servo.dyntype = mujoco.mjtDyn.mjDYN_NONE
    servo.ctrllimited = servo.forcelimited = servo.actlimited = mujoco.mjtLimited.mjLIMITED_FALSE
    for setting in (
        servo.ctrlrange,
        servo.forcerange,
        servo.actrange,
        servo.gainprm,
        servo.biasprm,
        servo.damping,
    ):
        setting[:] = 0
    servo.inheritrange = servo.armature = 0
    servo.actdim = -1
    servo.set_to_position(kp=stiffness, kv=damping)
    return servo
