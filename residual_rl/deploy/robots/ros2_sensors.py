"""The sensor topics of `robot=ros2`, and the inputs that their messages become."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.rotations import matrix_from_quaternion, quaternion_from_matrix

_ABSENT = -1  # an Imu message starts a covariance with this for what it does not measure


@dataclass(frozen=True)
class SensorTopic:
    """One kind of sensor message.

    setting: the one that names its topic. message: its type's name. vectors: each one's unit.
    frame_of: gives the frame that a message's vectors are in.
    read: gives those vectors in another frame, from the message, and the rotation and the place
        of its own frame in that one.
    """

    setting: str
    message: str
    vectors: Mapping[str, str]
    frame_of: Callable[[Any], str]
    read: Callable[[Any, Array, Array], dict[str, Array]]

    @property
    def inputs(self) -> dict[str, str]:
        """The name and unit of every value that such a message can give."""
        return {f"{n}.{part}": unit for n, unit in self.vectors.items() for part in _parts(unit)}

    def values(self, message: Any, transform: Array) -> dict[str, float]:
        """Return the inputs that a message holds, after a (4, 4) transform from its frame."""
        return {
            f"{name}.{part}": value
            for name, vector in self.read(message, transform[:3, :3], transform[:3, 3]).items()
            for part, value in zip(_parts(self.vectors[name]), vector.tolist(), strict=True)
        }


def _parts(unit: str) -> tuple[str, ...]:
    return ("x", "y", "z") if unit else ("qw", "qx", "qy", "qz")


def _vector(field: Any) -> Array:
    return np.array([field.x, field.y, field.z])


def _wrench(message: Any, rotation: Array, place: Array) -> dict[str, Array]:
    force = rotation @ _vector(message.wrench.force)
    moment = rotation @ _vector(message.wrench.torque) + np.cross(place, force)
    return {"force": force, "moment": moment}


def _imu(message: Any, rotation: Array, place: Array) -> dict[str, Array]:
    """The acceleration stays that of the sensor's own place."""
    found = {}
    if message.orientation_covariance[0] != _ABSENT:
        quaternion = np.r_[message.orientation.w, _vector(message.orientation)]
        if not np.array_equal(rotation, np.eye(3)):
            size = np.linalg.norm(quaternion)
            axes = matrix_from_quaternion(quaternion / (size or 1.0)) @ rotation.T
            quaternion = size * quaternion_from_matrix(axes[None])[0]
        found["orientation"] = quaternion
    if message.angular_velocity_covariance[0] != _ABSENT:
        found["gyro"] = rotation @ _vector(message.angular_velocity)
    if message.linear_acceleration_covariance[0] != _ABSENT:
        found["acceleration"] = rotation @ _vector(message.linear_acceleration)
    return found


def _odometry(message: Any, rotation: Array, place: Array) -> dict[str, Array]:
    twist = message.twist.twist
    spin = rotation @ _vector(twist.angular)
    return {"odometry": rotation @ _vector(twist.linear) + np.cross(place, spin)}


_IN_HEADER = attrgetter("header.frame_id")
_IMU_VECTORS = {"orientation": "", "gyro": "rad/s", "acceleration": "m/s^2"}
SENSOR_TOPICS = (
    SensorTopic("wrench", "WrenchStamped", {"force": "N", "moment": "N m"}, _IN_HEADER, _wrench),
    SensorTopic("imu", "Imu", _IMU_VECTORS, _IN_HEADER, _imu),
    SensorTopic(
        "odometry", "Odometry", {"odometry": "m/s"}, attrgetter("child_frame_id"), _odometry
    ),
)
