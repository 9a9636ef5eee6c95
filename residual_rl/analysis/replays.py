"""Recordings played through the simulator under a given randomization, and how far it strays."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from residual_rl.analysis.windows import Windows
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.layout import Layout
from residual_rl.core.spec import TaskSpec
from residual_rl.task.randomization import DELAYS_IN_STEPS, SENSOR_PARAMETERS, Randomization

_LONGEST_LAG_S, _LAGS_IN_A_STEP = 0.5, 4
_ANY_LEAD_RAD = 10.0
_ANY_SPEED_SHARE = 1000.0


def steady(terms: Randomization) -> Randomization:
    """Return the terms that hold through an episode, and change how the robot moves."""
    return {n: t for n, t in terms.items() if t.parameter not in (*SENSOR_PARAMETERS, "push")}


def declared_noise(terms: Randomization, observation: Layout) -> Array:
    """Return the standard deviation of each entry's sensor noise, shape (entries,)."""
    variance = np.zeros(observation.size)
    for term in terms.values():
        if term.parameter == "sensor_noise":
            names = observation.names if "all" in term.target else term.target
            variance[observation.indices(names)] += term.middle**2
    return np.sqrt(variance)


def longest_delay(terms: Randomization) -> int:
    """Return how many earlier commands may still be on their way."""
    delays = (t.support[1] for t in steady(terms).values() if t.parameter in DELAYS_IN_STEPS)
    return math.ceil(sum(delays))


@dataclasses.dataclass(frozen=True)
class Replays:
    """Cuts recordings of an experiment's task into `Windows`."""

    experiment: Experiment
    engine: str = "mujoco"
    threads: int = 0

    def simulate(self, terms: Randomization, count: int) -> Any:
        """Return a batch of the robot alone, under these terms."""
        plant = dataclasses.replace(self.experiment.plant(), randomization=terms)
        # A recording's commands have met their own limits, which need not be this run's.
        # Only those that have yet to become joint targets need the joints' speed limits.
        rig = plant.task.rig() if plant.task.has_servos else None
        share = 1.0 if rig is not None and rig.converts else _ANY_SPEED_SHARE
        plant = plant.with_guards(speed_share=share, tracking_rad=_ANY_LEAD_RAD)
        return plant.simulate(count, self.engine, self.threads)

    def windows(
        self,
        terms: Randomization,
        recordings: Sequence[Recording],
        starts: Sequence[tuple[int, int]],
        steps: int,
        copies: int = 1,
    ) -> Windows:
        """Return the windows of `steps` steps that begin at these (recording, step) pairs."""
        lead = longest_delay(terms) if self.experiment.task.can_place else None
        simulate = functools.partial(self.simulate, steady(terms))
        return Windows(simulate, recordings, starts, steps, lead, copies)

    def whole(
        self, terms: Randomization, recordings: Sequence[Recording], longest: float = math.inf
    ) -> Windows:
        """Return a window for each recording, from its first state to its end or to `longest`."""
        task = self.experiment.task
        longest = longest if task.can_place else min(longest, task.spec.episode_steps)
        steps = int(min(max(len(one.command) for one in recordings), longest))
        return self.windows(terms, recordings, [(n, 0) for n in range(len(recordings))], steps)


class ServoedJoints:
    """The joints that a task commands by position, and whose positions were recorded.

    Attributes:
        names: the joints'.
        positions, commands: their places among the observation's and the action's entries.
    """

    def __init__(self, spec: TaskSpec, recorded: Array) -> None:
        seen = {spec.observation.entries[index] for index in recorded}
        wanted = [e.removeprefix("position.") for e in spec.action.entries if f"joint_{e}" in seen]
        self.names = [name for name in wanted if f"position.{name}" in spec.action.entries]
        self.positions = spec.observation.indices(f"joint_position.{name}" for name in self.names)
        self.commands = spec.action.indices(f"position.{name}" for name in self.names)
        self._period_s = spec.control_period_s

    def open_loop_errors(
        self, replays: Replays, terms: Randomization, recordings: Sequence[Recording]
    ) -> Array:
        """Return each joint's mean absolute error over whole recordings, at the terms' middles."""
        windows = replays.whole(terms, recordings)
        errors = np.abs(windows.at_middle(terms) - windows.measured)[..., self.positions]
        return np.nanmean(errors, axis=(0, 1))

    def best_lag(self, recordings: Sequence[Recording]) -> float:
        """Return the steps after which the joints best follow their commands."""
        lags = np.arange(0.0, _LONGEST_LAG_S / self._period_s + 1, 1 / _LAGS_IN_A_STEP)
        return float(min(lags, key=lambda lag: self.lag_errors(recordings, lag).mean()))

    def lag_errors(self, recordings: Sequence[Recording], lag: float) -> Array:
        """Return each joint's mean absolute error by the rule of `lagging`."""
        errors = [self.lagging(r, lag) - r.observation[1:, self.positions] for r in recordings]
        return np.nanmean(np.abs(np.concatenate(errors)), axis=0)

    def lagging(self, recording: Recording, lag: float) -> Array:
        """Return (steps, joints) positions, if each is where it was told to be `lag` steps before.

        Until the first command has had that long, it is where it began.
        """
        first, steps = recording.observation[0], np.arange(-1, len(recording.command))
        told = np.vstack([first[self.positions], recording.command[:, self.commands]])
        return np.transpose([np.interp(steps[1:] + 1 - lag, steps, column) for column in told.T])
