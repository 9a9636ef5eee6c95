"""Frees a legged or wheeled robot's base, and stands it on the ground."""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.core.rotations import matrix_from_quaternion, quaternion_from_matrix
from residual_rl.models import joints
from residual_rl.models.joints import TIP
from residual_rl.models.legs import LegKinematics
from residual_rl.models.locomotion import Locomotion, find_locomotion, foot_point
from residual_rl.models.lookup import at_start, set_start
from residual_rl.models.terrain import floor_height

BASE = "floating_base"  # the free joint, and a site whose x axis points forwards and z upwards
_FREE = mujoco.mjtJoint.mjJNT_FREE
# A quadruped's servo, as a share of its weight times its leg's length for each radian. That is 60
# N m/rad on a Unitree A1.
_LEG_STIFFNESS = 1.2
_LEG_DAMPING_S = 0.025
_LEG_ROTOR_S2 = 1.7e-4
_WHEEL_RAD_S = 20.0
_TOO_WEAK = 0.3  # of those gains


def free_base(spec: mujoco.MjSpec) -> list[str]:
    """Give the robot a free base, a standing pose and servos that carry it, if it lacks them.

    Returns:
        A sentence for each change.
    """
    if spec.site(BASE) is not None:
        return []
    model = spec.compile()
    moving = find_locomotion(model)
    root = spec.bodies[moving.root]
    notes = []
    was_free = bool(root.joints and root.joints[0].type == _FREE)
    if was_free:
        root.joints[0].name = BASE
    else:
        notes += _unbolt(spec, model, moving)
    model = spec.compile()
    level = quaternion_from_matrix(matrix_from_quaternion(model.body_quat[moving.root]).T[None])[0]
    root.add_site(name=BASE, quat=level, group=5)
    spec.site(TIP).name = "replaced_tip"
    root.add_site(name=TIP, pos=model.body_ipos[moving.root], group=5)
    _delete_unless_sensed(spec, spec.site("replaced_tip"))
    if spec.keys[0].name == "start":  # the loader's guess, which suits an arm
        _stand(spec, keep_joints=False)
        notes.append("chose a standing pose, as the keyframe: start")
    elif not was_free:
        _stand(spec, keep_joints=True)
        notes.append(f"put the robot on the ground, in the keyframe: {spec.keys[0].name}")
    return notes + _strengthen_servos(spec)


def bolt_down(spec: mujoco.MjSpec) -> list[str]:
    """Remove a free joint that carries the robot itself. Return a sentence if there was one."""
    model = spec.compile()
    root = spec.bodies[carrier := find_locomotion(model).root]
    if not (root.joints and root.joints[0].type == _FREE):
        return []
    free = model.joint(root.joints[0].id)
    name = root.joints[0].name
    keys = [
        (key.name, qpos, ctrl)
        for key, qpos, ctrl in zip(spec.keys, model.key_qpos, model.key_ctrl, strict=True)
    ]
    for key in spec.keys:  # MuJoCo would refill them, at the old size, once the joint is gone
        spec.delete(key)
    spec.delete(root.joints[0])
    for label, qpos, ctrl in keys:
        spec.add_key(name=label, qpos=np.delete(qpos, free.qposadr[0] + np.arange(7)), ctrl=ctrl)
    for link in np.flatnonzero(model.body_rootid == carrier):
        spec.bodies[link].gravcomp = 1.0
    return [
        f"fixed the base, which template=floating would leave free, by removing: {name}",
        "compensated gravity, as an arm's own controller does, for: its links",
    ]


def _delete_unless_sensed(spec: mujoco.MjSpec, site: mujoco.MjsSite) -> None:
    sensing = [sensor for sensor in spec.sensors if sensor.objname == TIP]
    for sensor in sensing:
        sensor.objname = site.name
    if not sensing:
        spec.delete(site)


def _unbolt(spec: mujoco.MjSpec, model: mujoco.MjModel, moving: Locomotion) -> list[str]:
    root = spec.bodies[moving.root]
    notes = []
    if root.joints:
        raise ValueError(
            f"its first link '{root.name}' hangs on the joint '{root.joints[0].name}', so its base "
            "cannot float. Remove that joint, or give template=reach"
        )
    if not np.allclose(upright := _upright(model, moving), np.eye(3)):
        turned = upright @ matrix_from_quaternion(model.body_quat[moving.root])
        root.quat = quaternion_from_matrix(turned[None])[0]
        root.alt.type = 0
        notes.append(f"turned the robot so that z is up and x is forwards: {root.name}")
    if model.body_mass[model.body_weldid == 0][1:].sum() <= 0:
        root.mass = 1e-3
        root.inertia = [1e-7] * 3
        root.explicitinertial = True
    before = int(model.jnt_qposadr[model.jnt_bodyid > moving.root].min())
    for key, qpos in zip(spec.keys, model.key_qpos, strict=True):
        key.qpos = np.insert(qpos, before, [*root.pos, *root.quat])
        key.qvel = []
    root.add_freejoint(name=BASE)
    for body in np.flatnonzero(model.body_rootid == moving.root):
        spec.bodies[body].gravcomp = 0.0
    return [*notes, f"freed the base, and left the robot its whole weight: {root.name}"]


def _upright(model: mujoco.MjModel, moving: Locomotion) -> Array:
    """Return the turn that stands up a robot that was drawn with another axis upwards."""
    if len(moving.legs) < 2:
        return np.eye(3)
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    hips = data.xanchor[[leg.joints[0] for leg in moving.legs]]
    down = (data.xpos[[leg.end for leg in moving.legs]] - hips).mean(axis=0)
    spread = np.ptp(hips, axis=0)
    vertical = int(spread.argmin() if len(hips) >= 4 else np.abs(down).argmax())
    if vertical == 2:
        return np.eye(3)
    up = -np.copysign(1.0, down[vertical]) * np.eye(3)[vertical]
    # A biped's hips are apart sideways, and a quadruped's most along its length.
    level = [axis for axis in range(3) if axis != vertical]
    ahead = np.eye(3)[(max if len(hips) >= 4 else min)(level, key=lambda axis: spread[axis])]
    return np.array([ahead, np.cross(up, ahead), up])


def solid_geoms(model: mujoco.MjModel, root: int) -> Array:
    """Return the geoms of the robot under the body `root` that can touch anything."""
    solid = (model.geom_contype | model.geom_conaffinity) > 0
    solid[np.r_[model.pair_geom1, model.pair_geom2]] = True
    return np.flatnonzero(solid & (model.body_rootid[model.geom_bodyid] == root))


def _stand(spec: mujoco.MjSpec, keep_joints: bool) -> None:
    level = [0, 0, floor_height(spec)]
    plane = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[1, 1, 1], pos=level)
    model = spec.compile()
    moving = find_locomotion(model)
    qpos = model.key_qpos[0].copy()
    if moving.kind == "quadruped" and not keep_joints:
        legs = LegKinematics(model, BASE)
        qpos[model.jnt_qposadr[legs.joint_ids]] = legs.crouch()
    elif moving.legs and not keep_joints:
        for joint in joints.own_joints(model):
            address = model.jnt_qposadr[joint]
            qpos[address] = np.clip(model.qpos0[address], *joints.travel(model, joint))
    model.key_qpos[0] = qpos
    data = at_start(model)
    geoms = solid_geoms(model, moving.root)
    if not len(geoms):
        raise ValueError("it has no collision shape to stand on. Add some, or give template=reach")
    lowest = min(mujoco.mj_geomDistance(model, data, plane.id, g, 100.0, None) for g in geoms)
    qpos[model.joint(BASE).qposadr[0] + 2] -= lowest
    spec.delete(plane)
    set_start(spec, model, qpos)


def _strengthen_servos(spec: mujoco.MjSpec) -> list[str]:
    """Servos that were sized for a limb's own inertia cannot carry the trunk."""
    model = spec.compile()
    moving = find_locomotion(model)
    data = at_start(model)
    servos = joints.servos(model)
    mass = model.body_subtreemass[moving.root]
    wanted = dict[int, tuple[float, float]]()
    for leg in moving.legs:
        foot = data.xpos[leg.end] + data.xmat[leg.end].reshape(3, 3) @ foot_point(model, leg)
        reach = length(np.diff([*data.xanchor[list(leg.joints)], foot], axis=0))[-2:].sum()
        reach = max(reach, length(foot - data.xanchor[leg.joints[0]]))
        stiffness = _LEG_STIFFNESS * (4 / len(moving.legs)) ** 2 * 9.81 * mass * reach
        wanted |= dict.fromkeys(leg.joints, (stiffness, _LEG_DAMPING_S * stiffness))
    for wheel in moving.wheels:
        stiffness = _WHEEL_RAD_S**2 * mass * data.xanchor[wheel, 2] ** 2 / len(moving.wheels)
        wanted[wheel] = stiffness, 2 * stiffness / _WHEEL_RAD_S
    changed = []
    for joint, (stiffness, damping) in wanted.items():
        if joint in servos and model.actuator_gainprm[servos[joint], 0] < _TOO_WEAK * stiffness:
            spec.actuators[servos[joint]].set_to_position(kp=stiffness, kv=damping)
            part = spec.joints[joint]
            part.armature = max(part.armature, _LEG_ROTOR_S2 * stiffness)
            changed.append(part.name)
    return (
        [f"guessed servo gains that carry the robot, for: {', '.join(changed)}"] if changed else []
    )
