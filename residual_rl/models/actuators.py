"""Gives a bare model what a task needs: a tip, a start pose and a position servo for each joint."""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.core.errors import unknown_name
from residual_rl.models import joints
from residual_rl.models.joints import HINGE, TIP, TipKinematics
from residual_rl.models.urdf import Repairs

SERVO_RAD_S = 20.0
_ROTOR_SHARE = 0.02  # of the largest inertia that a joint of the same kind carries
_STICKING = 0.003  # radians of servo error that a joint's friction can hold; a tenth as many metres
_BENDS = (0.5, -0.5, 1.0, -1.0, 1.5, -1.5)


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
        raise ValueError("it has no hinge or slide joint to control")
    if spec.site(TIP) is None:
        _add_tip(spec, model, tip, repairs)
        model = spec.compile()
    elif tip not in (None, TIP):
        raise ValueError(f"it has a site named '{TIP}' already; move that, and leave out tip=")
    if not spec.keys:
        spec.add_key(name="start", qpos=_start_pose(model))
        repairs["chose a start pose with room to move, as the keyframe"].append("start")
    _add_servos(spec, spec.compile(), repairs)


def _add_tip(spec: mujoco.MjSpec, model: mujoco.MjModel, tip: str | None, repairs: Repairs) -> None:
    if tip is not None and (site := spec.site(tip)) is not None:
        site.parent.add_site(name=TIP, pos=site.pos)
        return
    names = [body.name for body in spec.bodies]
    if tip is not None and tip not in names[1:]:
        raise unknown_name("link for tip=", tip, filter(None, names[1:]))
    index = _last_before_the_fingers(model) if tip is None else names.index(tip)
    body = spec.bodies[index]
    # A link's own joint does not move its origin.
    body.add_site(name=TIP, pos=model.body_ipos[index] * bool(model.body_jntnum[index]))
    if tip is None:
        repairs["put the tip, which tip=LINK can move, on"].append(body.name or f"body {index}")


def _last_before_the_fingers(model: mujoco.MjModel) -> int:
    single = np.isin(model.jnt_type, (HINGE, joints.SLIDE))
    own = np.bincount(model.jnt_bodyid[single], minlength=model.nbody)
    depth = own.copy()
    for body in range(model.nbody - 1, 0, -1):
        parent = model.body_parentid[body]
        depth[parent] = max(depth[parent], own[parent] + depth[body])
    body = passed = 0
    while len(children := np.flatnonzero(model.body_parentid[1:] == body) + 1):
        deepest = children[depth[children] == depth[children].max()]
        if passed and len(deepest) > 1:
            marks = children[depth[children] == 0]  # such as a frame between the fingers
            return int(marks[0]) if len(marks) == 1 else body
        body = int(deepest[0])
        passed += own[body]
    return body


def _start_pose(model: mujoco.MjModel) -> Array:
    """Begin within the limits, and bend the joints that most free the tip to move."""
    own = joints.own_joints(model)
    low, high = np.array([joints.travel(model, joint) for joint in own]).T
    inner = low + 0.2 * (high - low), high - 0.2 * (high - low)
    kinematics = TipKinematics(model, model.qpos0)
    pose = np.clip(kinematics.start, *inner)
    bends = np.concatenate([bend * np.diag(model.jnt_type[own] == HINGE) for bend in (0, *_BENDS)])
    for _ in range(2):
        poses = np.clip(pose + bends, *inner)
        tips, jacobians = kinematics(poses)
        # Most arms stand on a table, so the tip keeps well above the base if it began there.
        stays_up = tips[:, 2] >= np.minimum(0.5 * length(tips), tips[0, 2] - 1e-9)
        freedom = stays_up * np.prod(np.linalg.svdvals(jacobians) + 0.01, axis=1)
        pose = poses[freedom.argmax()] if freedom.max() > 1.3 * freedom[0] else pose
    qpos = model.qpos0.copy()
    qpos[model.jnt_qposadr[own]] = pose
    for _ in (coupled := joints.followers(model)):
        for joint, (leader, offset, ratio) in coupled.items():
            here, there = model.jnt_qposadr[[joint, leader]]
            qpos[here] = model.qpos0[here] + offset + ratio * (qpos[there] - model.qpos0[there])
    return qpos


def _add_servos(spec: mujoco.MjSpec, model: mujoco.MjModel, repairs: Repairs) -> None:
    """Where a model has actuators, a joint that none of them moves stays passive."""
    data, own, kept = mujoco.MjData(model), joints.own_joints(model), joints.servos(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    moments = np.zeros((model.nu, model.nv))
    mujoco.mju_sparse2dense(
        moments, data.actuator_moment, data.moment_rownnz, data.moment_rowadr, data.moment_colind
    )
    coupling = joints.coupling(model)
    moved = np.abs(coupling) @ np.abs(moments[:, model.jnt_dofadr]).sum(axis=0) > 0
    bare = [j for j, m in zip(own, moved, strict=True) if j not in kept and (m or not model.nu)]
    for index, actuator in enumerate(list(spec.actuators)):
        if index in kept.values():
            actuator.name = actuator.target
        else:
            _pass_on_limit(spec, model, index)
            repairs["replaced actuators that are not joint servos"].append(actuator.name or "?")
            spec.delete(actuator)
    if bare:
        _make_servos(spec, model, data, bare, repairs)
    for key in spec.keys:
        start = np.array(key.qpos) if len(key.qpos) else model.qpos0
        key.act, key.ctrl = [], [start[model.joint(a.target).qposadr[0]] for a in spec.actuators]


def _pass_on_limit(spec: mujoco.MjSpec, model: mujoco.MjModel, index: int) -> None:
    motor = model.actuator(index)
    is_motor = motor.trntype[0] == int(mujoco.mjtTrn.mjTRN_JOINT) and not motor.biasprm.any()
    if is_motor and motor.ctrllimited[0]:
        most = abs(motor.gear[0] * motor.gainprm[0]) * np.abs(motor.ctrlrange).max()
        spec.joints[motor.trnid[0]].actfrcrange = [-most, most]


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
        servo.set_to_position(kp=stiffness, kv=2 * stiffness / SERVO_RAD_S)
        repairs["added position servos, within the joints' limits, to"].append(name)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    roots = model.body_rootid[model.jnt_bodyid[bare]]
    if (
        len(bare) == len(own)
        and not (model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE))[
            np.isin(model.body_rootid[model.jnt_bodyid], roots)
        ].any()
    ):
        for body in np.flatnonzero(np.isin(model.body_rootid, roots)):
            spec.bodies[body].gravcomp = 1.0
        repairs["compensated gravity, as an arm's own controller does, for"].append("its links")
