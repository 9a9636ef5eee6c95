"""The process behind `robot=sim`. It speaks in the task's own observations and commands.

A command starts a control step at once. If none comes in time, the last one stays in force.
"""

import base64
import contextlib
import math
import socket
import sys
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from residual_rl.config.experiment import Experiment
from residual_rl.config.project import Project
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.deploy.robots.link import Link

if TYPE_CHECKING:
    from residual_rl.sim.batch_env import BatchEnv

_PATIENCE = 1.6  # control periods


class _Episode:
    def __init__(self, env: "BatchEnv", seed: int) -> None:
        env.reset(np.ones(1, dtype=bool), np.array([seed], dtype=np.uint64))
        self._env, self._steps, self._success, self._returns = env, np.zeros(1), False, 0.0
        self._totals = {m: np.full(1, m.start) for m in env.spec.measures}
        self.command, self.due = env.spec.idle_action, math.inf

    def step(self, since: float) -> None:
        env, self.due = self._env, math.inf
        if env.running[0]:
            outcome = env.step(np.array([self.command]))
            self._steps, self._success = self._steps + 1, bool(outcome.success[0])
            self._returns += float(outcome.reward[0])
            for m, total in self._totals.items():
                self._totals[m] = m.added(total, outcome.measures[m.name], np.ones(1, dtype=bool))
        if env.running[0]:
            self.due = since + _PATIENCE * env.spec.control_period_s

    def state(self, pixels: bool) -> dict[str, Any]:
        env, totals = self._env, self._totals.items()
        figures = {m.name: m.finished(total, self._steps).item() for m, total in totals}
        return {
            "observation": env.observation[0].tolist(),
            "ended": not env.running[0],
            "outcome": {"returns": self._returns, **figures, "success": self._success},
            **({"image": base64.b64encode(env.image().tobytes()).decode()} if pixels else {}),
        }


def serve(link: Link) -> None:
    """Simulate the task that the first message describes, until the controller leaves."""
    (config,) = link.receive(60.0)
    with Project.from_message(config["project"]).active():
        _simulate(link, config)


def _simulate(link: Link, config: dict[str, Any]) -> None:
    env = Experiment.from_config(config["env"], config["randomization"]).simulate(
        1, config["engine"], 1
    )
    spec, episode = env.spec, _Episode(env, 0)
    episode.step(0.0)  # PyBullet's first step is slow
    episode = _Episode(env, 0)
    inputs, outputs = spec.observation.units, spec.action.units
    link.send(inputs=inputs, outputs=outputs, period_s=spec.control_period_s)
    while True:
        messages = link.receive(min(episode.due - time.monotonic(), 60.0))
        commanded = False
        for message in messages:
            if commanded := "command" in message:
                episode.command = message["command"]
            else:
                episode = _Episode(env, message["seed"])
                link.send(seed=message["seed"], **episode.state(config["pixels"]))
        if commanded or time.monotonic() >= episode.due:
            episode.step(
                time.monotonic() - (not commanded) * (_PATIENCE - 1) * spec.control_period_s
            )
            link.send(**episode.state(config["pixels"]))


if __name__ == "__main__":
    _link = Link(socket.socket(fileno=int(sys.argv[1])))
    with contextlib.suppress(RobotFault):  # the controller has left
        try:
            serve(_link)
        except UserError as error:
            _link.send(error=str(error))
        except ImportError as error:
            _link.send(error=f"robot=sim needs {error.name}. Run: pip install .")
