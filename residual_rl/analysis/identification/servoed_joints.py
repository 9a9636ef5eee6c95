"""How far a simulation's joints stray from recorded ones, beside the rule of a fixed lag."""

from collections.abc import Sequence

import numpy as np

from residual_rl.analysis.identification.replays import Replays
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.spec import TaskSpec
from residual_rl.task.randomization import Randomization

_LONGEST_LAG_S = 0.5
_LAGS_IN_A_STEP = 4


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
        first = recording.observation[0]
        steps = np.arange(-1, len(recording.command))
        told = np.vstack([first[self.positions], recording.command[:, self.commands]])
        return np.transpose([np.interp(steps[1:] + 1 - lag, steps, column) for column in told.T])
