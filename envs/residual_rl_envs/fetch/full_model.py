"""The whole Fetch robot, from the model files that Gymnasium-Robotics installs."""

import functools
import importlib.util
from pathlib import Path

import mujoco
import numpy as np

from residual_rl.core.errors import UserError
from residual_rl_envs.fetch import joints
from residual_rl_envs.fetch.scenery import add_scenery
from residual_rl_envs.fetch.setups import Arm, Setup

POINTING_DOWN = np.array([1.0, 0.0, 1.0, 0.0]) / np.sqrt(2.0)
_ROBOT_Y = 0.48
_TORSO_LIFT_M = 0.0013  # where the torso of the v4 tasks comes to rest
_FINGERS = {"right_finger": "robot0:r_gripper_finger", "left_finger": "robot0:l_gripper_finger"}


@functools.cache
def full_model(setup: Setup, arm: Arm = "mocap") -> mujoco.MjModel:
    """Return the whole robot at this set-up's table, in its start pose."""
    spec = mujoco.MjSpec.from_file(str(_model_files() / "reach.xml"))
    spec.delete(spec.body("table0"))
    spec.delete(spec.body("floor0"))
    _rename(spec)
    spec.equalities[0].data[:7] = [0, 0, 0, 0, 0, 0, 1]  # hold the gripper right on its target
    if setup.gripper_moves:
        for finger in _FINGERS:
            actuator = spec.add_actuator(
                name=finger, target=finger, trntype=mujoco.mjtTrn.mjTRN_JOINT, ctrlrange=[0, 0.2]
            )
            actuator.set_to_position(kp=30000)
    add_scenery(spec, setup)
    spec.add_key(name="start")
    if arm == "mocap":
        model = spec.compile()
        _settle_start(model, setup)
        return model
    _replace_weld_by_servos(spec, setup)
    model = spec.compile()
    joints.start_there(model, setup)
    return model


def _replace_weld_by_servos(spec: mujoco.MjSpec, setup: Setup) -> None:
    """Fix all that is not the arm or a moving finger, and give the arm the lean model's servos."""
    spec.delete(spec.equalities[0])
    moving = [joint.simulated for joint in joints.ARM]
    moving += list(_FINGERS) if setup.gripper_moves else []
    for joint in list(spec.joints):
        if joint.name not in moving and joint.type != mujoco.mjtJoint.mjJNT_FREE:
            spec.delete(joint)
    base = spec.body("robot0:base_link")
    base.pos += [setup.robot_x, _ROBOT_Y, _TORSO_LIFT_M]
    for body in base.find_all(mujoco.mjtObj.mjOBJ_BODY):
        body.gravcomp = 1.0
    for joint in joints.ARM:
        spec.joint(joint.simulated).damping[0] = 0.0
        spec.joint(joint.simulated).stiffness[0] = 0.0
        actuator = spec.add_actuator(
            name=joint.simulated, target=joint.simulated, trntype=mujoco.mjtTrn.mjTRN_JOINT
        )
        actuator.set_to_position(kp=joint.stiffness, kv=joint.damping)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST


def _model_files() -> Path:
    # Found without importing the package, which is slow and prints notices.
    package = importlib.util.find_spec("gymnasium_robotics")
    if package is None or package.origin is None:
        raise UserError("the Fetch model is missing. Run: pip install gymnasium-robotics")
    return Path(package.origin).parent / "envs" / "assets" / "fetch"


def _rename(spec: mujoco.MjSpec) -> None:
    """Use the lean model's names, so that one task and one randomization serve both."""
    target = spec.body("robot0:mocap")
    for marker in list(target.geoms):
        spec.delete(marker)
    target.name = spec.equalities[0].name1 = "hand_target"
    spec.equalities[0].name = "hand"
    spec.site("robot0:grip").name = "grip"
    for name, original in _FINGERS.items():
        spec.joint(f"{original}_joint").name = name
        spec.geom(f"{original}_link").name = name


def _settle_start(model: mujoco.MjModel, setup: Setup) -> None:
    """Move the arm to its start for 0.4 s, as the v4 tasks do, and store that as the keyframe."""
    data = mujoco.MjData(model)
    data.joint("robot0:slide0").qpos = setup.robot_x
    data.joint("robot0:slide1").qpos = _ROBOT_Y
    mujoco.mj_forward(model, data)
    data.mocap_pos[0] = data.site("grip").xpos + np.array([-0.498, 0.005, -0.431])
    data.mocap_pos[0, 2] += setup.start_height
    data.mocap_quat[0] = POINTING_DOWN
    mujoco.mj_step(model, data, nstep=200)
    mujoco.mj_setKeyframe(model, data, 0)
