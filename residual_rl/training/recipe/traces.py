"""Keeps what was read, what was true and what was sent in an environment's episodes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.environment import Environment, Outcome
from residual_rl.core.episode import Trace
from residual_rl.core.layout import Layout

_COMMAND_DELAYS = ("action_delay", "target_delay")
_RAMP_DELAY = 0.5  # steps, for a servo with no lag of its own


def command_delays(experiment: Experiment, layout: Layout, parameters: Array) -> Array:
    """Return each episode's control steps from a command to its effect, given its parameters."""
    task = experiment.task

    def drawn(*kinds: str) -> Array:
        names = [name for name, term in experiment.randomization.items() if term.parameter in kinds]
        return parameters[:, layout.indices(names)]

    lag = task.servo_lag_s / task.spec.control_period_s
    lag *= drawn("servo_lag").prod(axis=1) / np.sqrt(drawn("servo_stiffness").prod(axis=1))
    # A ramp from the measured angle gives a servo half of its lead, and so twice the lag.
    ramped = task.has_servos * drawn("target_ramp").max(axis=1, initial=0.0)
    steps = drawn(*_COMMAND_DELAYS).sum(axis=1) + lag + ramped * np.maximum(lag, _RAMP_DELAY)
    return np.floor(steps / experiment.settings.action_repeat + 0.5).astype(np.intp)


class Tracing:
    """An environment that counts its steps, and hands each finished wave of episodes to `listener`.

    Args:
        env: the simulations, whose episodes all begin together.
        delays: gives each episode's command delay from its (batch, entries) parameters.

    Attributes:
        steps: control steps taken, over all simulations.
    """

    def __init__(self, env: Environment, delays: Callable[[Array], Array]) -> None:
        self._env, self._delays, self.steps = env, delays, 0
        self.listener: Callable[[Trace], object] | None = None
        self._running = np.zeros(env.count, dtype=bool)
        self._rows: list[tuple[Array, Array, Array, Array]] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def reset(self, mask: Array, seeds: Array, parameters: Array | None = None) -> None:
        """Begin a wave."""
        self._env.reset(mask, seeds, parameters)
        self._running, self._rows = mask.copy(), []

    def step(self, command: Array) -> Outcome:
        """Advance the wave by one (batch, entries) command."""
        env = self._env
        self.steps += int(self._running.sum())
        before = env.observation, env.truth
        outcome = env.step(command)
        if self.listener is not None:
            sent = command if outcome.sent is None else outcome.sent
            self._rows.append((*before, sent, self._running))
        self._running = self._running & ~outcome.ended
        if self.listener is not None and not self._running.any():
            observation, truth, commands, ran = map(np.array, zip(*self._rows, strict=True))
            truth = np.concatenate([truth, env.truth[None]])
            delays = self._delays(env.parameters)
            self.listener(Trace(observation, truth, commands, ran.sum(axis=0), delays))
        return outcome
