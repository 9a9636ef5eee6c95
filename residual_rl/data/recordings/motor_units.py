"""Puts the motor positions of a LeRobot data set in radians. The format itself has no units.

An encoder counts whole ticks, so a joint's readings lie on a lattice. Its spacing tells degrees
from percent, and gives the calibrated range, where no calibration file does.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.progress import say, warn
from residual_rl.data.channels import Channel
from residual_rl.robot.rig import Joint
from residual_rl.storage.motor_calibration import (
    DEGREES_PER_TICK,
    RAD_PER_TICK,
    TICKS,
    Motor,
    MotorUnit,
    Scale,
    is_gripper,
)

_FEWEST_SINGLE_TICKS = 4  # neighbouring readings that are one tick apart
_WHOLE_RANGE = {"percent": 200, "opening": 100}


@dataclass(frozen=True)
class MotorUnits:
    """What the user knows: the arm's calibration, and the unit of all but its gripper.

    max_relative_target: how far LeRobot let a target be from its joint, in the data set's units.
    """

    calibration: Mapping[str, Motor] = field(default_factory=dict)
    unit: Literal["degrees", "percent"] | None = None
    max_relative_target: float | None = None

    def in_radians(
        self, tables: Sequence[tuple[Path, list[Channel]]], joints: Iterable[Joint]
    ) -> list[tuple[Path, list[Channel]]]:
        """Return a data set's tables, with the states and actions of these joints converted.

        LeRobot stores an action as it was asked for. Here it is limited as it was on its way.
        """
        named = {f"observation.state.{j.name}.pos": j for j in joints if j.unit == "rad"}
        found: dict[Joint, list[Array]] = {}
        for channel in (channel for _, table in tables for channel in table):
            if channel.names[0] in named:
                found.setdefault(named[channel.names[0]], []).append(channel.values)
        readings = {joint: np.concatenate(parts) for joint, parts in found.items()}
        if not readings:
            return list(tables)
        ticks = {joint: _tick(values) for joint, values in readings.items()}
        unit = self.unit or _detected(readings, ticks)
        say(f"LeRobot's joints are in {unit}{', and its gripper from 0 to 100' * _grips(ticks)}")
        units: dict[Joint, MotorUnit] = {
            joint: "opening" if is_gripper(joint.name) else unit for joint in ticks
        }
        scales = {joint: self._scale(joint, units[joint], tick) for joint, tick in ticks.items()}

        def converted(table: list[Channel]) -> list[Channel]:
            channels = {channel.names[0]: channel for channel in table}
            for joint, scale in scales.items():
                state = channels.get(f"observation.state.{joint.name}.pos")
                action = channels.get(f"action.{joint.name}.pos")
                if state and action:
                    sent = self._as_sent(action.values, state.values, joint, units[joint])
                    action = replace(action, values=sent)
                for one in filter(None, (state, action)):
                    values = scale.per_unit * one.values + scale.at_zero
                    channels[one.names[0]] = replace(one, values=values, unit="rad")
            return list(channels.values())

        return [(file, converted(table)) for file, table in tables]

    def _as_sent(self, asked: Array, state: Array, joint: Joint, unit: MotorUnit) -> Array:
        if self.max_relative_target is not None:
            asked = np.clip(
                asked, state - self.max_relative_target, state + self.max_relative_target
            )
        if unit in _WHOLE_RANGE:
            return np.clip(asked, 100 - _WHOLE_RANGE[unit], 100)
        if joint.name in self.calibration:  # the servo holds that range as its own limits
            half = DEGREES_PER_TICK * self.calibration[joint.name].span / 2
            return np.clip(asked, -half, half)
        return asked

    def _scale(self, joint: Joint, unit: MotorUnit, tick: float | None) -> Scale:
        shown = round(_WHOLE_RANGE[unit] / tick) if tick and unit in _WHOLE_RANGE else None
        if self.calibration:
            motor = self.calibration.get(joint.name)
            if motor is None:
                raise UserError(f"the calibration has no {joint.name}; give this robot's own file")
            if shown and abs(shown - motor.span) > 1:
                raise UserError(
                    f"{joint.name} was recorded with a range of {shown} ticks, but the calibration "
                    f"has {motor.span}. Give the follower's file of that day, or leave it out"
                )
            return motor.scale(unit, joint)
        if shown is None and unit != "degrees":
            warn(
                f"The recording does not show the calibrated range of {joint.name}, so the "
                "model's range stands for it. Give calibration=FILE"
            )
        span = shown or round((joint.high - joint.low) / RAD_PER_TICK)
        motor = Motor(id=0, drive_mode=0, homing_offset=0, range_min=0, range_max=span)
        return motor.scale(unit, joint)


def states_units(rules: Mapping[str, Any]) -> bool:
    """Return whether a column map gives a unit or a scale for anything but the time."""
    given = (rule for name, rule in rules.items() if name != "time" and isinstance(rule, Mapping))
    return any(rule.keys() & {"unit", "scale"} for rule in given)


def _grips(joints: Mapping[Joint, object]) -> bool:
    return any(is_gripper(joint.name) for joint in joints)


def _detected(
    readings: Mapping[Joint, Array], ticks: Mapping[Joint, float | None]
) -> Literal["degrees", "percent"]:
    arm = [joint for joint in readings if not is_gripper(joint.name)]
    if any(np.nanmax(np.abs(readings[joint])) > 100.001 for joint in arm):
        return "degrees"
    known = [tick for joint in arm if (tick := ticks[joint])]
    if not known:
        raise UserError(
            "this LeRobot data set has no unit, and its numbers do not show one. Give "
            "units=degrees or units=percent, or state it as in columns='{command: {unit: rad}}'"
        )
    in_degrees = all(math.isclose(tick, DEGREES_PER_TICK, rel_tol=2e-4) for tick in known)
    return "degrees" if in_degrees else "percent"


def _tick(values: Array) -> float | None:
    """Return the spacing of the readings, or None unless they are an encoder's ticks."""
    levels = np.unique(values[np.isfinite(values)])
    gaps = np.diff(levels)
    single = gaps[gaps < 1.01 * gaps.min(initial=np.inf)]
    if len(single) < _FEWEST_SINGLE_TICKS or single.mean() < 100 / TICKS:
        return None
    counts = np.round(gaps / single.mean())
    tick = float(gaps.sum() / counts.sum())
    was_rounded = np.allclose(levels, levels.round(2), rtol=0, atol=2e-5)
    return None if was_rounded or np.abs(gaps / tick - counts).max() > 0.02 else tick
