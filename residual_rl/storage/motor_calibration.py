"""LeRobot's calibration file, and the units in which it gives a motor's position.

A joint's zero is the middle of its calibrated range, as in the SO-101's published model. A
gripper's range starts where it is closed, which is its joint's lowest position.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.settings import parse, within
from residual_rl.robot.rig import Joint
from residual_rl.storage.files import read_json

TICKS = 4096
RAD_PER_TICK = 2 * math.pi / TICKS
DEGREES_PER_TICK = 360 / (TICKS - 1)  # as LeRobot counts them
WHERE = "LeRobot keeps it under ~/.cache/huggingface/lerobot/calibration/robots/"

# percent runs from -100 to 100 over the calibrated range, and opening from 0 to 100.
MotorUnit: TypeAlias = Literal["ticks", "degrees", "percent", "opening"]


class Scale(NamedTuple):
    """A joint's angle in radians is `per_unit` times a value, plus `at_zero`."""

    per_unit: float
    at_zero: float

    def angle(self, value: float) -> float:
        """Return a value, or an array of them, in radians."""
        return self.per_unit * value + self.at_zero

    def value(self, angle: float) -> float:
        """Undo `angle`."""
        return (angle - self.at_zero) / self.per_unit


@dataclass(frozen=True, kw_only=True)
class Motor:
    """One entry of the file. The range is in ticks, after the homing offset."""

    id: int = within(0, 252)
    drive_mode: int = within(0, 1)
    homing_offset: int
    range_min: int
    range_max: int

    @property
    def span(self) -> int:
        """The ticks from one end of the range to the other."""
        return self.range_max - self.range_min

    def scale(self, unit: MotorUnit, joint: Joint) -> Scale:
        """Return how a position in `unit` becomes the angle of this motor's joint."""
        whole = RAD_PER_TICK * self.span
        sign = -1 if self.drive_mode else 1
        middle = joint.low + whole / 2 if is_gripper(joint.name) else 0.0
        if unit == "percent":  # LeRobot has applied the drive mode to these two, and to no other
            return Scale(whole / 200, middle)
        if unit == "opening":
            return Scale(whole / 100, middle - whole / 2)
        if unit == "degrees":
            return Scale(sign * RAD_PER_TICK / DEGREES_PER_TICK, middle)
        middle_ticks = (self.range_min + self.range_max) / 2
        return Scale(sign * RAD_PER_TICK, middle - sign * RAD_PER_TICK * middle_ticks)

    def limits(self, joint: Joint) -> tuple[float, float]:
        """Return the lowest and highest angle of the calibrated range, in radians."""
        scale = self.scale("percent", joint)
        return scale.angle(-100), scale.angle(100)


def is_gripper(name: str) -> bool:
    """Return whether LeRobot gives the motor of this name from 0 to 100."""
    return name.endswith("gripper")


def read_calibration(file: str | Path) -> dict[str, Motor]:
    """Return the motors of a calibration file, by name."""
    path = Path(file).expanduser()
    if not path.is_file():
        raise UserError(f"the calibration file {path} does not exist. {WHERE}")
    entries = read_json(path)
    try:
        motors = {name: parse(Motor, entry, name) for name, entry in entries.items()}
        for name, motor in motors.items():
            if motor.span <= 0:
                raise UserError(f"the range of {name} is empty")
        if not motors or len({motor.id for motor in motors.values()}) < len(motors):
            raise UserError("it needs motors, each with an id of its own")
    except UserError as error:
        raise UserError(f"{path}: {error}. Make the file anew with lerobot-calibrate") from None
    return motors


def motors_of(file: str | Path, joints: Sequence[Joint]) -> dict[str, Motor]:
    """Return the calibrated motor of each of these joints, by name."""
    motors = read_calibration(file)
    for name in (joint.name for joint in joints if joint.name not in motors):
        raise unknown_name(f"motor in {file}", name, motors)
    return {joint.name: motors[joint.name] for joint in joints}
