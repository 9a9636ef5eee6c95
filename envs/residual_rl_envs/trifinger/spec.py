"""Observations, actions and the three-fold symmetry of the TriFinger task."""

import functools
from typing import Literal, TypeAlias

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.layout import XYZ, Field, Layout
from residual_rl.core.measures import Measure
from residual_rl.core.spec import ACHIEVED_GOAL, DESIRED_GOAL, TaskSpec
from residual_rl.core.symmetry import Rotation, group_of
from residual_rl_envs.trifinger import robot
from residual_rl_envs.trifinger.robot import FINGERS, JOINTS

ActionType: TypeAlias = Literal["torque", "position", "torque_and_position"]

TICK_S = 0.001  # the robot's own loop
COST = Measure("cost", "cost", -1, ".4f", averaged=True)
DROPS = Measure("drops", "drops an episode", -1, ".2f")

TIPS = tuple(f"tip_{finger}_position" for finger in FINGERS)
TIPS_FROM_CUBE = tuple(f"tip_{finger}_from_cube" for finger in FINGERS)
# An orientation is given as the body's three axes, which turn with the world like any vector.
CUBE_AXES = tuple(f"cube_{axis}_axis" for axis in XYZ)
GOAL_AXES = tuple(f"goal_{axis}_axis" for axis in XYZ)
# The joint torques that would push each tip with 1 N: into its face, upwards, and round the cube
# towards the goal's orientation. They spare a network from learning the fingers' kinematics.
LEVERS = ("squeezing_torque", "lifting_torque", "turning_torque")

THIRD_OF_A_TURN = Rotation(
    robot.FINGER_SPACING_RAD,
    vectors=("*_goal", "*cube_position", "*tip_*_position", "*_from_cube", "*_axis"),
    cycles=(tuple(f"_{finger}" for finger in FINGERS),),
)


def span(layout: Layout, fields: tuple[str, ...]) -> slice:
    """Return the entries of neighbouring fields."""
    return slice(layout[fields[0]].start, layout[fields[-1]].stop)


def orientation(layout: Layout, vectors: Array, axes: tuple[str, ...]) -> Array:
    """Return (batch, 3, 3) rotation matrices."""
    return vectors[:, span(layout, axes)].reshape(-1, 3, 3).transpose(0, 2, 1)


@functools.cache
def trifinger_spec(
    action_type: ActionType,
    full_pose: bool,
    frame_skip: int,
    seconds: float,
    scoring_seconds: float,
) -> TaskSpec:
    """Return the task's layouts, limits and symmetry.

    Args:
        action_type: whether commands are torques, joint positions or both.
        full_pose: whether the goal has an orientation too.
        frame_skip: the robot's ticks in one control step.
        seconds: an episode's length.
        scoring_seconds: that of an episode that is scored.
    """
    points = (ACHIEVED_GOAL, DESIRED_GOAL, *TIPS, *TIPS_FROM_CUBE, "cube_position")
    observation = Layout(
        [
            Field("joint_position", JOINTS, "rad"),
            Field("joint_velocity", JOINTS, "rad/s"),
            *(Field(name, XYZ, "m") for name in points),
            *(Field(name, XYZ) for name in (*CUBE_AXES, *(GOAL_AXES if full_pose else ()))),
            *([Field("turn_to_goal", XYZ, "rad")] if full_pose else []),
            *(Field(name, JOINTS, "N m") for name in LEVERS[: 3 if full_pose else 2]),
        ]
    )
    torque = np.full(3, robot.MAX_TORQUE_NM)
    groups = {
        "torque": ("N m", -torque, torque, np.zeros(3)),
        "position": ("rad", robot.JOINT_LOW, robot.JOINT_HIGH, robot.START_POSE),
    }
    used = {name: group for name, group in groups.items() if name in action_type}
    action = Layout(Field(name, JOINTS, group[0]) for name, group in used.items())
    low, high, rest = np.hstack([np.tile(group[1:], len(FINGERS)) for group in used.values()])
    return TaskSpec(
        observation=observation,
        action=action,
        action_low=low,
        action_high=high,
        control_period_s=(period_s := frame_skip * TICK_S),
        episode_steps=round(seconds / period_s),
        scoring_steps=round(scoring_seconds / period_s),
        symmetry=group_of([THIRD_OF_A_TURN], observation, action),
        measures=(COST, DROPS),
        objective=COST,
        rest_action=rest,
        kept_on_stop=tuple(used),
    )
