"""Finds what a base reads, and how strongly it answers, by replaying episodes with changes."""

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.episode import Trace

_EPISODES, _MOST_STEPS = 6, 300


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
    """

    def __init__(self, controller_spec: ControllerSpec, trace: Trace) -> None:
        self._controller_spec, self._trace = controller_spec, trace
        readings, self.usual = trace.observation[trace.ran], trace.extremes()
        self.mean, self.spread = readings.mean(axis=0), readings.std(axis=0)
        self.mean_action = np.abs(trace.command[trace.ran]).mean(axis=0)
        graded = np.flatnonzero((readings != np.round(readings)).any(axis=0) & (self.spread > 1e-9))
        # Each entry in turn is set to its mean, so the base meets no value that it could not.
        swapped = np.eye(len(self.mean))[graded]
        self.read = graded[self._changes(1 - swapped, swapped * self.mean).any(axis=1)]

    def late_or_wrong(self) -> Array:
        """Return the indices among `read` that delay, noise or bias make differ from the truth."""
        errors, known = self._trace.errors()
        return self.read[(np.abs(errors[known][:, self.read]) > 1e-9).any(axis=0)]

    def effects(self, gains: Array, offsets: Array) -> Array:
        """Return how far each of (changes, entries) gains and offsets moves the base's action.

        The result is (changes,): the mean over steps of the largest move, as a share of the bound.
        """
        return self._changes(gains, offsets)[:, 0]

    def _changes(self, gains: Array, offsets: Array) -> Array:
        """Return (changes, 2): the effect, and whether any action entry at all was different."""
        controller_spec, trace = self._controller_spec, self._trace
        episodes = np.flatnonzero(trace.length)[:_EPISODES]
        gains = np.vstack([np.ones_like(self.mean), gains])
        offsets = np.vstack([np.zeros_like(self.mean), offsets])
        shape = len(episodes), len(gains)
        base = controller_spec.base(
            controller_spec.spec, shape[0] * shape[1], controller_spec.base_params
        )
        total, differed, ran = np.zeros(shape[1] - 1), False, trace.ran[:_MOST_STEPS, episodes]
        for observation, running in zip(trace.observation[:, episodes], ran, strict=False):
            base.retire(np.repeat(~running, shape[1]))
            changed = np.clip(gains * observation[:, None] + offsets, *self.usual)
            actions = base(changed.reshape(base.count, -1)).reshape(*shape, -1)[running]
            moves = np.abs(controller_spec.residual_for(actions[:, :1], actions[:, 1:]))
            total += np.minimum(moves, 1.0).max(axis=2).sum(axis=0)
            differed |= (np.abs(actions[:, 1:] - actions[:, :1]) > 1e-9).any(axis=(0, 2))
        return np.column_stack([total / ran.sum(), differed])
