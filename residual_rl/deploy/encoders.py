"""Turns a robot's joint readings into positions that can be trusted, or refuses them."""

import math
from collections.abc import Mapping

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.deploy.hazards import SensorFault
from residual_rl.deploy.wiring import Wiring
from residual_rl.robot.furniture import Furniture
from residual_rl.robot.rig import Handle, pose_channels

_TURN = 2 * math.pi
_NOISE_RAD = 0.1  # a change this small is never a jump, and an overshoot this small no fault
_SPEED_FACTOR = 2.0  # a joint may outrun the limit of its commands by this much
_PASSIVE_RAD_S = 20.0  # for a joint with no motor, such as a latch that snaps back
_SEAM_RAD = 0.01


class Encoders:
    """Arrays follow `wiring.joints`, in radians or metres.

    inputs: the robot's values that are joints' positions. Other joints follow from their handles.
    positions, velocities: the last plausible ones, in the task's frame.
    changed_at, last_velocities: when a reading last differed from the one before, and its speeds.
    turns: the whole turns of each endless joint that the robot counts and the task does not.
    """

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        joints = wiring.joints
        self._is_read = np.array([name in wiring.inputs for name in wiring.sensors], dtype=bool)
        self.inputs = [name for name in wiring.sensors if name in wiring.inputs]
        self._furniture = None if self._is_read.all() else Furniture(wiring.rig)
        self._start = np.array([joint.start for joint in joints])
        self._endless = np.array([joint.endless for joint in joints], dtype=bool)
        self._top_speed = np.array(
            [
                _SPEED_FACTOR * joint.max_speed or _PASSIVE_RAD_S * scale
                for joint, scale in zip(joints, wiring.scale, strict=True)
            ]
        )
        limited = np.array([bool(j.max_speed) and not j.endless for j in joints], dtype=bool)
        room = np.where(limited, _NOISE_RAD * wiring.scale, np.inf)
        self._low = np.array([joint.low for joint in joints]) - room
        self._high = np.array([joint.high for joint in joints]) + room
        self._speed_inputs = [name.replace("position", "velocity", 1) for name in wiring.sensors]
        self.positions, self._raw = self._start.copy(), self._start.copy()
        self.velocities, self.last_velocities, self.turns, self._wraps = np.zeros((4, len(joints)))
        self._measured_at = self._elapsed_s = self.changed_at = 0.0

    def restart(self, values: Mapping[str, float], measured_at: float, placed: bool) -> None:
        """Believe a robot at rest, which someone may have moved, or a reset has `placed`."""
        raw = self._read(values)
        counted = self.positions + self.turns
        self._wraps = np.where((self._wraps != 0) & (not placed), _whole_turns(counted - raw), 0.0)
        self.turns = self._endless * _whole_turns(raw + self._wraps - self._start)
        self._accept(raw, measured_at)
        self.velocities = self.last_velocities = np.zeros_like(raw)

    def update(self, values: Mapping[str, float], measured_at: float) -> None:
        """Take the next reading. Raise a `SensorFault` if no real joint could have given it."""
        raw = self._read(values)
        elapsed_s = max(measured_at - self._measured_at, self._wiring.spec.control_period_s)
        # A reading that came after a stall may have been older than its driver knew.
        longest_s = max(elapsed_s, self._elapsed_s)
        self._elapsed_s = elapsed_s
        change = raw - self._raw
        wrap = np.zeros_like(raw)
        far = self._endless & (np.abs(change) > math.pi)
        if far.any():
            wrap = -_whole_turns(change) * (far & _within_one_turn(raw, self._raw))
        most = _NOISE_RAD * self._wiring.scale + self._top_speed * longest_s
        # After a long gap a whole turn would pass for motion.
        jumped = np.abs(change + wrap) > np.where(self._endless, np.minimum(most, math.pi), most)
        jumped &= self._is_read
        for index in np.flatnonzero(jumped | (raw < self._low) | (raw > self._high)):
            cause = "which no real joint can do" if jumped[index] else "outside its limits"
            raise SensorFault(
                f"{self._wiring.sensors[index]} jumped from {self._raw[index]:.4g} to "
                f"{raw[index]:.4g} in {elapsed_s:.2g} s, {cause}. Check its unit and its encoder"
            )
        self._wraps += wrap
        speeds = ((change + wrap) / elapsed_s).tolist()
        self.velocities = np.array(list(map(values.get, self._speed_inputs, speeds)))
        if change[self._is_read].any():  # a tracker's noise must not hide frozen encoders
            self.changed_at = measured_at
            self.last_velocities = self.velocities
        self._accept(raw, measured_at)

    def in_task_frame(self, values: Mapping[str, float]) -> dict[str, float]:
        """Return a reading's values with the joints at `positions`."""
        return {**values, **dict(zip(self._wiring.sensors, self.positions.tolist(), strict=True))}

    def _read(self, values: Mapping[str, float]) -> Array:
        def pose_of(handle: Handle) -> Array:
            names = list(pose_channels(handle.body))[: 3 + len(handle.quaternion)]
            return np.array([[values.get(name, np.nan) for name in names]], dtype=float)

        raw = self._raw.copy()
        raw[self._is_read] = [values[name] for name in self.inputs]
        if self._furniture is not None:
            (found,) = self._furniture.positions(pose_of, 1)
            if np.isfinite(found).all():  # a stop reads the joints even if the tracker has failed
                raw[self._furniture.places] = found
        return raw

    def _accept(self, raw: Array, measured_at: float) -> None:
        self._raw = raw
        self._measured_at = measured_at
        self.positions = raw + self._wraps - self.turns


def _whole_turns(angle: Array) -> Array:
    return _TURN * np.round(angle / _TURN)


def _within_one_turn(one: Array, other: Array) -> Array:
    """Whether both angles could come from a sensor that wraps, at ±π or at 0 and 2π."""
    low = np.minimum(one, other)
    high = np.maximum(one, other)
    return (np.maximum(-low, high) <= math.pi + _SEAM_RAD) | ((low >= 0) & (high <= _TURN))
