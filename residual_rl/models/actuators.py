"""Gives a bare model what a task needs: a tip, a start pose and a position servo for each joint."""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.models import joints
from residual_rl.models.joints import HINGE, TIP
from residual_rl.models.repairs import Repairs
from residual_rl.models.start_pose import start_pose
from residual_rl.models.tip import add_tip

SERVO_RAD_S = 20.0
_ROTOR_SHARE = 0.02  # of the largest inertia that a joint of the same kind carries
_STICKING = 0.003  # radians of servo error that a joint's friction can hold; a tenth as many metres


def add_actuators(spec: mujoco.MjSpec, tip: str | None, repairs: Repairs) -> None:
    """Give `spec` whichever of a tip, a start pose and servos it lacks, in place.

    Args:
        spec: the model.
        tip: the link or site that does the work, or None to choose one.
        repairs: gets a note of each addition.
    """
    for number, joint in enumerate(spec.joints):
        joint.name = joint.name or f"joint_{number}"
    model = spec.compile()
    if not joints.own_joints(model):
        raise ValueError("it has no hinge or slide joint to control, and thrust is not modelled")
    _let_driven_joints_lead(spec, model, repairs)
    if spec.site(TIP) is None:
        add_tip(spec, model, tip, repairs)
    elif tip not in (None, TIP):
        raise ValueError(f"it has a site named '{TIP}' already; move that, and leave out tip=")
    if not spec.keys:
        spec.add_key(name="start", qpos=start_pose(spec.compile()))
        repairs["chose a start pose with room to move, as the keyframe"].append("start")
    _add_servos(spec, spec.compile(), repairs)


def _let_driven_joints_lead(spec: mujoco.MjSpec, model: mujoco.MjModel, repairs: Repairs) -> None:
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


def _add_servos(spec: mujoco.MjSpec, model: mujoco.MjModel, repairs: Repairs) -> None:
    """Where a model has actuators, a joint that none of them moves stays passive."""
    data, own = mujoco.MjData(model), joints.own_joints(model)
    kept = {joint: servo for joint, servo in joints.servos(model).items() if joint in own}
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    moments = np.zeros((model.nu, model.nv))
    mujoco.mju_sparse2dense(
        moments, data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind
    )
    # How hard each actuator drives each joint that takes commands, for a unit of its force.
    levers = np.abs(moments[:, model.jnt_dofadr]) @ np.abs(joints.coupling(model)).T
    moved = dict(zip(own, levers.sum(axis=0) > 0, strict=True))
    bare = [joint for joint in own if joint not in kept and (moved[joint] or not model.nu)]
    names = [spec.joints[joint].name for joint in own]
    _move_sensors(spec, [[names[j] for j in np.flatnonzero(row)] for row in levers], repairs)
    for joint in bare:
        _pass_on_limit(spec.joints[joint], model, levers[:, own.index(joint)])
    for index, actuator in reversed(list(enumerate(spec.actuators))):
        if index not in kept.values():
            what = "replaced actuators that are not joint servos"
            if not levers[index].any():
                what = "removed actuators that move no hinge or slide"
            elif all(own[joint] in kept for joint in np.flatnonzero(levers[index])):
                what = "removed actuators that would fight a joint's servo"
            repairs[what].insert(0, actuator.name or actuator.target)
            spec.delete(actuator)
    if renamed := [one.name for one in spec.actuators if one.name not in ("", one.target)]:
        repairs["named these servos after their joints"] += renamed
    for number, actuator in enumerate(spec.actuators):  # first away, as a name may be in use
        actuator.name = f"{number} renamed"
    for actuator in spec.actuators:
        actuator.name = actuator.target
    if bare:
        _make_servos(spec, model, data, bare, repairs)
    for key in spec.keys:
        start = np.array(key.qpos) if len(key.qpos) else model.qpos0
        key.act, key.ctrl = [], [start[model.joint(a.target).qposadr[0]] for a in spec.actuators]


def _move_sensors(spec: mujoco.MjSpec, moved: list[list[str]], repairs: Repairs) -> None:
    """`moved` has the joints that each actuator moves. Their servos will have their names."""
    successors = dict(zip((one.name for one in spec.actuators), moved, strict=True))
    for sensor in [one for one in spec.sensors if one.objtype == mujoco.mjtObj.mjOBJ_ACTUATOR]:
        label, servos = sensor.name or sensor.objname, successors[sensor.objname]
        if len(servos) != 1:
            repairs["dropped sensors whose actuator has no one servo in its place"].append(label)
            spec.delete(sensor)
        elif servos[0] != sensor.objname:
            sensor.objname = servos[0]
            repairs["moved actuator sensors to their joints' servos"].append(label)


def _pass_on_limit(joint: mujoco.MjsJoint, model: mujoco.MjModel, levers: Array) -> None:
    """Limit a joint to what the actuators that it loses could do together, if they had limits."""
    by_force = np.abs(model.actuator_forcerange).max(axis=1)
    by_control = np.abs(model.actuator_gainprm[:, :1] * model.actuator_ctrlrange).max(axis=1)
    is_motor = model.actuator_ctrllimited.astype(bool) & ~model.actuator_biasprm.any(axis=1)
    strengths = np.minimum(
        np.where(model.actuator_forcelimited, by_force, np.inf),
        np.where(is_motor, by_control, np.inf),
    )
    most = strengths[levers > 0] @ levers[levers > 0]
    if 0 < most < (joint.actfrcrange[1] or np.inf):
        joint.actfrcrange, joint.actfrclimited = [-most, most], mujoco.mjtLimited.mjLIMITED_TRUE


def _make_servos(
    spec: mujoco.MjSpec,
    model: mujoco.MjModel,
    data: mujoco.MjData,
    bare: list[int],
    repairs: Repairs,
) -> None:
    own, coupling = joints.own_joints(model), joints.coupling(model)
    inertia = model.dof_M0[model.jnt_dofadr].copy()
    for joint in np.flatnonzero(coupling.any(axis=0)).tolist():
        unit, force = np.eye(model.nv)[model.jnt_dofadr[joint]], np.zeros(model.nv)
        mujoco.mj_mulM(model, data, force, unit)
        inertia[joint] = unit @ force
    for joint in bare:
        part, name = spec.joints[joint], spec.joints[joint].name
        carried = coupling[own.index(joint)] ** 2 @ inertia
        if not part.armature:
            part.armature = _ROTOR_SHARE * inertia[model.jnt_type == model.jnt_type[joint]].max()
            carried += part.armature
            repairs["guessed a rotor inertia for"].append(name)
        sticking = _STICKING * (1.0 if model.jnt_type[joint] == HINGE else 0.1)
        stiffness = max(SERVO_RAD_S**2 * carried, part.frictionloss / (3 * sticking))
        if not part.frictionloss:
            part.frictionloss = min(sticking * stiffness, 0.05 * part.actfrcrange[1] or np.inf)
            repairs["guessed a friction, which identify can fit, for"].append(name)
        if not part.actfrcrange[1] > 0:
            part.actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE
        servo = spec.add_actuator(name=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, target=name)
        _clear_defaults(servo)
        servo.set_to_position(kp=stiffness, kv=2 * stiffness / SERVO_RAD_S)
        repairs["added position servos, within the joints' limits, to"].append(name)
    if spec.option.integrator != mujoco.mjtIntegrator.mjINT_IMPLICITFAST:
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        repairs["chose an integrator that keeps servos steady"].append("implicitfast")
    roots = model.body_rootid[model.jnt_bodyid[bare]]
    if (
        len(bare) == len(own)
        and not (model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE))[
            np.isin(model.body_rootid[model.jnt_bodyid], roots)
        ].any()
    ):
        for body in np.flatnonzero(np.isin(model.body_rootid, roots)):
            spec.bodies[body].gravcomp = 1.0
        repairs["compensated gravity, as an arm's own controller does, for"].append(
            "its links, so with control=torque, commands must leave gravity out"
        )


def _clear_defaults(servo: mujoco.MjsActuator) -> None:
    """A new actuator takes the file's defaults, which were meant for those that it replaces."""
    servo.gear, servo.dyntype = [1, 0, 0, 0, 0, 0], mujoco.mjtDyn.mjDYN_NONE
    servo.ctrllimited = servo.forcelimited = servo.actlimited = mujoco.mjtLimited.mjLIMITED_FALSE
    for setting in (
        servo.ctrlrange,
        servo.forcerange,
        servo.actrange,
        servo.gainprm,
        servo.biasprm,
    ):
        setting[:] = 0
    servo.inheritrange, servo.actdim = 0, -1
