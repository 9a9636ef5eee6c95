"""The simulation behind `robot=sim`. It speaks in the task's own observations and commands."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from residual_rl.config.experiment import Experiment


class Simulation:
    """One episode at a time. `config` has `env`, `randomization`, `engine` and `pixels`.

    Attributes:
        command: the one that the next step applies.
        sent: the last one, as the limits on the joints left it.
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        experiment = Experiment.from_config(config["env"], config["randomization"])
        self._env = experiment.simulate(1, config["engine"], 1)
        self._pixels = config["pixels"]
        self.period_s = self._env.spec.control_period_s
        self.reset(0)
        self.step()  # PyBullet's first step is slow
        self.reset(0)

    @property
    def running(self) -> bool:
        """Whether the episode goes on."""
        return bool(self._env.running[0])

    def about(self) -> dict[str, Any]:
        """Return the names and units of its `inputs` and `outputs`, and its `period_s`."""
        observation = self._env.spec.observation
        action = self._env.spec.action
        return {"inputs": observation.units, "outputs": action.units, "period_s": self.period_s}

    def reset(self, seed: int) -> None:
        """Start this seed's episode."""
        env = self._env
        env.reset(np.ones(1, dtype=bool), np.array([seed], dtype=np.uint64))
        self._steps = np.zeros(1)
        self._success = False
        self._returns = 0.0
        self._totals = {m: np.full(1, m.start) for m in env.spec.measures}
        self.command: Sequence[float] = env.spec.idle_action.tolist()
        self.sent = self.command

    def step(self) -> None:
        """Advance by one control step, unless the episode is over."""
        if not self.running:
            return
        outcome = self._env.step(np.array([self.command]))
        self._steps = self._steps + 1
        self._success = bool(outcome.success[0])
        self.sent = self.command if outcome.sent is None else outcome.sent[0].tolist()
        self._returns += float(outcome.reward[0])
        for m, total in self._totals.items():
            self._totals[m] = m.added(total, outcome.measures[m.name], np.ones(1, dtype=bool))

    def state(self) -> dict[str, Any]:
        """Return `observation`, `sent`, `ended`, `outcome` and any `image`, as plain data."""
        env = self._env
        totals = self._totals.items()
        figures = {m.name: m.finished(total, self._steps).item() for m, total in totals}
        image = {"image": base64.b64encode(env.image().tobytes()).decode()} if self._pixels else {}
        return {
            "observation": env.observation[0].tolist(),
            "sent": list(self.sent),
            "ended": not self.running,
            "outcome": {"returns": self._returns, **figures, "success": self._success},
            **image,
        }
