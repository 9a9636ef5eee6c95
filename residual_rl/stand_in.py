"""Play the robot: simulate a bundle's task in real time behind a driver's protocol, to rehearse.

Examples:
  python -m residual_rl.stand_in bundle=bundles/push robot=ros2 engine=bullet
  python -m residual_rl.stand_in bundle=bundles/trifinger robot=trifinger faults.drop=0.5
"""

import contextlib
import math
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from residual_rl.cli.launch import launch
from residual_rl.cli.subject import chosen_bundle, without_experiment
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse, within
from residual_rl.deploy.robots import rig_of, robot_settings
from residual_rl.deploy.stand_ins.dynamixel import DynamixelServer
from residual_rl.deploy.stand_ins.faults import Faults, FaultSettings
from residual_rl.deploy.stand_ins.plant import Plant
from residual_rl.deploy.stand_ins.ros2 import Ros2Server
from residual_rl.deploy.stand_ins.trifinger import TriFingerServer

_SERVERS: dict[str, Any] = {
    "ros2": Ros2Server,
    "trifinger": TriFingerServer,
    "dynamixel": DynamixelServer,
}


@dataclass(frozen=True, kw_only=True)
class _Settings:
    bundle: str | None
    robot: dict[str, Any]
    engine: str | None
    seconds: float | None = within(0.0)
    record: str | None
    faults: FaultSettings


def _stand_in(config: dict[str, Any]) -> None:
    settings = parse(_Settings, without_experiment(config))
    driver = robot_settings(settings.robot)
    if driver.name not in _SERVERS:
        raise UserError(
            f"robot={driver.name} needs no stand-in. These have one: {', '.join(_SERVERS)}"
        )
    if driver.name == "dynamixel" and settings.faults.nan:
        raise UserError("a servo's packets hold whole numbers, never a NaN; leave out faults.nan")
    bundle, experiment = chosen_bundle(config)
    engine = settings.engine or bundle.manifest.engine
    plant = Plant(experiment, rig_of(bundle.manifest), engine)
    plant.tick()  # PyBullet's first step is slow
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(_SERVERS[driver.name](plant, driver)))
        path = settings.record and Path(settings.record).expanduser()
        record = (
            stack.enter_context(path.open("x", encoding="utf-8", buffering=1)) if path else None
        )
        if plant.left_out:
            print(f"The stand-in leaves out these randomized terms: {', '.join(plant.left_out)}")
        print(f"Ready: {experiment.settings.name} on {engine}, as robot={driver.name}", flush=True)
        server.run(Faults(settings.faults), settings.seconds or math.inf, record)


if __name__ == "__main__":
    launch("stand_in", _stand_in, __doc__)
