"""Reads an arm's joints and geometry from a MuJoCo model, for a task's rig."""

from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from residual_rl.robot.rig import Arm, Joint


def measure_arm(
    model: mujoco.MjModel, names: Mapping[str, str], max_speeds: Sequence[float]
) -> tuple[list[Joint], Arm]:
    """`names` maps the model's joints to the robot's. The first keyframe is the start pose."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_kinematics(model, data)
    joints = []
    for (simulated, name), max_speed in zip(names.items(), max_speeds, strict=True):
        joint = model.joint(simulated)
        low, high = joint.range.tolist() if joint.limited else (-2 * np.pi, 2 * np.pi)
        joints.append(
            Joint(
                name=name,
                simulated=simulated,
                low=low,
                high=high,
                start=float(data.joint(simulated).qpos[0]),
                max_speed=max_speed,
                endless=not joint.limited[0],
            )
        )
    grip = data.site("grip")
    turn = np.zeros(4)
    mujoco.mju_mat2Quat(turn, grip.xmat)
    return joints, Arm(
        axes=tuple(tuple(data.joint(name).xaxis.tolist()) for name in names),
        anchors=tuple(tuple(data.joint(name).xanchor.tolist()) for name in names),
        hand_position=tuple(grip.xpos.tolist()),
        hand_quaternion=tuple(turn.tolist()),
    )
