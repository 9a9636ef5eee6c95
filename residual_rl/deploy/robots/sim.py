"""The task's own simulation, in another process that keeps to real time."""

import base64
import math
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from residual_rl.config import project
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.core.vision import SIDE
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.deploy.robots.link import Link

_START_UP_S = 120.0


@dataclass(frozen=True)
class Settings:
    """conf/robot/sim.yaml has the meanings."""

    name: str
    engine: str | None


class SimulatedRobot(Robot):
    """`experiment` holds the `env` and `randomization` to simulate, and training's `engine`."""

    def __init__(self, settings: Settings, experiment: Mapping[str, Any]) -> None:
        self._experiment = {**experiment, "engine": settings.engine or experiment["engine"]}
        self._state: dict[str, Any] = {}
        self._received_at, self._expecting = math.inf, False

    def __enter__(self) -> Self:
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, so that Ctrl-C reaches the controller alone.
            self._process = subprocess.Popen(
                [sys.executable, "-m", "residual_rl.deploy.stand_ins.sim", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        self._link = Link(ours)
        try:
            own = project.current().to_message(self._experiment)
            self._link.send(**self._experiment, project=own)
            about = self._await("inputs")
        except BaseException:
            self.__exit__()
            raise
        self.inputs, self.outputs, self._period_s = (
            about["inputs"],
            about["outputs"],
            about["period_s"],
        )
        self.fastest_hz = 1.0 / self._period_s
        self.reset(0, {})
        return self

    def __exit__(self, *error: object) -> None:
        self._link.close()
        self._process.kill()
        self._process.wait()

    def read(self) -> Reading:
        """Return the newest observation. After a command, wait half a period for its result."""
        if states := self._link.receive(self._period_s / 2 * self._expecting):
            self._state, self._received_at, self._expecting = states[-1], time.monotonic(), False
        # Before its first command and after its last, the simulation waits.
        age_s = 0.0 if self._state["ended"] else max(time.monotonic() - self._received_at, 0.0)
        values = dict(zip(self.inputs, self._state["observation"], strict=True))
        image = None
        if "image" in self._state:
            image = np.frombuffer(base64.b64decode(self._state["image"]), np.uint8)
            image = image.reshape(SIDE, SIDE, -1)
        return Reading(values, age_s, ended=self._state["ended"], image=image)

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Start a control step with this command."""
        self._link.send(command=[command[name] for name in self.outputs])
        self._received_at, self._expecting = min(self._received_at, time.monotonic()), True
        return command

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        """Start this seed's episode, and wait until it is ready."""
        self._link.send(seed=seed)
        self._state, self._received_at, self._expecting = self._await("seed"), math.inf, False
        return True

    def outcome(self) -> Mapping[str, float]:
        """Return the episode's true success, return and measures."""
        return self._state["outcome"]

    def _await(self, key: str) -> dict[str, Any]:
        while messages := self._link.receive(_START_UP_S):
            for message in messages:
                if "error" in message:
                    raise UserError(message["error"])
                if key in message:
                    return message
        raise RobotFault("the simulated robot does not answer")
