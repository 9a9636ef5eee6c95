"""A user's own `Robot`. It is named on the command line, and never by a bundle."""

import importlib
import re
from dataclasses import dataclass
from typing import Any

from residual_rl.config import references
from residual_rl.core.errors import UserError
from residual_rl.deploy.driver_calls import described
from residual_rl.deploy.robot import Robot


@dataclass(frozen=True)
class Settings:
    """conf/robot/custom.yaml has the meanings."""

    name: str
    driver: str | None
    options: dict[str, Any]


def custom_robot(settings: Settings) -> Robot:
    """Return the user's driver, made with its options and not yet connected."""
    match = re.fullmatch(r"(\w[\w.]*):(\w+)", settings.driver or "")
    if not match:
        raise UserError("robot=custom needs robot.driver=MODULE:CLASS, as in my_robot:MyRobot")
    own = references.own_object(match[0])  # passed from Python, or in a file of the project
    try:
        make = own or getattr(importlib.import_module(match[1]), match[2])
        robot = make(**settings.options)
    except (Exception, SystemExit) as error:
        raise UserError(
            f"cannot make {settings.driver}: {described(error)}. "
            "Check the name and robot.options; the module is looked for in this folder"
        ) from None
    if not isinstance(robot, Robot):
        raise UserError(f"{settings.driver} must be a subclass of residual_rl.Robot")
    return robot
