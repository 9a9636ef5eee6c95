"""Observations, actions and the mirror of the Fetch tasks.

The vector is Gymnasium-Robotics' dictionary, flattened in Gymnasium's own key order.
"""

import functools

import numpy as np

from residual_rl.core.layout import ROLL_PITCH_YAW, XYZ, Field, Layout
from residual_rl.core.spec import ACHIEVED_GOAL, DESIRED_GOAL, TaskSpec
from residual_rl.core.symmetry import Mirror
from residual_rl.robot.kinematics import Solver
from residual_rl.task.arm_commands import Stepping
from residual_rl_envs.fetch.setups import Arm, Setup, mirror_plane_y

CONTROL_PERIOD_S = 0.04
# A command of 1 puts a welded hand's target this far away. It covers two thirds of that in a step.
COMMAND_REACH_M = 0.05
# It moves a jointed arm's target on by this much.
COMMAND_STEP_M = 0.025
# Near full stretch, holding the gripper upright takes all of the elbow's speed and leaves the hand
# none. So the gripper tilts readily, and comes back upright slowly.
TILTING = Stepping(lead_steps=5.0, solver=Solver(0.025, 5e-4), most_turn=0.02)
# The far end of a held hook would swing with any tilt, and a tilted hand could do without it.
UPRIGHT = Stepping(lead_steps=5.0, solver=Solver(0.1, 5e-4))
ACTION = Layout([Field("hand", XYZ, "5 cm"), Field("gripper", (), "m")])
FINGERS = ("right", "left")

_POINTS = (ACHIEVED_GOAL, DESIRED_GOAL, "grip_position", "object_position")


def mirror(arm: Arm) -> Mirror:
    """Return the left-right mirror of a task on this kind of arm."""
    return Mirror(
        negate=("*.y", "*.roll", "*.yaw"),
        swap=(("left", "right"),),
        about={f"{point}.y": mirror_plane_y(arm) for point in _POINTS},
    )


@functools.cache
def fetch_spec(setup: Setup, episode_steps: int, arm: Arm) -> TaskSpec:
    """Return a set-up's layouts, limits and mirror, for episodes of this many control steps."""

    # Velocities are per control step, and a body's velocity is relative to the grip.
    def pose(body: str) -> list[Field]:
        return [Field(f"{body}_position", XYZ, "m"), Field(f"{body}_from_grip", XYZ, "m")]

    def motion(body: str) -> list[Field]:
        return [
            Field(f"{body}_rotation", ROLL_PITCH_YAW, "rad"),
            Field(f"{body}_velocity", XYZ, "m/step"),
            Field(f"{body}_spin", ROLL_PITCH_YAW, "rad/step"),
        ]

    observation = Layout(
        [
            Field(ACHIEVED_GOAL, XYZ, "m"),
            Field(DESIRED_GOAL, XYZ, "m"),
            Field("grip_position", XYZ, "m"),
            *(pose("object") if setup.object else []),
            Field("finger_position", FINGERS, "m"),
            *(motion("object") if setup.object else []),
            Field("grip_velocity", XYZ, "m/step"),
            Field("finger_velocity", FINGERS, "m/step"),
            *(pose("hook") + motion("hook") if setup.hook else []),
        ]
    )
    has_servoed_fingers = arm == "servos" and setup.gripper_moves
    return TaskSpec(
        observation=observation,
        action=ACTION,
        action_low=-np.ones(ACTION.size),
        action_high=np.ones(ACTION.size),
        control_period_s=CONTROL_PERIOD_S,
        episode_steps=episode_steps,
        # The hook bends one way and lies on one side, so its mirror image is another task.
        symmetry=() if setup.hook else (mirror(arm),),
        # The fingers begin closed. A welded hand's stay as they are at 0.
        rest_action=np.array([0.0, 0.0, 0.0, -1.0 if has_servoed_fingers else 0.0]),
        kept_on_stop=("gripper",),
        keys={
            ACHIEVED_GOAL: slice(0, 3),
            DESIRED_GOAL: slice(3, 6),
            "observation": slice(6, observation.size),
        },
    )
