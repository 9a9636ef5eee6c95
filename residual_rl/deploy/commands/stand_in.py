"""The work of `residual_rl.stand_in` and `api.stand_in`."""

import contextlib
import math
import signal
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from residual_rl.config.request import Outcome, Request
from residual_rl.config.subject import chosen_bundle
from residual_rl.core.errors import UserError
from residual_rl.core.progress import say
from residual_rl.core.settings import parse, within
from residual_rl.deploy.robots import rig_of, robot_settings
from residual_rl.deploy.robots.ros2_settings import NAMES as ROS2
from residual_rl.deploy.stand_ins.dynamixel import DynamixelServer
from residual_rl.deploy.stand_ins.faults import Faults, FaultSettings, Quirks
from residual_rl.deploy.stand_ins.feetech import FeetechServer
from residual_rl.deploy.stand_ins.plant import Plant
from residual_rl.deploy.stand_ins.ros2 import Ros2Server
from residual_rl.deploy.stand_ins.trifinger import TriFingerServer

_SERVERS: dict[str, Any] = {
    **dict.fromkeys(ROS2, Ros2Server),
    "trifinger": TriFingerServer,
    "dynamixel": DynamixelServer,
    "feetech": FeetechServer,
}
_ONLY_FOR = {
    "faults.shut_down": (*ROS2, "dynamixel", "feetech"),
    "faults.force_n": ROS2,
    **{f"quirks.{name}": ROS2 for name in ("inactive", "camera_frame", "clock_rate")},
    **{f"quirks.{name}": ROS2 for name in ("open_loop", "fingers_apart")},
    **{f"quirks.{name}": ("dynamixel",) for name in ("turns", "operating_mode")},
    **{f"quirks.{name}": ("feetech",) for name in ("servo_mode", "counts_turns")},
    "quirks.homing_offset": ("dynamixel", "feetech"),
}


@dataclass(frozen=True, kw_only=True)
class _Settings:
    bundle: str | None
    robot: dict[str, Any]
    engine: str | None
    seconds: float | None = within(0.0)
    record: str | None
    faults: FaultSettings
    quirks: Quirks


def stand_in(request: Request) -> Outcome:
    """Do what the settings of conf/stand_in.yaml ask for, and return what was done."""
    settings = parse(_Settings, request.own_settings())
    driver = robot_settings(settings.robot)
    if driver.name == "lerobot":
        raise UserError(
            "LeRobot's SO-100 and SO-101 talk to the stand-in of robot=feetech; use that"
        )
    if driver.name not in _SERVERS:
        raise UserError(
            f"robot={driver.name} needs no stand-in. These have one: {', '.join(_SERVERS)}"
        )
    if driver.name in ("dynamixel", "feetech") and settings.faults.nan:
        raise UserError("a servo's packets hold whole numbers, never a NaN; leave out faults.nan")
    for key in request.typed:
        if driver.name not in _ONLY_FOR.get(key, _SERVERS):
            raise UserError(f"{key} does not apply to robot={driver.name}; leave it out")
    bundle, experiment = chosen_bundle(request)
    engine = settings.engine or bundle.manifest.engine
    plant = Plant(experiment, rig_of(bundle.manifest), engine, settings.quirks.servo_lag_s)
    plant.block(settings.faults.block)  # to check the names now; the reset frees them again
    plant.reset(0)
    plant.tick()  # PyBullet's first step is slow
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # no other may set a handler
            before = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, before)
        server = _SERVERS[driver.name](plant, driver, settings.quirks)
        stack.callback(server.close)
        path = settings.record and Path(settings.record).expanduser()
        record = (
            stack.enter_context(path.open("x", encoding="utf-8", buffering=1)) if path else None
        )
        if plant.left_out:
            say(f"The stand-in leaves out these randomized terms: {', '.join(plant.left_out)}")
        say(f"Ready: {experiment.settings.name} on {engine}, as robot={driver.name}")
        server.run(Faults(settings.faults), settings.seconds or math.inf, record)
    return Outcome(path or None, {"engine": engine, "left_out": list(plant.left_out)})
