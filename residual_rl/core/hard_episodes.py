"""Chooses the episodes to learn from, and brings back those that are sometimes failed."""

import numpy as np

from residual_rl.core.arrays import Array, State

_KEPT_EVIDENCE = 0.6  # of earlier plays of an episode, as the policy has since changed
_FORGOTTEN_BELOW = 0.3  # failures, so discounted: three plays without one


class HardEpisodes:
    """Replays an episode in proportion to p * (1 - p), where p is how often it was failed.

    Once a controller fails one episode in a hundred, the other 99 say nothing about failing. This
    is the rule of Sampling for Learnability (Rutherford et al., 2024). Episodes are numbered in the
    order in which they were first drawn.

    Args:
        random: chooses the replays.
        doubt: successes credited to every episode. Where each is played once at a time, this keeps
            a first failure from marking it as hopeless.

    Attributes:
        started: how many different episodes have been drawn.
    """

    def __init__(self, random: np.random.Generator, doubt: float = 0.0) -> None:
        self._random = random
        self._doubt = doubt
        self.started = 0
        self._numbers = np.zeros(0, dtype=np.int64)
        self._failures: Array = np.zeros(0)
        self._plays: Array = np.zeros(0)

    def draw(self, count: int, share: float) -> tuple[Array, Array]:
        """Return the numbers of `count` different episodes, and which of them are new.

        On average, up to `share` of them are replays.
        """
        weights = self._weights()
        # No more than half of the known ones, or a few episodes would be all that is seen.
        most = int(np.count_nonzero(weights)) // 2
        replayed = min(int(share * count + self._random.random()), most)
        old = self._numbers[:0]
        if replayed:
            chances = weights / weights.sum()
            old = self._random.choice(self._numbers, replayed, replace=False, p=chances)
        new = self.started + np.arange(count - replayed)
        self.started += len(new)
        return np.concatenate([old, new]), np.arange(count) >= replayed

    def mixed_into(self, new: Array, share: float) -> Array:
        """Return episode numbers of any shape, with a replay in place of about `share` of them.

        Unlike `draw`, it uses nothing up, so it suits episodes that may never be played.
        """
        weights = self._weights()
        numbers = new.copy()
        if share and np.count_nonzero(weights) > 1:
            replaced = self._random.random(new.shape) < share
            chances = weights / weights.sum()
            numbers[replaced] = self._random.choice(self._numbers, replaced.sum(), p=chances)
        return numbers

    def _weights(self) -> Array:
        rate = self._failures / (self._plays + self._doubt)
        return rate * (1.0 - rate)

    def record(self, numbers: Array, failed: Array) -> None:
        """Take the outcomes of some episodes, as (episodes, plays of each) booleans."""
        fading = np.where(np.isin(self._numbers, numbers), _KEPT_EVIDENCE, 1.0)
        joined, rows = np.unique(np.concatenate([self._numbers, numbers]), return_inverse=True)
        failures = np.bincount(rows, np.r_[fading * self._failures, failed.sum(axis=1)])
        plays = np.bincount(rows, np.r_[fading * self._plays, [failed.shape[1]] * len(numbers)])
        kept = failures >= _FORGOTTEN_BELOW
        self._numbers = joined[kept]
        self._failures = failures[kept]
        self._plays = plays[kept]

    def state(self) -> State:
        """Return all that it knows, for a checkpoint."""
        return {
            "started": self.started,
            "numbers": self._numbers.copy(),
            "failures": self._failures.copy(),
            "plays": self._plays.copy(),
            "random": self._random.bit_generator.state,
        }

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        self.started = state["started"]
        self._random.bit_generator.state = state["random"]
        self._numbers, self._failures, self._plays = (
            state[name].copy() for name in ("numbers", "failures", "plays")
        )
