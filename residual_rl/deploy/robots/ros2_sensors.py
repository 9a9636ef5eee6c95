"""The sensor topics of `robot=ros2`, and the inputs that their messages become."""

from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

_ABSENT = -1  # an Imu message starts a covariance with this for what it does not measure


@dataclass(frozen=True)
class SensorTopic:
    """message: its type's name. vectors: for each input, the message's field and its unit."""

    message: str
    vectors: Mapping[str, tuple[str, str]]

    @property
    def inputs(self) -> dict[str, str]:
        """The name and unit of every value that such a message can give."""
        return {f"{n}.{p}": unit for n, (_, unit) in self.vectors.items() for p in _parts(unit)}

    def values(self, message: Any) -> dict[str, float]:
        """Return the inputs that a message holds."""
        return {
            f"{name}.{part}": getattr(attrgetter(path)(message), part[-1])
            for name, (path, unit) in self.vectors.items()
            if getattr(message, f"{path}_covariance", [0])[0] != _ABSENT
            for part in _parts(unit)
        }


def _parts(unit: str) -> tuple[str, ...]:
    return ("x", "y", "z") if unit else ("qw", "qx", "qy", "qz")


# By the setting that names each one's topic.
SENSOR_TOPICS = {
    "wrench": SensorTopic(
        "WrenchStamped", {"force": ("wrench.force", "N"), "moment": ("wrench.torque", "N m")}
    ),
    "imu": SensorTopic(
        "Imu",
        {
            "orientation": ("orientation", ""),
            "gyro": ("angular_velocity", "rad/s"),
            "acceleration": ("linear_acceleration", "m/s^2"),
        },
    ),
    "odometry": SensorTopic("Odometry", {"odometry": ("twist.twist.linear", "m/s")}),
}
