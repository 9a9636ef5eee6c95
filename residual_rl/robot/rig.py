"""A task's real set-up, as plain data: its joints, its arm's geometry and the objects in view."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.layout import Field

POSE = ("x", "y", "z", "qw", "qx", "qy", "qz")
# The memory in which a task that converts its commands keeps each joint's last target.
TARGETS = "joint_targets"
_AXES = {"roll": "x", "pitch": "y", "yaw": "z"}


@dataclass(frozen=True, kw_only=True)
class Joint:
    """name: on the robot. simulated: in the task's model. unit: rad or m.

    max_speed: of its position command, in units a second. Zero for a joint that is only read.
    servo: a torque-controlled joint's position and velocity gains.
    endless: it turns without end, so `low` and `high` bound only the task's commands.
    grips: it is a finger or a jaw, which is meant to stall, and keeps its target at a stop.
    """

    name: str
    simulated: str
    unit: str = "rad"
    low: float
    high: float
    start: float
    max_speed: float = 0.0
    max_torque: float = 0.0
    servo: tuple[float, ...] = ()
    endless: bool = False
    grips: bool = False


@dataclass(frozen=True, kw_only=True)
class Arm:
    """A chain of hinges, which are the rig's first joints, in the task's frame at the start pose.

    The hand is the site `grip`, which commands move.
    """

    axes: tuple[tuple[float, ...], ...]
    anchors: tuple[tuple[float, ...], ...]
    hand_position: tuple[float, ...]
    hand_quaternion: tuple[float, ...]


@dataclass(frozen=True)
class Sensor:
    """A sensor of the model's, and the inputs by which a driver gives the same.

    field: of the observation. simulated: the sensor's name in the model.
    scale, zero: the real sensor reads scale * (the simulated one - zero).
    """

    field: str
    simulated: str
    inputs: tuple[str, ...]
    unit: str
    scale: float = 1.0
    zero: tuple[float, ...] = (0.0,)

    @classmethod
    def of(
        cls, field: Field, simulated: str, name: str, scale: float = 1.0, zero: Any = (0.0,)
    ) -> "Sensor":
        """Return the sensor behind a field, whose inputs are `NAME.x` and so on."""
        inputs = Field(name, tuple(_AXES.get(part, part) for part in field.components)).entries
        return cls(field.name, simulated, tuple(inputs), field.unit, scale, tuple(map(float, zero)))

    def read(self, engine: Any) -> Array:
        """Return what the real sensor would read in each of an engine's simulations."""
        return self.scale * (engine.sensors([self.simulated]) - np.array(self.zero))


@dataclass(frozen=True, kw_only=True)
class Handle:
    """A tracked body that passive joints carry, in the task's frame at the start pose.

    joints, axes, anchors: those joints', from the world outwards.
    quaternion: empty if only the body's position is tracked.
    """

    body: str
    joints: tuple[str, ...]
    axes: tuple[tuple[float, ...], ...]
    anchors: tuple[tuple[float, ...], ...]
    position: tuple[float, ...]
    quaternion: tuple[float, ...] = ()


@dataclass(frozen=True)
class Tracker:
    """How a stand-in robot sees the objects."""

    period_s: float = 0.0
    delay_s: float = 0.0
    noise_m: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Rig:
    """Unless it `converts`, the task's action entries are joint commands already.

    converts: whether the task's `apply` turns its commands into the joints' targets by itself.
    floating: whether its joints carry its base, and so give way under every step.
    objects: each tracked object, with the half sizes that the task may ask for.
    stand_in_options: the task's options under which it simulates a robot that takes joint commands.
    unread: the passive joints that have no encoder. Each follows from one of `handles`, or is taken
        to stay at its start.
    """

    joints: tuple[Joint, ...]
    arm: Arm | None = None
    objects: dict[str, tuple[float, ...]] = field(default_factory=dict)
    tracker: Tracker = field(default_factory=Tracker)
    stand_in_options: dict[str, Any] = field(default_factory=dict)
    sensors: tuple[Sensor, ...] = ()
    converts: bool = False
    floating: bool = False
    unread: tuple[str, ...] = ()
    handles: tuple[Handle, ...] = ()

    def for_drivers(self) -> "Rig":
        """Return the rig as a driver meets it: no unread joint, and each handle as an object."""
        bodies = dict.fromkeys((handle.body for handle in self.handles), ())
        poses = {name for body in bodies for name in pose_channels(body)}
        return replace(
            self,
            joints=tuple(joint for joint in self.joints if joint.name not in self.unread),
            objects=self.objects | bodies,
            sensors=tuple(one for one in self.sensors if not poses.issuperset(one.inputs)),
            unread=(),
            handles=(),
        )

    @property
    def sensor_inputs(self) -> dict[str, str]:
        """The name and unit of each value of its sensors."""
        return {name: sensor.unit for sensor in self.sensors for name in sensor.inputs}

    @property
    def driven(self) -> list[Joint]:
        """The joints that take commands. The others are only measured."""
        return [joint for joint in self.joints if joint.max_speed]


def joint_channels(name: str, unit: str) -> dict[str, str]:
    """Return the names and units under which a joint is read."""
    return {f"position.{name}": unit, f"velocity.{name}": f"{unit}/s"}


def pose_channels(name: str) -> dict[str, str]:
    """Return the name and unit of each of a tracked object's seven values, as a driver has them."""
    return {f"{name}.{part}": "" if part.startswith("q") else "m" for part in POSE}
