"""Limits for joints under torque control, after libfranka's reflexes.

A torque cannot be clipped into a position or a speed limit, so a joint that nears one is stopped.
"""

from collections import deque

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.deploy.encoders import Encoders
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.hazards import MotionFault
from residual_rl.deploy.tracking import NOT_FOLLOWING
from residual_rl.deploy.wiring import Wiring
from residual_rl.robot.limits import LEAST_SPEED_SHARE
from residual_rl.storage.manifest import Experience

LOOK_AHEAD_STEPS = 2
# A joint that came this near an end stop in simulation may lean on it, and pass it by as much.
_END_STOP_RAD = 0.05
_SPEED_FACTOR = 2.0  # times the fastest that simulation saw
# Shares of the torque limit that must move the robot at all, one joint at all, and one clearly.
_MOVES_ROBOT = 0.01
_MOVES_JOINT = 0.1
_SATURATED = 0.9
_CLEARLY_RAD = 0.01
# No robot goes from this speed to a reading that keeps its every digit for this long.
_MOVING_RAD_S = 0.2
_FROZEN_S = 0.05


class TorqueReflexes:
    """Arrays follow the wiring's torque outputs."""

    def __init__(self, wiring: Wiring, experience: Experience, guards: GuardSettings) -> None:
        self._wiring = wiring
        self._response_s = guards.response_s
        joints = [wiring.joints[index] for index in wiring.torque_joints]
        self._names = [joint.name for joint in joints]
        self._scale = wiring.scale[wiring.torque_joints]
        entries = wiring.spec.observation.entries

        def seen(quantity: str) -> Array:
            names = (f"joint_{quantity}.{name}" for name in self._names)
            ends = [
                (experience.lowest[entries.index(name)], experience.highest[entries.index(name)])
                if name in entries
                else (np.nan, np.nan)
                for name in names
            ]
            return np.reshape(ends, (-1, 2)).T

        self._limits = np.reshape([wiring.ranges[name] for name in self._names], (-1, 2)).T
        own = np.reshape([(joint.low, joint.high) for joint in joints], (-1, 2)).T
        near = np.abs(seen("position") - own) < _END_STOP_RAD * self._scale
        self._leans = near & (self._limits == own)
        rated = np.array([joint.max_speed for joint in joints])
        usual = _SPEED_FACTOR * np.abs(seen("velocity")).max(axis=0)
        self._speed = np.fmin(np.maximum(usual, LEAST_SPEED_SHARE * rated), rated)
        if guards.speed_share is not None:
            self._speed = guards.speed_share * rated
        self._rated_torque = np.array([joint.max_torque for joint in joints])
        # Joints that hold things are meant to stall.
        self._free = np.array([not (wiring.rig.objects or joint.grips) for joint in joints])
        self._history: deque[tuple[float, Array, Array]] = deque()

    def restart(self) -> None:
        """Forget the past."""
        self._history.clear()

    def note(self, outputs: Array, positions: Array, sent_at: float) -> None:
        """Remember the torques that were sent, and where the joints were."""
        shares = np.abs(outputs[self._wiring.torque_outputs]) / self._rated_torque
        self._history.append((sent_at, positions, shares))

    def check(self, encoders: Encoders, measured_at: float) -> None:
        """Raise a `MotionFault` for a joint that is about to pass a limit, or is stuck."""
        joints = self._wiring.torque_joints
        period_s = self._wiring.spec.control_period_s
        positions = encoders.positions[joints]
        velocities = encoders.velocities[joints]
        if measured_at - encoders.changed_at > max(1.5 * period_s, _FROZEN_S):
            was_moving = np.abs(encoders.last_velocities[joints]) > _MOVING_RAD_S * self._scale
            for index in np.flatnonzero(was_moving):
                raise MotionFault(f"{self._names[index]} has stopped dead. {NOT_FOLLOWING}")
        ahead = positions + velocities * LOOK_AHEAD_STEPS * period_s
        outward = np.array([[-1.0], [1.0]])
        passed = outward * (positions - self._limits) > _END_STOP_RAD * self._scale
        nearing = (outward * (ahead - self._limits) > 0) & ~self._leans
        for side, index in np.argwhere(passed | nearing):
            raise MotionFault(
                f"{self._names[index]} is running past its limit of {self._limits[side, index]:.4g}"
                f" under torque control: it is at {positions[index]:.4g}, with a speed of "
                f"{velocities[index]:.3g}. Check the torques' signs and the gravity compensation"
            )
        for index in np.flatnonzero(np.abs(velocities) > self._speed):
            raise MotionFault(
                f"{self._names[index]} has a speed of {abs(velocities[index]):.3g} under torque "
                f"control, over its limit of {self._speed[index]:.3g}. Check the torques, or raise "
                "guards.speed_share"
            )
        self._check_response(positions, measured_at)

    def _check_response(self, positions: Array, measured_at: float) -> None:
        history = self._history
        while len(history) > 1 and measured_at - history[1][0] >= self._response_s:
            history.popleft()
        if not history or measured_at - history[0][0] < self._response_s:
            return
        if (np.abs(positions - history[0][1]) >= _CLEARLY_RAD * self._scale).all():
            return
        travel = np.ptp([*(sample[1] for sample in history), positions], axis=0)
        effort = np.min([sample[2] for sample in history], axis=0)
        stuck = (travel == 0) & (effort > _MOVES_JOINT)
        stuck |= (travel < _CLEARLY_RAD * self._scale) & (effort > _SATURATED)
        stuck &= self._free
        if not travel.any():
            stuck |= effort > _MOVES_ROBOT
        for index in np.flatnonzero(stuck):
            raise MotionFault(f"{self._names[index]} does not follow its torque. {NOT_FOLLOWING}")
