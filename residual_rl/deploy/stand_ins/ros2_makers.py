"""How each maker's ROS 2 robot departs from the plain one, whatever a driver's settings say."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Maker:
    """Frames are named without the robot's prefix.

    turned_frame: the frame in which poses come, half a circle about z from the task's.
    wrench_sign: -1 if its wrench is what the robot applies.
    wrench_offset: what its wrench reads with no load, in N and N m.
    reports_currents: whether its joints' efforts are their motors' currents.
    """

    turned_frame: str | None = None
    wrench_frame: str | None = None
    wrench_sign: int = 1
    wrench_offset: tuple[float, ...] = (0.0,) * 6
    reports_currents: bool = False


_OFFSET = (3.0, -4.0, 12.0, 0.3, -0.2, 0.1)  # made up: each sensor has its own
# By the robot's name.
MAKERS = {
    "ros2": Maker(),
    "ur": Maker(
        turned_frame="base",
        wrench_frame="tool0_controller",
        wrench_offset=_OFFSET,
        reports_currents=True,
    ),
    "franka": Maker(wrench_frame="hand_tcp", wrench_sign=-1, wrench_offset=_OFFSET),
}
