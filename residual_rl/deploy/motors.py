"""A robot's outputs: limited against its measured joints, written, and brought to a hold."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.core.errors import RobotFault
from residual_rl.deploy.driver_calls import driver_call
from residual_rl.deploy.hazards import MotionFault, SensorFault
from residual_rl.deploy.robot import Robot
from residual_rl.deploy.sensors import Sensors
from residual_rl.deploy.timing import Clock
from residual_rl.deploy.tracking import TrackingGuard
from residual_rl.deploy.watchdog import Watchdog
from residual_rl.deploy.wiring import Wiring

# How far past a limit a joint may rest. It is in radians or metres, and shrinks in proportion for
# a range below one of those.
_PAST_LIMIT = 0.02
_MOVED_RAD = 0.03  # a joint at rest that is this far from both its last reading and its target
_HOLD_RAD = 0.08  # the most that a stop's target may be from its joint
_LONGEST_COAST_S = 0.35

Record = Callable[[Mapping[str, Any]], None]


class Motors:
    """`wiring.limiter.last` is always what the robot was last told, in the task's frame."""

    def __init__(
        self,
        robot: Robot,
        wiring: Wiring,
        sensors: Sensors,
        tracking: TrackingGuard,
        watchdog: Watchdog,
        clock: Clock,
    ) -> None:
        self._robot = robot
        self._wiring = wiring
        self._sensors = sensors
        self._tracking = tracking
        self._watchdog = watchdog
        self._clock = clock
        self._limiter = wiring.limiter
        self._outputs = wiring.position_outputs
        self._scale = wiring.scale[wiring.position_joints]
        self._sending = self._everything = np.ones(len(wiring.outputs), dtype=bool)
        self._commanded = False

    @property
    def positions(self) -> Array:
        """Where the joints are that take positions."""
        return self._sensors.encoders.positions[self._wiring.position_joints]

    def start_where_it_is(self, earlier: Array | None) -> None:
        """Take the targets from a robot at rest, last seen at `earlier` unless it was reset."""
        limiter = self._limiter
        outputs = self._outputs
        here = self.positions
        low = limiter.low[outputs]
        high = limiter.high[outputs]
        room = _PAST_LIMIT * np.minimum(high - low, 1.0)
        for index in np.flatnonzero((here < low - room) | (here > high + room)):
            raise SensorFault(
                f"{limiter.names[outputs[index]]} reads {here[index]:.4g}, outside its limits of "
                f"{low[index]:.4g} to {high[index]:.4g}. Check its unit and its zero, or move it "
                "back by hand"
            )
        if earlier is None or not self._commanded:
            targets = self._wiring.start.copy()
            self._commanded = False
            targets[outputs] = here
        else:  # a joint that has stayed keeps its target, and so its grip and its load
            targets = limiter.last.copy()
            distance = np.minimum(np.abs(here - earlier), np.abs(here - targets[outputs]))
            moved = distance > _MOVED_RAD * self._scale
            targets[outputs[moved]] = here[moved]
        limiter.start_from(targets)
        self._tracking.rest_at(here)

    def limited(self, wanted: Array, fired: list[str], share: Array | float = 1.0) -> Array:
        """Return the outputs nearest to `wanted` that may be sent next."""
        if not np.isfinite(wanted).all():
            raise RobotFault("the command for the joints is not finite; check the sensors' units")
        wanted = self._tracking.limit(wanted, self.positions, fired)
        return self._limiter.next(wanted, fired, share)

    def send(self, outputs: Array, chosen: Array | None = None) -> dict[str, float]:
        """Write `limited` outputs, or those `chosen`, unless their reading has grown old."""
        watchdog = self._watchdog
        age_s = self._clock.now() - self._sensors.measured_at
        if age_s > watchdog.patience_s:
            raise RobotFault(
                f"the loop was paused or is too slow: a command would have come from a reading "
                f"{age_s:.2f} s old, and {watchdog.patience_s:.2f} is allowed. If the controller "
                "is merely slow, raise guards.sensor_timeout_s"
            )
        sent = self.write(outputs, chosen)
        watchdog.check()
        watchdog.allow("the control loop", self._wiring.spec.control_period_s + watchdog.patience_s)
        self._tracking.note(outputs, self.positions, self._clock.now())
        return sent

    def write(self, outputs: Array, chosen: Array | None = None) -> dict[str, float]:
        """Write outputs in the robot's own count of turns. Return what it says that it sent."""
        self._limiter.last = outputs
        counted = outputs.copy()
        counted[self._outputs] += self._sensors.encoders.turns[self._wiring.position_joints]
        self._sending = self._everything if chosen is None else chosen
        self._commanded = True
        rows = zip(self._limiter.names, counted.tolist(), self._sending, strict=True)
        self._watchdog.allow("the driver's write")
        with driver_call("write"):
            sent = self._robot.write({name: value for name, value, wanted in rows if wanted})
            return {name: float(value) for name, value in sent.items()}

    def holding(self, cause: BaseException | None) -> Array:
        """Return the outputs of a stop for this cause, and prepare the limiter to reach them."""
        wiring = self._wiring
        limiter = self._limiter
        outputs = self._outputs
        holding = wiring.idling()
        positions = self.positions
        room = _HOLD_RAD * self._scale
        if isinstance(cause, MotionFault):
            most_lead = np.zeros(len(outputs))
        elif self._sensors.trusted:  # servos keep the lead with which they bear their load
            most_lead = np.minimum(room, self._tracking.deflection)
        else:  # since the last good reading, the joints have gone on towards their targets
            most_lead = room
        if isinstance(cause, MotionFault) or not wiring.rig.objects:  # otherwise it is the grip
            holding[wiring.torque_outputs] = 0.0
        targets = self._tracking.holding(limiter.last, positions, most_lead)
        targets = np.where(self._sending[outputs], targets, positions + self._coasted())
        # A joint that has got past its limit is not yanked back.
        limiter.low[outputs] = np.minimum(limiter.low[outputs], positions + room)
        limiter.high[outputs] = np.maximum(limiter.high[outputs], positions - room)
        holding[outputs] = clip(targets, limiter.low[outputs], limiter.high[outputs])
        # Torque goes off at once, and a position that was not being sent has no rate to keep to.
        at_once = [*wiring.torque_outputs, *outputs[~self._sending[outputs]]]
        limiter.last = limiter.last.copy()
        limiter.last[at_once] = holding[at_once]
        return holding

    def _coasted(self) -> Array:
        """Return how far joints under torque have probably moved since they were last seen to."""
        encoders = self._sensors.encoders
        unseen_s = self._clock.now() - encoders.changed_at
        speeds = encoders.last_velocities[self._wiring.position_joints]
        if not self._sensors.trusted:
            return speeds * min(unseen_s, _LONGEST_COAST_S)
        # A reading that has stopped changing is either frozen or true, so the guess stays near it.
        room = _HOLD_RAD * self._scale * (unseen_s < _LONGEST_COAST_S)
        return clip(speeds * unseen_s, -room, room)
