"""A robot behind its guards. Nothing else reads it or writes to it.

Every step is read, judged, limited and sent, in that order, and any fault ends in the one stop.
docs/safety.md has the hazards and the guard that answers each.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from residual_rl.core.arrays import Array
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.core.spec import DESIRED_GOAL
from residual_rl.deploy.driver_calls import driver_call
from residual_rl.deploy.force_guard import ForceGuard
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.hand_limiter import HandLimiter
from residual_rl.deploy.hazards import SensorFault
from residual_rl.deploy.homing import Homing
from residual_rl.deploy.motors import Motors, Record
from residual_rl.deploy.preflight import complete_rig, limits_of_run, wire
from residual_rl.deploy.reflexes import TorqueReflexes
from residual_rl.deploy.robot import Robot
from residual_rl.deploy.robots.sim import SimulatedRobot
from residual_rl.deploy.sensors import Sensors
from residual_rl.deploy.tare import Tare
from residual_rl.deploy.timing import Clock, Interrupts, Metronome
from residual_rl.deploy.tracking import HandTrackingGuard, TrackingGuard
from residual_rl.deploy.watchdog import Watchdog, attempt
from residual_rl.deploy.wiring import JointWiring, Wiring
from residual_rl.deploy.workspace import Workspace
from residual_rl.robot.limits import Limiter
from residual_rl.storage.bundle import Bundle
from residual_rl.task.task import Task

if TYPE_CHECKING:
    from residual_rl.deploy.collision.guard import CollisionGuard

# A command that never changed in simulation may still change by this share of its half range.
_SMALLEST_STEP = 0.02
_MOVED_RAD = 0.03  # while its way to the start was sought, so that the way is no longer its own
# The watchdog allows a step this much beyond the sensors' timeout, and longer while nothing moves.
_SLACK_S = 0.1
AT_REST_S = 5.0
_RESET_S = 180.0
_SECOND_TRY_S = 0.03  # for a read that has failed once already


class Supervisor:
    """A connected robot and its guards, as `residual_rl.supervise` gives it.

    An episode is `begin`, then `observe` and `act` in turn, then `stop`.

    ended: why the episode cannot go on, such as a fallen object; empty while it can.
    fired: the guards that have changed this step's command. late_s: how late this step began.
    commands: the limiter of the task's own commands. record: gets the steps of homing and stops.
    on_abandon: gets the fault, if the watchdog has to end the process.
    why_end: asked at each step; a reason ends the episode, as an operator's key does.
    on_start: gets an episode's first observation, and may raise to keep it from being driven.
    """

    def __init__(
        self,
        robot: Robot,
        bundle: Bundle,
        task: Task,
        guards: GuardSettings,
        interrupts: Interrupts,
        clock: Clock,
    ) -> None:
        experience = bundle.manifest.experience
        spec = task.spec
        self.robot = robot
        self.guards = guards
        self.interrupts = interrupts
        self.clock = clock
        self.simulated = isinstance(robot, SimulatedRobot)
        self._period_s = spec.control_period_s
        self.repeat = round(bundle.controller_spec.spec.control_period_s / self._period_s)
        step = np.maximum(experience.largest_step, _SMALLEST_STEP * spec.action_half_range)
        step *= guards.rate_share
        self.commands = Limiter(spec.action.entries, spec.action_low, spec.action_high, step)
        patience_s = max(guards.sensor_timeout_s, self._period_s) + _SLACK_S
        self.watchdog = Watchdog(AT_REST_S if self.simulated else patience_s, clock, interrupts)
        self.watchdog.last_resort = self._abandon

        rig = complete_rig(bundle.manifest, task)
        run_limits = limits_of_run(bundle.manifest, task)
        self.wiring = wiring = wire(robot, task, rig, run_limits, step, guards, self.simulated)
        # Of the task's own entries only a sensor's are forces on the robot, and not a goal's, say.
        fields = [] if self.simulated else [sensor.field for sensor in rig.sensors]
        unwatched = set(np.delete(spec.observation.entries, spec.observation.indices(fields)))
        others = {name: unit for name, unit in robot.inputs.items() if name not in unwatched}
        self.force = ForceGuard(others, rig.joints, guards)
        wiring.inputs |= self.force.inputs
        self.sensors = Sensors(robot, wiring, guards, self.watchdog, clock)
        self.sensors.tare = Tare(self.force.vectors, guards)
        self._tracking = TrackingGuard(wiring, experience, guards)
        self._motors = Motors(robot, wiring, self.sensors, self._tracking, self.watchdog, clock)
        self._reflexes = TorqueReflexes(wiring, experience, guards)
        seen = experience if rig.joints and not self.simulated else None
        self._workspace = Workspace(spec.observation, rig, seen, guards.workspace)
        self._hand = HandLimiter(wiring, self._workspace, experience)
        jointless = seen and self._workspace.hands and not wiring.joints
        self._hand_tracking = HandTrackingGuard(wiring, guards) if jointless else None
        self._collisions = None if self.simulated else _collision_guard(wiring, bundle, guards)
        self._homing = Homing(wiring, self._motors, self._tracking, clock)

        self.on_abandon: Callable[[RobotFault], None] = lambda fault: None
        self.record: Record = lambda step: None
        self.why_end: Callable[[], str] = lambda: ""
        self.on_start: Callable[[Array], None] = lambda observation: None
        self.fired: list[str] = []
        self.ended = ""
        self.late_s = 0.0
        self._steps: int | None = None  # None outside an episode
        self._planned = self._moving = self._needs_stop = False

    def check_robot(self) -> None:
        """End the pre-flight check: raise a `UserError` unless a first reading is sound."""
        try:
            self._start_where_it_is(placed=True)
        except RobotFault as fault:
            raise UserError(f"pre-flight: {fault}") from None

    def plan(self, seed: int, goal: Sequence[float] | None = None) -> str:
        """Draw an episode. Return why it cannot be played in the workspace, or nothing."""
        wiring = self.wiring
        wiring.begin(seed)
        if self._collisions:
            self._collisions.begin()
        placements = {} if self.simulated else wiring.view.placements  # a simulation draws its own
        drawn = {f"{name}_position": pose[:3] for name, pose in placements.items()}
        ours = "goal" in wiring.memory and isinstance(wiring, JointWiring)
        is_point = wiring.spec.has_goal
        if goal is None:
            if ours and is_point and wiring.memory["goal"].size == 3:
                drawn[DESIRED_GOAL] = wiring.memory["goal"][0].tolist()
            return self._workspace.plan(drawn)
        if not ours or len(goal) != 3:
            raise UserError(
                "goal=[x,y,z] needs a task with a goal, and a robot that speaks in joints"
            )
        complaint = self._workspace.plan(drawn)
        refusal = self._workspace.complaint(DESIRED_GOAL, np.array(goal, dtype=float))
        if is_point and refusal:
            raise UserError(f"{refusal}. Give a goal inside it")
        wiring.memory["goal"][...] = goal
        return complaint

    def begin(self, seed: int = 0, goal: Sequence[float] | None = None) -> bool:
        """Draw an episode from `seed`, with `goal` in place of its own. Nothing moves yet.

        Return whether the robot is a simulation that has set itself up for it.
        """
        self.stop()
        complaint = self.plan(seed, goal)
        if complaint:
            raise UserError(f"{complaint}. Try another seed, or widen the workspace")
        self.watchdog.allow("the driver's reset", _RESET_S)
        with driver_call("reset"):
            placed = self.robot.reset(seed, self.wiring.view.placements)
        self.ended = ""
        self._planned = True
        self._start_where_it_is(placed)
        return placed

    def go_to_start(self) -> None:
        """Move slowly to the task's start from where the robot is now, and wait for it.

        Raise a `UserError`, before anything moves, if every way there would hit something.
        """
        wiring = self.wiring
        motors = self._motors
        self._start_where_it_is()
        self._tracking.restart(homing=True)
        if self.simulated:  # it is there, whatever its sensors' noise says
            return wiring.limiter.start_from(wiring.start)
        corners = self._way_home()
        self._restart_beat()
        for step in self._homing.steps(corners):
            self._moving = self._needs_stop = True
            values = dict(self.sensors.reading.values)
            self.record({"stage": "homing", "sensors": values, "sent": motors.send(step)})
            self._next_reading()
        self.sensors.tare.renew(self._next_values, self._period_s)
        self._moving = False
        self.watchdog.rest()

    def observe(self) -> Array:
        """Wait for the next control step, and return its observation, or raise a `RobotFault`.

        An episode's first call takes the robot to its start.
        """
        wiring = self.wiring
        sensors = self.sensors
        encoders = self.sensors.encoders
        first = self._steps is None
        last_read_at = sensors.read_at
        if first:
            if not self._planned:
                self.begin()
            self.go_to_start()
            self._tracking.restart(homing=False)
            self._tracking.rest_at(self._motors.positions)
            self._reflexes.restart()
            self.commands.start_from(wiring.spec.idle_action)
            self._steps = 0
            self._beat = Metronome(self._period_s, self.clock)
        self._next_reading()
        self.fired = ["overrun"] if self.late_s > self._period_s / 2 else []
        if len(wiring.torque_joints) and not first:
            self._reflexes.check(encoders, sensors.measured_at)
            if self._collisions:
                self._collisions.check_torques(encoders)
        elapsed_s = self._period_s if first else max(sensors.read_at - last_read_at, 1e-6)
        observation = wiring.observe(encoders.in_task_frame(sensors.reading.values), elapsed_s)[0]
        poses_at = sensors.read_at - sensors.reading.pose_age_s
        self.ended = self._workspace.check(observation, poses_at, self._period_s)
        self.ended = self.ended or ("" if first else self.why_end())
        self._tracking.on_table = self._workspace.is_on_table(observation)
        if self._hand_tracking:
            hand = observation[wiring.spec.observation[self._workspace.hands[0]]]
            self._hand_tracking.check(hand, self.commands.last, sensors.measured_at)
        if first:
            self.on_start(observation)
        # A controller's first call may have to load things, while the robot is still at rest.
        self.watchdog.allow("the controller", AT_REST_S if first else None)
        return observation

    def act(self, command: ArrayLike) -> Array:
        """Limit one of the task's commands and send it. Return the command as it was limited."""
        wanted = np.asarray(command, dtype=float)
        size = self.wiring.spec.action.size
        if wanted.shape != (size,):
            raise UserError(f"a command must be {size} numbers, not of the shape {wanted.shape}")
        if not np.isfinite(wanted).all():
            raise RobotFault("the controller gave a command that is not finite")
        limited = self.commands(wanted, self.fired)
        sent = self.as_sent(limited, self.send(self.outputs_for(limited)))
        for _ in range(self.repeat - 1):
            self.observe()
            if not self.ended:
                self.send(self.outputs_for(limited))
        return sent

    def outputs_for(self, command: Array) -> Array:
        """Return the robot's limited outputs for a command that has passed `commands`."""
        wiring = self.wiring
        motors = self._motors
        positions = self.sensors.encoders.positions
        if self._steps is None:
            raise UserError("call observe() before each act(): a command needs a fresh reading")
        if self.ended:
            raise RobotFault(f"{self.ended}. End the episode when the supervisor's `ended` is set")
        self.watchdog.check()
        if not self._steps and self.clock.now() - self.sensors.read_at > self._period_s:
            self.sensors.update()
            self._restart_beat()
        outputs = motors.limited(wiring.translate(command), self.fired)
        if wiring.driving[wiring.position_outputs].any() and self._hand.leaves(outputs, positions):
            self.fired.append("workspace")
            outputs = motors.limited(self._hand.along_the_edge(outputs, positions), [])
            if self._hand.leaves(outputs, positions):
                return wiring.limiter.last
        return self._clear_of_solids(outputs)

    def send(self, outputs: Array) -> dict[str, float]:
        """Write what `outputs_for` gave. Return what the robot sent."""
        self._moving = self._needs_stop = True
        sent = self._motors.send(outputs, self.wiring.driving)
        joints = self.wiring.torque_joints
        if len(joints):
            self._reflexes.note(outputs, self.sensors.encoders.positions[joints], self.clock.now())
        self._steps = (self._steps or 0) + 1
        return sent

    def as_sent(self, command: Array, written: Mapping[str, float]) -> Array:
        """Return a command as every limit left it, given what `send` has just returned for it."""
        if self.simulated:  # the simulation has the joints' limits, and says what they did
            return np.array([written[name] for name in self.wiring.outputs])
        return self.wiring.as_sent(command, self.wiring.limiter.last)

    def outcome(self) -> Mapping[str, float]:
        """Return what a simulated robot knows of the episode."""
        self.watchdog.allow("the driver's outcome")
        with driver_call("outcome"):
            return self.robot.outcome()

    def stop(self, cause: BaseException | None = None) -> None:
        """Hold the robot where it is, with its grip, and call the driver's `stop`.

        `cause` is the error that ends the episode, if one does. A stopped robot is left alone.
        """
        self.watchdog.rest()
        if self._steps is not None:
            self._steps = None
            self._planned = False
        try:
            if self._moving and self.wiring.joints:
                self.sensors.try_update(_SECOND_TRY_S if isinstance(cause, SensorFault) else None)
            self._hold(cause)
        finally:
            self._stop_driver()

    def _way_home(self) -> list[Array]:
        """Return the way's corners. Finding them takes time, so the robot is then read again."""
        while True:
            positions = self.sensors.encoders.positions
            last = self.wiring.limiter.last
            leaves = functools.partial(self._hand.leaves, positions=positions, own_only=True)
            corners = self._homing.corners(self._collisions, positions, leaves)
            if self.clock.now() - self.sensors.read_at < self._period_s:
                return corners
            self._start_where_it_is()
            if np.allclose(self.wiring.limiter.last, last, atol=_MOVED_RAD):
                return corners

    def _clear_of_solids(self, outputs: Array) -> Array:
        wiring = self.wiring
        positions = self.sensors.encoders.positions
        if not self._collisions or not wiring.driving[wiring.position_outputs].any():
            return outputs

        def limited(changed: Array) -> Array:
            changed = self._motors.limited(changed, [])
            return wiring.limiter.last if self._hand.leaves(changed, positions) else changed

        return self._collisions.limit(outputs, positions, limited, self.fired)

    def _hold(self, cause: BaseException | None) -> None:
        if not self._moving:  # it is holding already, and may have been moved by hand since
            return
        self._moving = False
        holding = self._motors.holding(cause)
        beat = Metronome(self._period_s, self.clock)
        while True:
            self.watchdog.allow("the stop", self._period_s + AT_REST_S)
            beat.wait()
            step = self.wiring.limiter.next(holding, [])
            sent = self._motors.write(step)
            self.watchdog.allow("the stop", AT_REST_S)
            with contextlib.suppress(OSError):  # a full disk must not cut the stop short
                self.record({"stage": "stop", "sent": sent})
            if np.allclose(step, holding):
                return

    def _stop_driver(self) -> None:
        needed = self._needs_stop
        self._needs_stop = False
        try:
            if needed:
                self.watchdog.allow("the driver's stop", AT_REST_S)
                with driver_call("stop"):
                    self.robot.stop()
        finally:
            self.watchdog.rest()

    def _abandon(self, fault: RobotFault) -> None:
        """Stop from the watchdog's thread, with the loop still stuck, perhaps in the driver."""
        attempt(self.sensors.try_update, _SECOND_TRY_S)
        attempt(lambda: self._hold(fault), 0.5)
        attempt(self._stop_driver, 2.0)
        self.on_abandon(fault)

    def _restart_beat(self) -> None:
        self._beat = Metronome(self._period_s, self.clock)
        self._beat.wait()

    def _next_reading(self) -> None:
        watchdog = self.watchdog
        watchdog.check()
        watchdog.allow("the control loop", self._beat.remaining_s + watchdog.patience_s)
        self.late_s = self._beat.wait()
        watchdog.check()
        self.interrupts.check()
        self.sensors.update()
        self.force.check(self.sensors.reading.values)
        self._tracking.check(self._motors.positions, self.sensors.measured_at)

    def _next_values(self) -> tuple[Mapping[str, float], Array]:
        self._next_reading()
        return self.sensors.reading.values, self.sensors.encoders.positions.copy()

    def _start_where_it_is(self, placed: bool = False) -> None:
        self.interrupts.check()
        earlier = None if placed else self._motors.positions
        self.sensors.restart(AT_REST_S, placed)
        self.force.check(self.sensors.reading.values)
        self._motors.start_where_it_is(earlier)


def _collision_guard(
    wiring: Wiring, bundle: Bundle, guards: GuardSettings
) -> "CollisionGuard | None":
    """A robot on legs has no fixed scene, and one that reports no joints has no known links."""
    if wiring.rig.floating or not wiring.joints:
        return None
    from residual_rl.deploy.collision.guard import CollisionGuard  # which imports MuJoCo

    return CollisionGuard(wiring, bundle.manifest, guards)
