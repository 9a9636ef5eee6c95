"""LeRobot's robot classes that take a position for each joint, as joints in radians."""

import dataclasses
import importlib
import math
import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from residual_rl.core.errors import UserError, needed, unknown_name
from residual_rl.deploy.driver_calls import described
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.deploy.robots.servo_bus import rate_of
from residual_rl.robot.rig import Joint, Rig
from residual_rl.storage.motor_calibration import TICKS, Motor, MotorUnit, Scale

_MOTOR_UNITS: dict[str, MotorUnit] = {
    "degrees": "degrees",
    "range_m100_100": "percent",
    "range_0_100": "opening",
}
_PLAIN_UNITS = {"deg": Scale(math.pi / 180, 0.0), "rad": Scale(1.0, 0.0)}


@dataclass(frozen=True, kw_only=True)
class Settings:
    """conf/robot/lerobot.yaml has the values and meanings."""

    name: str
    type: str | None
    port: str | None
    id: str | None
    options: dict[str, Any]
    unit: Literal["deg", "rad"] | None


class LeRobotRobot(Robot):
    """The joint NAME is LeRobot's feature `NAME.pos`. Its other features are left alone."""

    def __init__(self, settings: Settings, rig: Rig) -> None:
        self._robot = robot = _made(settings)
        _refuse_unless_positions(robot, settings)
        joints = [joint for joint in rig.joints if f"{joint.name}.pos" in robot.action_features]
        missing = [joint.name for joint in rig.joints if joint not in joints]
        if missing:
            names = (name.removesuffix(".pos") for name in robot.action_features)
            raise unknown_name(f"joint of LeRobot's {settings.type}", missing[0], names)
        self._scales = {joint.name: self._scale(joint, settings) for joint in joints}
        self.inputs = self.outputs = {f"position.{joint.name}": joint.unit for joint in joints}

    def __enter__(self) -> Self:
        self._robot.connect(calibrate=False)  # its calibration would ask, and move the arm's zero
        try:
            if not self._robot.is_calibrated:
                raise UserError(
                    f"pre-flight: the motors do not match {self._robot.calibration_fpath}. "
                    "Check robot.id, or run lerobot-calibrate"
                )
            self.fastest_hz = rate_of(self.read)
        except BaseException:
            self._robot.disconnect()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._robot.disconnect()

    def read(self) -> Reading:
        """LeRobot asks the robot and waits for it, so the values are new."""
        return Reading(self._angles(self._robot.get_observation()))

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Send the targets, and return them as LeRobot's own limits left them."""
        action = {f"{n}.pos": s.value(command[f"position.{n}"]) for n, s in self._scales.items()}
        return self._angles(self._robot.send_action(action))

    def _angles(self, values: Mapping[str, Any]) -> dict[str, float]:
        return {
            f"position.{n}": s.angle(float(values[f"{n}.pos"])) for n, s in self._scales.items()
        }

    def _scale(self, joint: Joint, settings: Settings) -> Scale:
        # A robot of two arms has one of LeRobot's robots for each, and its side before each name.
        side, _, rest = joint.name.partition("_")
        arm = getattr(self._robot, f"{side}_arm", None)
        arm, name = (self._robot, joint.name) if arm is None else (arm, rest)
        bus: Any = getattr(arm, "bus", None)
        if not hasattr(bus, "apply_drive_mode"):  # only Feetech's and Dynamixel's buses have it
            if settings.unit is None:
                raise UserError(
                    f"LeRobot's {settings.type} does not say its units; give robot.unit=deg or rad"
                )
            return _PLAIN_UNITS[settings.unit]
        unit = _MOTOR_UNITS[bus.motors[name].norm_mode.value]
        if settings.unit is not None:
            if (settings.unit, unit) == ("deg", "degrees"):
                return _PLAIN_UNITS["deg"]
            raise UserError(
                f"LeRobot gives {joint.name} in {bus.motors[name].norm_mode.value}, and not in "
                f"{settings.unit}. Leave out robot.unit"
            )
        model = bus.motors[name].model
        if bus.model_resolution_table[model] != TICKS:
            raise UserError(
                f"{joint.name} is a {model}, whose positions are not {TICKS} to a turn, so its "
                "angle is unknown. Write a driver of your own, with robot=custom"
            )
        if name not in arm.calibration:
            raise UserError(
                f"{arm.calibration_fpath} has no calibration of {name}. Give the robot.id that you "
                "gave lerobot-calibrate"
            )
        motor = Motor(**dataclasses.asdict(arm.calibration[name]))
        if not bus.apply_drive_mode:  # then the servo applies it itself
            motor = dataclasses.replace(motor, drive_mode=0)
        self.limits = {**self.limits, f"position.{joint.name}": motor.limits(joint)}
        return motor.scale(unit, joint)


def _refuse_unless_positions(robot: Any, settings: Settings) -> None:
    """A robot such as LeKiwi needs its wheels' speeds in every action."""
    features = robot.action_features
    others = [name for name in features if f"{name.rpartition('.')[0]}.pos" not in features]
    if others:
        raise UserError(
            f"LeRobot's {settings.type} takes {', '.join(others):.200}, and robot=lerobot sends "
            "joint positions alone. Write a driver of your own, with robot=custom"
        )


def _made(settings: Settings) -> Any:
    """Return LeRobot's robot, not yet connected."""
    if settings.type is None:
        raise UserError("robot=lerobot needs robot.type, as in robot.type=so101_follower")
    fix = "Install this package beside LeRobot, as docs/so101.md says"
    robots = needed("lerobot.robots", "robot=lerobot", fix)
    # A class is known by name once its module has been imported.
    for module in pkgutil.iter_modules(robots.__path__, "lerobot.robots."):
        if module.ispkg and settings.type not in robots.RobotConfig.get_known_choices():
            try:
                importlib.import_module(module.name)
            except ImportError:
                continue  # another robot's own dependency is missing
    importlib.import_module("lerobot.utils.import_utils").register_third_party_plugins()
    if settings.type not in (known := robots.RobotConfig.get_known_choices()):
        raise unknown_name("robot.type", settings.type, known)
    given = {"port": settings.port, "id": settings.id}
    options = {name: value for name, value in given.items() if value} | settings.options
    try:
        config = importlib.import_module("draccus").decode(known[settings.type], options)
        _keep_torque(config)
        return robots.make_robot_from_config(config)
    except Exception as error:
        raise UserError(
            f"LeRobot cannot make a {settings.type}: {described(error)}. "
            "Check robot.port and robot.options"
        ) from None


def _keep_torque(config: Any) -> None:
    """By default LeRobot lets go on leaving, and a raised arm falls."""
    for field in dataclasses.fields(config):
        if field.name == "disable_torque_on_disconnect":
            config.disable_torque_on_disconnect = False
        elif dataclasses.is_dataclass(part := getattr(config, field.name)):
            _keep_torque(part)
