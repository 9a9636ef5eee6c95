"""The drivers, one in each file."""

from collections.abc import Mapping
from typing import Any

from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.settings import parse
from residual_rl.deploy.robot import Robot
from residual_rl.deploy.robots import (
    custom,
    dynamixel,
    feetech,
    lerobot,
    ros2,
    ros2_settings,
    sim,
    trifinger,
)
from residual_rl.robot.rig import Rig
from residual_rl.storage.manifest import Manifest

_SETTINGS = {
    "sim": sim.Settings,
    **dict.fromkeys(ros2_settings.NAMES, ros2_settings.Settings),
    "trifinger": trifinger.Settings,
    "dynamixel": dynamixel.Settings,
    "feetech": feetech.Settings,
    "lerobot": lerobot.Settings,
    "custom": custom.Settings,
}


def robot_settings(config: Mapping[str, Any]) -> Any:
    """Return the checked settings of the driver that `config["name"]` names."""
    if config.get("name") not in _SETTINGS:
        raise unknown_name("robot", config.get("name"), _SETTINGS)
    return parse(_SETTINGS[config["name"]], config, "robot")


def rig_of(manifest: Manifest) -> Rig:
    """Return a bundle's rig, or raise a `UserError` if its task has none."""
    if manifest.rig is None:
        raise UserError(f"{manifest.env['name']} has no robot with joints; use robot=sim")
    return manifest.rig


def make_robot(settings: Any, manifest: Manifest, experiment: Mapping[str, Any]) -> Robot:
    """Return the driver, not yet connected. `experiment` is what a simulated robot simulates."""
    period_s = manifest.interface["control_period_s"]
    commands = manifest.interface["command"]
    period_s /= manifest.env.get("action_repeat", 1)
    match settings.name:
        case "sim":
            kind = sim.SimulatedRobot if settings.real_time is False else sim.RealTimeSimulatedRobot
            return kind(
                settings, {**experiment, "engine": manifest.engine, "pixels": manifest.pixels}
            )
        case name if name in ros2_settings.NAMES:
            return ros2.Ros2Robot(
                settings, rig_of(manifest).for_drivers(), period_s, list(commands)
            )
        case "trifinger":
            return trifinger.TriFingerRobot(settings, rig_of(manifest), period_s, list(commands))
        case "dynamixel":
            return dynamixel.DynamixelRobot(settings, period_s)
        case "feetech":
            return feetech.FeetechRobot(settings, rig_of(manifest).for_drivers())
        case "lerobot":
            return lerobot.LeRobotRobot(settings, rig_of(manifest).for_drivers())
    return custom.custom_robot(settings)
