"""From a driver that is not yet connected to a supervised robot, and back."""

import contextlib
import inspect
from collections.abc import Callable, Iterator

from residual_rl.core.errors import RobotFault
from residual_rl.deploy.driver_calls import connect, driver_call
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.robot import Robot
from residual_rl.deploy.robots.sim import SimulatedRobot
from residual_rl.deploy.supervisor import AT_REST_S, Supervisor
from residual_rl.deploy.timing import Clock, Interrupts, SimulatedClock
from residual_rl.deploy.watchdog import Watchdog
from residual_rl.storage.bundle import Bundle
from residual_rl.task.task import Task


@contextlib.contextmanager
def supervised(
    robot: Robot, bundle: Bundle, task: Task, guards: GuardSettings, clock: Clock | None = None
) -> Iterator[Supervisor]:
    """Connect and run the pre-flight check. However the block ends, stop and disconnect."""
    clock = clock or _clock_for(robot)
    with _connected(robot, clock) as connected, Interrupts() as interrupts:
        supervisor = Supervisor(connected, bundle, task, guards, interrupts, clock)
        with supervisor.watchdog:
            supervisor.check_robot()
            try:
                yield supervisor
            except BaseException as error:
                with contextlib.suppress(RobotFault):  # the first fault is the one to report
                    supervisor.stop(error)
                raise
            supervisor.stop()


def _clock_for(robot: Robot) -> Clock:
    """A simulation that defines `advance`, or that waits for each command, is never waited for."""
    advance = getattr(robot, "advance", None)
    if advance is None or not _takes_seconds(advance):
        waits_for_us = isinstance(robot, SimulatedRobot) and not robot.real_time
        return SimulatedClock() if waits_for_us else Clock()

    def let_pass(seconds: float) -> None:
        with driver_call("advance"):
            advance(seconds)

    return SimulatedClock(let_pass)


def _takes_seconds(advance: Callable[..., object]) -> bool:
    """A hardware driver may have some other method of that name, and must still keep real time."""
    try:
        inspect.signature(advance).bind(1.0)
    except TypeError:
        return False
    return True


@contextlib.contextmanager
def _connected(robot: Robot, clock: Clock) -> Iterator[Robot]:
    def disconnect(*error: object) -> None:
        with Watchdog(AT_REST_S, clock, Interrupts()) as watchdog, driver_call("__exit__"):
            watchdog.allow("the driver's __exit__")
            robot.__exit__(*error)

    connected = connect(robot)
    try:
        yield connected
    except BaseException as error:
        with contextlib.suppress(RobotFault):
            disconnect(type(error), error, error.__traceback__)
        raise
    disconnect(None, None, None)
