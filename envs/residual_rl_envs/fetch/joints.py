"""The Fetch arm's joints: names, limits and servos, and the angles at which a task begins.

Lengths, ranges and speeds are from Fetch Robotics' description of the robot.
"""

import math
from typing import Any, NamedTuple

from residual_rl_envs.fetch.setups import GRIP_BELOW_LINK, SHOULDER_Y, TABLE_TOP, Setup

SHOULDER_AHEAD_M = 0.3195  # of the robot's base
SHOULDER_HEIGHT_M = 0.7273
GRIPPER_LENGTH_M = 0.1664  # from the last joint to the link between the fingers
_SHOULDER_RISE_M = 0.06
# A stiff arm must not begin with its fingers pressed into the table.
_LOWEST_START_M = TABLE_TOP + 0.025


class ArmJoint(NamedTuple):
    """One joint, with the link that it turns.

    Attributes:
        ahead_m: from the joint before, along the stretched arm.
        axis: in the stretched arm's frame.
        ends: its lowest and highest angle, or None if it turns without end.
        speed: the real robot's limit, in rad/s.
        mass: of its link, in kg.
        stiffness, damping: of its simulated servo, in N m/rad and N m s/rad. These are ours,
            and damp each joint about critically, so the joints that carry most also lag most.
    """

    name: str
    ahead_m: float
    axis: str
    ends: tuple[float, float] | None
    speed: float
    mass: float
    stiffness: float
    damping: float

    @property
    def simulated(self) -> str:
        """Its name in every model of the arm."""
        return f"robot0:{self.name}_joint"


_ROLL = "1 0 0"
_PITCH = "0 1 0"
_YAW = "0 0 1"
ARM = (
    ArmJoint("shoulder_pan", 0.0, _YAW, (-1.6056, 1.6056), 1.256, 2.6, 9000.0, 420.0),
    ArmJoint("shoulder_lift", 0.117, _PITCH, (-1.221, 1.518), 1.454, 2.7, 9000.0, 270.0),
    ArmJoint("upperarm_roll", 0.219, _ROLL, None, 1.571, 2.3, 6000.0, 140.0),
    ArmJoint("elbow_flex", 0.133, _PITCH, (-2.251, 2.251), 1.521, 2.1, 6000.0, 140.0),
    ArmJoint("forearm_roll", 0.197, _ROLL, None, 1.571, 1.7, 3000.0, 75.0),
    ArmJoint("wrist_flex", 0.1245, _PITCH, (-2.16, 2.16), 2.268, 1.7, 3000.0, 75.0),
    ArmJoint("wrist_roll", 0.1385, _ROLL, None, 2.268, 0.2, 1500.0, 40.0),
)


def link_origins() -> list[tuple[float, float, float]]:
    """Return each link's origin in the frame of the one before, with the arm stretched."""
    return [(j.ahead_m, 0.0, _SHOULDER_RISE_M * (j.name == "shoulder_lift")) for j in ARM]


def start_angles(setup: Setup) -> list[float]:
    """Return the angles that hold the gripper at its start, elbow up and pointing down."""
    x, y, z = setup.grip_start
    ahead = x - setup.robot_x - SHOULDER_AHEAD_M
    aside = y - SHOULDER_Y
    pan = math.atan2(aside, ahead)
    # The wrist, seen from the shoulder's lifting joint, in the plane of the arm.
    below_wrist = ARM[6].ahead_m + GRIPPER_LENGTH_M + GRIP_BELOW_LINK
    out = math.hypot(ahead, aside) - ARM[1].ahead_m
    up = max(z, _LOWEST_START_M) + below_wrist - SHOULDER_HEIGHT_M - _SHOULDER_RISE_M
    upper = ARM[2].ahead_m + ARM[3].ahead_m
    fore = ARM[4].ahead_m + ARM[5].ahead_m
    elbow = math.acos((out**2 + up**2 - upper**2 - fore**2) / (2 * upper * fore))
    bend = math.atan2(fore * math.sin(elbow), upper + fore * math.cos(elbow))
    lift = -math.atan2(up, out) - bend
    return [pan, lift, 0.0, elbow, 0.0, math.pi / 2 - lift - elbow, pan]


def start_there(model: Any, setup: Setup) -> None:
    """Put the start angles, and the servos' targets for them, into a model's first keyframe."""
    for joint, angle in zip(ARM, start_angles(setup), strict=True):
        model.key_qpos[0, model.joint(joint.simulated).qposadr[0]] = angle
        model.key_ctrl[0, model.actuator(joint.simulated).id] = angle
