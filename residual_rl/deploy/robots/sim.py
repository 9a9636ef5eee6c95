"""The task's own simulation: in another process that keeps to real time, or in step with us."""

import base64
import math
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
from residual_rl.deploy.robots.link import PipeLink
from residual_rl.deploy.simulation import Simulation

_START_UP_S = 120.0


@dataclass(frozen=True)
class Settings:
    """conf/robot/sim.yaml has the meanings."""

    name: str
    engine: str | None
    real_time: bool | None = None


class SimulatedRobot(Robot):
    """A simulation that waits for each command, and so runs as fast as it can.

    `experiment` holds the `env` and `randomization` to simulate, and training's `engine`.
    """

    real_time = False

    def __init__(self, settings: Settings, experiment: Mapping[str, Any]) -> None:
        self._experiment = {**experiment, "engine": settings.engine or experiment["engine"]}
        self._state: dict[str, Any] = {}

    def __enter__(self) -> Self:
        about = self._connect()
        self.inputs = about["inputs"]
        self.outputs = about["outputs"]
        self.fastest_hz = 1.0 / about["period_s"]
        self.reset(0, {})
        return self

    def read(self) -> Reading:
        """Return the newest observation."""
        return self._reading(age_s=0.0)

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Take a control step with this command. Return it as the joints' limits left it."""
        self._simulation.command = [command[name] for name in self.outputs]
        self._simulation.step()
        self._state = self._simulation.state()
        return dict(zip(self.outputs, self._state["sent"], strict=True))

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        """Start this seed's episode."""
        self._simulation.reset(seed)
        self._state = self._simulation.state()
        return True

    def outcome(self) -> Mapping[str, float]:
        """Return the episode's true success, return and measures."""
        return self._state["outcome"]

    def _connect(self) -> dict[str, Any]:
        self._simulation = Simulation(self._experiment)
        return self._simulation.about()

    def _reading(self, age_s: float) -> Reading:
        values = dict(zip(self.inputs, self._state["observation"], strict=True))
        image = None
        if "image" in self._state:
            image = np.frombuffer(base64.b64decode(self._state["image"]), np.uint8)
            image = image.reshape(SIDE, SIDE, -1)
        return Reading(values, age_s, ended=self._state["ended"], image=image)


class RealTimeSimulatedRobot(SimulatedRobot):
    """The same in another process, which goes on whether or not a command comes in time."""

    real_time = True
    _received_at = math.inf

    def __exit__(self, *error: object) -> None:
        self._process.kill()
        self._process.wait()
        self._link.close()

    def read(self) -> Reading:
        """Return the newest observation."""
        self._receive(0.0)
        # Before its first command and after its last, the simulation waits.
        age_s = 0.0 if self._state["ended"] else max(time.monotonic() - self._received_at, 0.0)
        return self._reading(age_s)

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Start a control step, and wait up to half a period to hear what its limits did."""
        self._link.send(command=[command[name] for name in self.outputs])
        self._received_at = min(self._received_at, time.monotonic())
        if not self._receive(0.5 / self.fastest_hz):
            return command
        return dict(zip(self.outputs, self._state["sent"], strict=True))

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        """Start this seed's episode, and wait until it is ready."""
        self._link.send(seed=seed)
        self._state = self._await("seed")
        self._received_at = math.inf
        return True

    def _connect(self) -> dict[str, Any]:
        # In a session of its own, so that Ctrl-C reaches the controller alone.
        self._process = subprocess.Popen(
            [sys.executable, "-m", "residual_rl.deploy.stand_ins.sim"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdout is not None and self._process.stdin is not None
        self._link = PipeLink(self._process.stdout, self._process.stdin)
        try:
            own = project.current().to_message(self._experiment)
            self._link.send(**self._experiment, project=own)
            return self._await("inputs")
        except BaseException:
            self.__exit__()
            raise

    def _receive(self, patience_s: float) -> bool:
        states = self._link.receive(patience_s)
        if states:
            self._state = states[-1]
            self._received_at = time.monotonic()
        return bool(states)

    def _await(self, key: str) -> dict[str, Any]:
        while messages := self._link.receive(_START_UP_S):
            for message in messages:
                if "error" in message:
                    raise UserError(message["error"])
                if key in message:
                    return message
        raise RobotFault("the simulated robot does not answer")
