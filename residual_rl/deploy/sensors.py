"""A robot's readings, let through only if they are fresh, whole and plausible."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping

from residual_rl.core.errors import RobotFault
from residual_rl.deploy.driver_calls import driver_call
from residual_rl.deploy.encoders import Encoders
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.hazards import SensorFault
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.deploy.tare import Tare
from residual_rl.deploy.timing import Clock
from residual_rl.deploy.watchdog import Watchdog
from residual_rl.deploy.wiring import Wiring


class Sensors:
    """Every method but `try_update` raises a `SensorFault` for a reading that is not sound.

    reading: the last one. read_at, measured_at: when it came, and when its joints were measured.
    trusted: whether `encoders` holds the last reading, and not an earlier one.
    tare: what is taken off the forces in each reading.
    """

    def __init__(
        self, robot: Robot, wiring: Wiring, guards: GuardSettings, watchdog: Watchdog, clock: Clock
    ) -> None:
        self._robot = robot
        self._wiring = wiring
        self._guards = guards
        self._watchdog = watchdog
        self._clock = clock
        self.encoders = Encoders(wiring)
        self.reading = Reading({})
        self.read_at = self.measured_at = 0.0
        self.trusted = False
        self.tare = Tare({}, guards)

    def restart(self, allowed_s: float, placed: bool) -> None:
        """Read a robot at rest, which need not be where it last was."""
        try:
            self._read(allowed_s)
        finally:
            self._watchdog.rest()
        self.encoders.restart(self.reading.values, self.measured_at, placed)
        self.trusted = True

    def update(self, allowed_s: float | None = None) -> None:
        """Read a robot in motion, which must be near where it last was."""
        self._read(allowed_s)
        self._watchdog.allow("the control loop")
        self.encoders.update(self.reading.values, self.measured_at)
        self.trusted = True

    def try_update(self, allowed_s: float | None = None) -> None:
        """Read the joints for a stop, which goes on whatever happens here."""
        with contextlib.suppress(RobotFault):
            self._read(allowed_s, joints_only=True)
            self.encoders.update(self.reading.values, self.measured_at)
            self.trusted = True

    def _read(self, allowed_s: float | None, joints_only: bool = False) -> None:
        self.trusted = False
        self._watchdog.allow("the driver's read", allowed_s)
        try:
            with driver_call("read"):
                reading = self._robot.read()
                self._watchdog.check()
                self._check_age("robot's sensors are", reading.age_s, "sensor_timeout_s")
                if not joints_only:
                    self._check_age("objects' poses are", reading.pose_age_s, "pose_timeout_s")
                names = self.encoders.inputs if joints_only else list(self._wiring.inputs)
                _check_finite(reading.values, names)
        except RobotFault as fault:
            raise SensorFault(str(fault)) from fault.__cause__
        if not joints_only:
            reading = dataclasses.replace(reading, values=self.tare.applied(reading.values))
        self.reading, self.read_at = reading, self._clock.now()
        self.measured_at = self.read_at - max(reading.age_s, 0.0)

    def _check_age(self, what: str, age_s: float, setting: str) -> None:
        if not age_s <= (most_s := getattr(self._guards, setting)):
            raise RobotFault(
                f"the {what} stale: {age_s:.2f} s old, and guards.{setting} is {most_s:g}. "
                "Check the robot and its connection"
            )


def _check_finite(values: Mapping[str, float], names: list[str]) -> None:
    for name in names:
        if not math.isfinite(values.get(name, math.nan)):
            raise RobotFault(f"the sensor value {name} is missing or not finite; check it")
