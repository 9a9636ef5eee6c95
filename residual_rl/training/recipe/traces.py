"""Keeps what was read, what was true and what was sent in an environment's episodes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from residual_rl.analysis.playing import Played, Player, Wave
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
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


class Tracing(Player):
    """A player that hands each finished wave of episodes to `listener`, while it has one.

    Args:
        player: plays the waves.
        experiment: what it simulates.
        main: another that counts these steps among its own.
    """

    def __init__(self, player: Player, experiment: Experiment, main: Player | None = None) -> None:
        super().__init__(player.env)
        self._player = player
        self._experiment = experiment
        self._main = main
        self.listener: Callable[[Trace], object] | None = None

    def _played(self, waves: Sequence[Wave]) -> Iterator[Played]:
        if self.listener is not None:
            waves = [replace(wave, traced=True) for wave in waves]
        for played in self._player.play(waves):
            if self.listener is not None:
                self.listener(self._trace(played))
            if self._main is not None:
                self._main.steps += int(played.lengths.sum())
            yield played

    def _trace(self, played: Played) -> Trace:
        """Return a trace of the whole batch, in which a row that was not in use has no steps."""
        unused = 0, self.count - len(played.lengths)
        series = {
            name: np.pad(steps, ((0, 0), unused, (0, 0))) for name, steps in played.series.items()
        }
        layout = self.env.parameter_layout
        delays = command_delays(self._experiment, layout, played.columns["parameters"])
        return Trace(
            series["observation"][:-1],
            series["truth"],
            series["command"],
            np.pad(played.lengths, unused),
            np.pad(delays, unused),
        )
