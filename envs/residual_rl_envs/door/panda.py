"""The Franka Panda from pybullet's data package, with joint servos or a spring on its hand."""

import html
import importlib.util
from pathlib import Path

import mujoco
import numpy as np

from residual_rl.core.errors import UserError
from residual_rl_envs.door.spec import ARM_JOINTS, FINGER_JOINTS, Arm, Handle, wrist_start

FINGER_TRAVEL_M = 0.04
_GRIP_FORCE_N = 40.0
# Stiffness and damping of the spring between the grip and its target.
_IMPEDANCE = {"move": (1500.0, 130.0), "turn": (40.0, 4.0)}
# Each joint's servo: stiffness in N m/rad, damping in N m s/rad, and the maker's torque limit.
_SERVOS = [(1000.0, 50.0, 87.0)] * 4 + [
    (400.0, 15.0, 12.0),
    (300.0, 12.0, 12.0),
    (100.0, 5.0, 12.0),
]
_COMPILER = '<mujoco><compiler fusestatic="false" strippath="false"/></mujoco></robot>'
# Each link's axis that points out of the arm's plane.
_SIDEWAYS_AXIS = {1: 1, 2: 2, 3: 1, 4: 2, 5: 1}


def start_pose(handle: Handle) -> list[float]:
    """Joint angles that hold the gripper level, 0.47 m ahead and 0.68 m up."""
    return [0.0, -0.6566, 0.0, -2.5453, 0.0, 3.4595, wrist_start(handle)]


def _bare_arm() -> mujoco.MjSpec:
    package = importlib.util.find_spec("pybullet_data")
    if package is None or package.origin is None:
        raise UserError("the Panda model is missing. Run: pip install pybullet")
    folder = Path(package.origin).parent / "franka_panda"
    urdf = (folder / "panda.urdf").read_text(encoding="utf-8").replace("panda_", "")
    urdf = urdf.replace("package:/", html.escape(folder.as_posix())).replace("</robot>", _COMPILER)
    arm = mujoco.MjSpec.from_string(urdf)
    arm.delete(arm.body("grasptarget"))
    for equality in list(arm.equalities):
        arm.delete(equality)
    for geom in arm.geoms:  # the meshes are for the camera; simpler shapes make contact
        geom.contype = geom.conaffinity = 0
        geom.rgba = [0.92, 0.92, 0.92, 1]
    for body in arm.bodies[1:]:
        body.gravcomp = 1.0
    return arm


def add_panda(spec: mujoco.MjSpec, handle: Handle, arm: Arm) -> None:
    """Add the arm, its servos and its gripper to `spec`, in this handle's start pose."""
    spec.attach(_bare_arm(), prefix="panda_", frame=spec.worldbody.add_frame())
    # The file's inertias are rough guesses. Centring them makes the arm its own mirror image.
    for link, axis in _SIDEWAYS_AXIS.items():
        spec.body(f"panda_link{link}").ipos[axis] = 0.0
    for name in ARM_JOINTS:
        spec.joint(name).armature = 0.1
        spec.joint(name).damping[0] = 0.5
    _add_grip(spec, handle)
    if arm == "servos":
        _add_joint_servos(spec)
    else:
        _add_hand_spring(spec, handle)
    _add_gripper(spec)


def _add_joint_servos(spec: mujoco.MjSpec) -> None:
    for name, (stiffness, damping, torque) in zip(ARM_JOINTS, _SERVOS, strict=True):
        actuator = spec.add_actuator(name=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, target=name)
        actuator.set_to_position(kp=stiffness, kv=damping)
        spec.joint(name).actfrcrange = [-torque, torque]


def _add_grip(spec: mujoco.MjSpec, handle: Handle) -> None:
    # The grip's frame lines up with the world's at the start, whichever way the fingers lie.
    axes = [0, 0, 1, 0, -1, 0, 1, 0, 0] if handle == "pull" else [0, 1, 0, 0, 0, 1, 1, 0, 0]
    orientation = np.zeros(4)
    mujoco.mju_mat2Quat(orientation, np.array(axes, dtype=float))
    spec.body("panda_hand").add_site(name="grip", pos=[0, 0, 0.1], quat=orientation, rgba=[0] * 4)


def _add_hand_spring(spec: mujoco.MjSpec, handle: Handle) -> None:
    for name, angle in zip(ARM_JOINTS, start_pose(handle), strict=True):
        # A weak spring keeps the elbow, which the hand's pose leaves free, from wandering.
        spec.joint(name).stiffness[0] = 0.5
        spec.joint(name).springref = angle
    spec.worldbody.add_body(name="hand_target", mocap=True).add_site(name="target", rgba=[0] * 4)
    for index, gear in enumerate(np.eye(6)):
        kind = "move" if index < 3 else "turn"
        actuator = spec.add_actuator(
            name=f"{kind}_{'xyz'[index % 3]}",
            trntype=mujoco.mjtTrn.mjTRN_SITE,
            target="grip",
            refsite="target",
            gear=gear,
        )
        actuator.set_to_position(kp=_IMPEDANCE[kind][0], kv=_IMPEDANCE[kind][1])


def _add_gripper(spec: mujoco.MjSpec) -> None:
    shape = {"contype": 0, "conaffinity": 0, "group": 3}
    spec.body("panda_hand").add_geom(
        name="palm",
        type=mujoco.mjtGeom.mjGEOM_CAPSULE,
        size=[0.03, 0, 0],
        fromto=[0, -0.075, 0.036, 0, 0.075, 0.036],
        **shape,
    )
    for name, side, sign in zip(FINGER_JOINTS, ("left", "right"), (1, -1), strict=True):
        joint = spec.joint(name)
        finger = spec.body(f"panda_{side}finger")
        joint.armature = 2.0
        joint.damping[0] = 200.0
        joint.actfrcrange = [-_GRIP_FORCE_N, _GRIP_FORCE_N]
        actuator = spec.add_actuator(name=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, target=name)
        actuator.set_to_position(kp=4000.0)
        finger.add_geom(
            name=f"{side}_pad",
            type=mujoco.mjtGeom.mjGEOM_BOX,
            pos=[0, sign * 0.006, 0.03],
            size=[0.0105, 0.006, 0.024],
            **shape,
        )
        finger.add_geom(
            name=f"{side}_tip",
            type=mujoco.mjtGeom.mjGEOM_SPHERE,
            pos=[0, sign * 0.006, 0.047],
            size=[0.007, 0, 0],
            **shape,
        )
    coupling = spec.add_equality(
        name="fingers", type=mujoco.mjtEq.mjEQ_JOINT, name1=FINGER_JOINTS[0], name2=FINGER_JOINTS[1]
    )
    coupling.data[:5] = [0, 1, 0, 0, 0]
