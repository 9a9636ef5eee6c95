"""Calls into a driver, so that whatever goes wrong in it becomes one message."""

import contextlib
from collections.abc import Iterator

from residual_rl.core.errors import RobotFault, UserError
from residual_rl.deploy.robot import Robot


@contextlib.contextmanager
def driver_call(call: str) -> Iterator[None]:
    """Turn an exception or a `sys.exit` in the driver's method `call` into a `RobotFault`."""
    try:
        yield
    except RobotFault:
        raise
    except (Exception, SystemExit) as error:
        raise RobotFault(f"the driver's {call} failed: {described(error)}") from error


def described(error: BaseException) -> str:
    """Return an exception as one line."""
    if isinstance(error, SystemExit):
        return f"it called sys.exit({error.code!r})"
    return " ".join(f"{type(error).__name__}: {error}".split())


def connect(robot: Robot) -> Robot:
    """Enter a driver. Nothing has moved yet, so its failure is a `UserError`."""
    try:
        entered = robot.__enter__()
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        raise UserError(
            f"pre-flight: the driver could not connect: {described(error)}. "
            "Check the robot and the driver's settings"
        ) from error
    return entered or robot
