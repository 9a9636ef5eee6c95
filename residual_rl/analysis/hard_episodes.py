"""Chooses a search's episodes, and brings back those on which its candidates differed."""

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.seeds import Purpose, episode_seeds

_REPLAYED_SHARE = 0.5
_KEPT_EVIDENCE = 0.5  # of earlier plays of an episode, as the candidates have since changed


class HardEpisodes:
    """Replays an episode in proportion to p * (1 - p), where p is how often it was failed.

    Once a controller fails one episode in a hundred, the other 99 say nothing about failing. This
    is the rule of Sampling for Learnability (Rutherford et al., 2024).

    Args:
        purpose, seed: name the sequence of episodes.
        random: chooses the replays.
    """

    def __init__(self, purpose: Purpose, seed: int, random: np.random.Generator) -> None:
        self._purpose, self._seed, self._random = purpose, seed, random
        self._failures, self._plays = np.zeros((2, 0))
        self._drawn = np.zeros(0, dtype=np.intp)
        self.replayed = 0

    def draw(self, count: int) -> Array:
        """Return `count` different episode seeds. The first `replayed` are not new."""
        rate = self._failures / self._plays
        weights = rate * (1.0 - rate)
        old = np.flatnonzero(weights)
        # No more than half of them, or a few episodes would be all that the search sees.
        self.replayed = min(int(_REPLAYED_SHARE * count), len(old) // 2)
        chances = weights[old] / weights.sum() if len(old) else None
        old = self._random.choice(old, self.replayed, replace=False, p=chances)
        self._drawn = np.r_[old, len(rate) + np.arange(count - self.replayed)]
        new = (0, count - self.replayed)
        self._failures, self._plays = np.pad(self._failures, new), np.pad(self._plays, new)
        return episode_seeds(self._purpose, self._seed, self._drawn)

    def record(self, failed: Array) -> None:
        """Take the outcomes of the last draw, as (episodes, plays of each) booleans."""
        drawn = self._drawn
        self._failures[drawn] = _KEPT_EVIDENCE * self._failures[drawn] + failed.sum(axis=1)
        self._plays[drawn] = _KEPT_EVIDENCE * self._plays[drawn] + failed.shape[1]
