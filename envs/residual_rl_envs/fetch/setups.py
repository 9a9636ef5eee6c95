"""What stands in front of the robot in each Fetch task. Lengths are in metres.

Reach, push, slide and pick-and-place take their dimensions from Gymnasium-Robotics' v4 tasks.
"""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

Arm: TypeAlias = Literal["servos", "mocap"]

# The hand starts in this plane, and a welded hand is its own mirror image about it.
MIRROR_PLANE_Y = 0.7491
# A jointed arm is its own mirror image about the plane of its shoulder.
SHOULDER_Y = 0.7441
TABLE_TOP = 0.4
# The point between the fingertips lies this far below the gripper link that commands move.
GRIP_BELOW_LINK = 0.02
# The hook's frame is where it is held. Its shaft points along x, and its bar from there along y.
HOOK_LENGTH = 0.48
HOOK_BAR = 0.14
HOOK_HALF_WIDTH = 0.0125


@dataclass(frozen=True)
class Setup:
    """grip_start: where the full model's grip settles after `robot_x` and `start_height`.

    stretches: whether the hand's speed matters where the arm is nearly straight.
    """

    grip_start: tuple[float, float, float]
    start_height: float
    robot_x: float = 0.405
    gripper_moves: bool = False
    object: Literal["block", "puck"] | None = "block"
    hook: bool = False
    friction: float = 1.0
    table_center: tuple[float, float] = (1.3, 0.75)
    table_half_size: tuple[float, float] = (0.25, 0.35)
    lean_step_s: float = 0.01
    stretches: bool = False

    @property
    def object_half_height(self) -> float:
        """The height of the object's centre above the table, in metres."""
        return 0.02 if self.object == "puck" else 0.025


def mirror_plane_y(arm: Arm) -> float:
    """Return the plane about which a task on this kind of arm is symmetric."""
    return SHOULDER_Y if arm == "servos" else MIRROR_PLANE_Y


PUSH = Setup(grip_start=(1.36285, MIRROR_PLANE_Y, 0.41601), start_height=0.0)
PICK_AND_PLACE = Setup(
    grip_start=(1.34191, MIRROR_PLANE_Y, 0.53472), start_height=0.2, gripper_moves=True
)
REACH = replace(
    PICK_AND_PLACE,
    grip_start=(1.34181, MIRROR_PLANE_Y, 0.53472),
    robot_x=0.4049,
    gripper_moves=False,
    object=None,
)
SLIDE = Setup(
    grip_start=(1.01300, MIRROR_PLANE_Y, 0.41550),
    start_height=-0.02,
    robot_x=0.05,
    object="puck",
    friction=0.1,
    table_center=(1.32441906, 0.75018422),
    table_half_size=(0.625, 0.45),
    lean_step_s=0.005,
    stretches=True,
)
HOOK = replace(PICK_AND_PLACE, hook=True, table_center=(1.6, 0.75), table_half_size=(0.55, 0.45))
