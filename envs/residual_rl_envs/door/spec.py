"""Observations, actions, dimensions and the mirror of the door task.

The origin is the arm's base. x points at the door, y to the left, and z up.
"""

import functools
from typing import Literal, TypeAlias

import numpy as np

from residual_rl.core.layout import ROLL_PITCH_YAW, XYZ, Field, Layout
from residual_rl.core.spec import TaskSpec
from residual_rl.core.symmetry import Mirror
from residual_rl.task.arm_commands import Stepping

Handle: TypeAlias = Literal["lever", "round", "pull"]
Arm: TypeAlias = Literal["servos", "mocap"]

CONTROL_PERIOD_S = 0.05
# A command of 1 puts the hand's target this far away, so it asks for a bounded force or speed.
COMMAND_REACH_M = 0.04
# A jointed arm's target gets there in this many steps.
STEPPING = Stepping(lead_steps=2.0)
COMMAND_STEP_M = COMMAND_REACH_M / STEPPING.lead_steps
COMMAND_TURN_RAD = 0.25
OPEN_ANGLE_RAD = 0.5
# The handle turns this far before the bolt is clear of the frame.
RELEASE_ANGLE_RAD = 0.6

ARM_JOINTS = tuple(f"panda_joint{number}" for number in range(1, 8))
FINGER_JOINTS = ("panda_finger_joint1", "panda_finger_joint2")
# The joints that turn the arm out of its plane, and so change sign in the mirror.
SIDEWAYS_JOINTS = ("1", "3", "5", "7")

ACTION = Layout(
    [Field("hand", XYZ, "4 cm"), Field("wrist", ("roll", "yaw"), "0.25 rad"), Field("gripper")]
)
OBSERVATION = Layout(
    [
        Field("joint_position", tuple("1234567"), "rad"),
        Field("grip_position", XYZ, "m"),
        Field("grip_rotation", ROLL_PITCH_YAW, "rad"),
        Field("grip_velocity", XYZ, "m/s"),
        Field("finger_gap", (), "m"),
        Field("handle_position", XYZ, "m"),
        Field("handle_from_grip", XYZ, "m"),
        Field("handle_angle", (), "rad"),
        Field("door_angle", (), "rad"),
        Field("door_speed", (), "rad/s"),
        Field("hinge_side"),  # 1 on the robot's left, -1 on its right
        Field("opens_away"),  # 1 to push, -1 to pull
        Field("handle_type", ("lever", "round", "pull")),
    ]
)


def wrist_start(handle: Handle) -> float:
    """The last joint's angle: fingers either side of an upright bar, else above and below."""
    return np.pi / 4 if handle == "pull" else -np.pi / 4


@functools.cache
def door_spec(handle: Handle, episode_steps: int, arm: Arm) -> TaskSpec:
    """Return the task's layouts, limits and mirror, for episodes of this many control steps."""
    mirror = Mirror(
        negate=(
            "*.y",
            "*.roll",
            "*.yaw",
            "hinge_side",
            *(f"joint_position.{j}" for j in SIDEWAYS_JOINTS),
        ),
        about={"joint_position.7": wrist_start(handle)},
    )
    return TaskSpec(
        observation=OBSERVATION,
        action=ACTION,
        action_low=-np.ones(ACTION.size),
        action_high=np.ones(ACTION.size),
        control_period_s=CONTROL_PERIOD_S,
        episode_steps=episode_steps,
        symmetry=(mirror,),
        # The fingers begin open.
        rest_action=np.array([0.0] * 5 + [1.0 if arm == "servos" else 0.0]),
        kept_on_stop=("gripper",),
    )
