"""Finds what a base reads, and how strongly it answers, by replaying episodes with changes."""

from collections.abc import Sequence

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.episode import Trace
from residual_rl.core.forgiving import forgiving_call

_EPISODES = 6
_MOST_STEPS = 300
# A wide observation is probed in groups of entries, on fewer steps, and a few changes at a time.
_MOST_GROUPS = 256
_NUMBERS_PER_CHANGE = 1_000_000
_NUMBERS_AT_ONCE = 8_000_000
_FEWEST_EPISODES = 2


class Probe:
    """A base, and some of its episodes. Nothing here knows the task or looks inside the base.

    Args:
        controller_spec: the base and its bound.
        trace: episodes that the base drove.

    Attributes:
        mean, spread: each observation entry's mean and standard deviation, with shape (entries,).
        usual: (2, entries), the least and greatest value that was read or true.
        read: indices of the entries that can be corrected: the base's action depends on them, and
            they are no flags or counts, which a base may compare with an exact value.
        groups: (groups, entries) ones and zeros, which divide `read` among at most 256 rows.
            Each entry has a row of its own, unless the base reads too many for that.
    """

    def __init__(self, controller_spec: ControllerSpec, trace: Trace) -> None:
        self._controller_spec = controller_spec
        self._trace = trace
        readings = trace.observation[trace.ran]
        self.usual = trace.extremes()
        self.mean = readings.mean(axis=0)
        self.spread = readings.std(axis=0)
        self.mean_action = np.abs(trace.command[trace.ran]).mean(axis=0)

        rows = _NUMBERS_PER_CHANGE // len(self.mean)
        self._steps = min(len(trace.command), _MOST_STEPS, rows // _FEWEST_EPISODES)
        self._episodes = np.flatnonzero(trace.length)[: min(_EPISODES, rows // self._steps)]
        graded = np.flatnonzero((readings != np.round(readings)).any(axis=0) & (self.spread > 1e-9))
        self.groups = self._as_rows(self._groups_read(graded))
        self.read = np.flatnonzero(self.groups.any(axis=0))

    def late_or_wrong(self) -> Array:
        """Return the indices among `read` that delay, noise or bias make differ from the truth."""
        errors, known = self._trace.errors()
        return self.read[(np.abs(errors[known][:, self.read]) > 1e-9).any(axis=0)]

    def effects(self, gains: Array, offsets: Array) -> Array:
        """Return how far each of (changes, entries) gains and offsets moves the base's action.

        The result is (changes,): the mean over steps of the largest move, as a share of the bound.
        """
        return self._changes(gains, offsets)[:, 0]

    def _groups_read(self, entries: Array) -> list[Array]:
        """Drop the groups that make no difference and split the others, while there is room."""
        groups = [entries] if len(entries) else []
        while 0 < len(groups) <= _MOST_GROUPS // 2:
            parts = _MOST_GROUPS // len(groups)
            groups = [part for one in groups for part in np.array_split(one, min(parts, len(one)))]
            # A group is set to its mean, so the base meets no value that it could not.
            swapped = self._as_rows(groups)
            matters = self._changes(1 - swapped, swapped * self.mean).max(axis=1) > 0
            groups = [group for group, is_read in zip(groups, matters, strict=True) if is_read]
            if all(len(group) == 1 for group in groups):
                break
        return groups

    def _as_rows(self, groups: Sequence[Array]) -> Array:
        rows = np.zeros((len(groups), len(self.mean)))
        for row, group in zip(rows, groups, strict=True):
            row[group] = 1.0
        return rows

    def _changes(self, gains: Array, offsets: Array) -> Array:
        """Return (changes, 2): the effect, and whether any action entry at all was different."""
        per_change = len(self._episodes) * self._controller_spec.spec.episode_steps * len(self.mean)
        at_once = max(_NUMBERS_AT_ONCE // per_change, 1)
        results = [np.zeros((0, 2))]
        for first in range(0, len(gains), at_once):
            part = slice(first, first + at_once)
            results.append(self._replayed(gains[part], offsets[part]))
        return np.concatenate(results)

    def _replayed(self, gains: Array, offsets: Array) -> Array:
        controller_spec = self._controller_spec
        observations = self._trace.observation[: self._steps, self._episodes]
        ran = self._trace.ran[: self._steps, self._episodes]
        gains = np.vstack([np.ones_like(self.mean), gains])
        offsets = np.vstack([np.zeros_like(self.mean), offsets])
        shape = len(self._episodes), len(gains)
        base = controller_spec.base(
            controller_spec.spec, shape[0] * shape[1], controller_spec.base_params
        )
        total = np.zeros(shape[1] - 1)
        differed = np.zeros(shape[1] - 1, dtype=bool)
        for observation, running in zip(observations, ran, strict=True):
            base.retire(np.repeat(~running, shape[1]))
            changed = np.clip(gains * observation[:, None] + offsets, *self.usual)
            actions, _ = forgiving_call(base, changed.reshape(base.count, -1))
            actions = actions.reshape(*shape, -1)[running]
            moves = np.abs(controller_spec.residual_for(actions[:, :1], actions[:, 1:]))
            total += np.minimum(moves, 1.0).max(axis=2).sum(axis=0)
            differed |= (np.abs(actions[:, 1:] - actions[:, :1]) > 1e-9).any(axis=(0, 2))
        return np.column_stack([total / ran.sum(), differed])
