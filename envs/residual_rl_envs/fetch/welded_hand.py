"""Commands for `env.arm=mocap`: a weld draws the hand, as in Gymnasium-Robotics' v4 tasks."""

import numpy as np

from residual_rl.core.arrays import Array, direction, length
from residual_rl.core.rotations import matrix_from_quaternion
from residual_rl.task.task import Engine
from residual_rl_envs.fetch.setups import GRIP_BELOW_LINK, MIRROR_PLANE_Y, Setup
from residual_rl_envs.fetch.spec import COMMAND_REACH_M

HAND_JOINTS = ("hand_x", "hand_y", "hand_z")
_POINT_DOWN = np.array([1.0, 0.0, 1.0, 0.0])
# How the arm slows as it nears its full length, for the lean hand, which has no arm. The table was
# measured on the full model, with the hand at the table's height and steady commands of 0.5 to 1.
# The arm gives a smaller share of an outward command, and also draws the hand back.
_SHOULDER_AHEAD_M = 0.32  # of the robot's base
_FROM_SHOULDER_M = (0.69, 0.76, 0.83, 0.875, 0.94, 1.01)
_SHARE = (1.0, 0.97, 0.92, 0.88, 0.83, 0.75)
_PULL_BACK = (0.0, 0.012, 0.06, 0.135, 0.28, 0.5)  # as a command


def drag_hand(engine: Engine, command: Array, reported: Array, setup: Setup) -> None:
    """Move the weld's target by (batch, 3) commands, from the grip's `reported` position."""
    grip = engine.motion("grip")
    pointing = matrix_from_quaternion(grip.quaternion)[..., 0]
    link = reported - GRIP_BELOW_LINK * pointing
    if setup.stretches and engine.has_joint(HAND_JOINTS[0]):
        command = _as_the_arm_follows(command, grip.position, setup)
    target = link + COMMAND_REACH_M * command
    engine.set_target("hand_target", target, grip.quaternion + _POINT_DOWN)


def _as_the_arm_follows(command: Array, grip: Array, setup: Setup) -> Array:
    """Return the (batch, 3) commands that move the lean hand as these move the arm's, at `grip`."""
    arm = grip[:, :2] - (setup.robot_x + _SHOULDER_AHEAD_M, MIRROR_PLANE_Y)
    share, pull = (
        np.interp(length(arm), _FROM_SHOULDER_M, table) for table in (_SHARE, _PULL_BACK)
    )
    outward = np.pad(direction(arm), ((0, 0), (0, 1)))
    return command - ((1.0 - share) * np.vecdot(command, outward) + pull)[:, None] * outward
