"""What a driver implements. It only carries values: every guard is in the supervisor."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, Self


@dataclass(frozen=True)
class Reading:
    """The newest value of each of a robot's `inputs`.

    age_s: since the oldest of the joint values was measured. pose_age_s: the same for objects.
    ended: whether a simulated robot's episode is over.
    image: for a policy that sees, its cameras' newest, as (64, 64, 3 for each camera) bytes.
    """

    values: Mapping[str, float]
    age_s: float = 0.0
    pose_age_s: float = 0.0
    ended: bool = False
    image: Any = None


class Robot:
    """A context manager. Once it is entered, these attributes describe the robot:

    inputs: the name and unit of each value that `read` gives, such as "position.elbow": "rad".
    outputs: the same for what `write` takes.
    fastest_hz: how often it can be read and commanded.
    limits: the lowest and highest value of any output that the robot itself restricts.

    A method raises `RobotFault` for trouble that the robot reports, such as an emergency stop.

    A driver for a simulator may also define `advance(seconds)`, which simulates that much time. A
    rollout then calls it wherever it would have slept, and every guard acts as on hardware.
    """

    inputs: Mapping[str, str] = MappingProxyType({})
    outputs: Mapping[str, str] = MappingProxyType({})
    fastest_hz: float = math.inf
    limits: Mapping[str, tuple[float, float]] = MappingProxyType({})

    def __enter__(self) -> Self:
        """Connect, without moving anything."""
        return self

    def __exit__(self, *error: object) -> None:
        """Disconnect, and leave the motors holding."""

    def read(self) -> Reading:
        """Return at once, with whatever is newest."""
        raise NotImplementedError("a Robot must define read")

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Send values for some of the `outputs`. Return what was really sent."""
        raise NotImplementedError("a Robot must define write")

    def stop(self) -> None:
        """Do whatever else keeps the robot still. The supervisor has just told it to hold."""

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        """Put a simulated robot and its objects at an episode's start. Return whether it did."""
        return False

    def outcome(self) -> Mapping[str, float]:
        """Return what a simulated robot knows of the episode better than its sensors tell."""
        return {}
