"""Keep your scripted controller, and learn a small, bounded correction on top of it.

Importing this package registers its Gymnasium ids. It imports neither torch nor a simulator.
"""

import importlib.util
import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from residual_rl.core.errors import RobotFault, UserError
from residual_rl.core.policy import Policy
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.storage.log import read_log

if TYPE_CHECKING:
    from residual_rl.deploy.supervisor import Supervisor

__all__ = ["Policy", "Reading", "Robot", "RobotFault", "UserError", "load", "read_log", "supervise"]

if all(map(importlib.util.find_spec, ("gymnasium", "yaml"))):  # a robot's computer needs neither
    from residual_rl.config.registration import register_environments

    register_environments()


def load(path: str | Path, checkpoint: str | int = "best") -> Policy:
    """Return a trained policy: the base with its residual, within the task's limits.

    Args:
        path: the folder of a bundle, which needs NumPy and onnxruntime, or of a run, which needs
            torch.
        checkpoint: for a run, "best", "latest" or a step.
    """
    from residual_rl.config.experiment import open_bundle
    from residual_rl.storage.bundle import is_bundle

    if is_bundle(path):
        if checkpoint != "best":
            raise UserError(f"{path} is a bundle, which holds one checkpoint; leave out checkpoint")
        bundle, _ = open_bundle(path)
        return Policy(bundle.controller_spec, bundle.actor)
    if not importlib.util.find_spec("torch"):
        raise UserError(f"{path} is not a bundle, and a run needs torch; export the run first")
    from residual_rl.config.run import Run

    run = Run.open(path)
    run.require_unedited()
    controller_spec, actor, _ = run.policy(checkpoint)
    return Policy(controller_spec, actor)


def supervise(
    bundle: str | Path, robot: Robot, **guards: Any
) -> "AbstractContextManager[Supervisor]":
    """Put a robot behind the guards of `rollout`, for a control loop of your own.

    Args:
        bundle: the folder that gives the task, the limits and what simulation saw.
        robot: a driver that is not yet connected.
        guards: the settings under `guards`, such as `speed_share=0.5`.

    Returns:
        A context manager. It connects, runs the pre-flight check and gives a supervisor, whose
        `observe()` returns an observation and `act(command)` sends a command. Both raise
        `RobotFault`. However the block ends, the robot is stopped and disconnected.
    """
    from residual_rl.config.experiment import open_bundle
    from residual_rl.core.settings import parse
    from residual_rl.deploy.guard_settings import GuardSettings
    from residual_rl.deploy.session import supervised

    opened, experiment = open_bundle(bundle)
    plain = json.loads(json.dumps(guards, default=lambda value: np.asarray(value, float).tolist()))
    return supervised(robot, opened, experiment.task, parse(GuardSettings, plain, "guards"))


def __getattr__(name: str) -> Any:
    """Import `residual_rl.api` on first use, since a bundle alone needs none of its libraries."""
    if name != "api":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.api")
