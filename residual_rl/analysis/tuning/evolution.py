"""A natural evolution strategy for costs that are mostly noise."""

from typing import Any

import numpy as np

from residual_rl.core.arrays import Array

# Candidates come in mirrored pairs, and this many of them play each episode.
GROUP = 4
_MEAN_RATE = 2.0
# A correlation between two entries is learned at full rate from this many candidates per entry.
_CANDIDATES_PER_ENTRY = 25
_DRIFT_Z = 2.33  # a normal variable exceeds this once in 100 times


class EvolutionStrategy:
    """Exponential NES (Glasmachers et al., 2010), with one episode for each candidate.

    CMA-ES ranks a few candidates on many episodes each. A rare failure then hardly moves a rank,
    and the search trades it for speed. This follows the gradient of the mean cost itself, and the
    candidates that share an episode are each other's baseline.

    Args:
        mean: shape (entries,), where the search begins.
        spread: the first candidates' standard deviation.
        limits: the least and greatest value of any entry, or of each.
        random: the source of all its randomness.
    """

    def __init__(
        self, mean: Array, spread: float, limits: tuple[Any, Any], random: np.random.Generator
    ) -> None:
        self._limits = limits
        self._random = random
        self._means = [np.clip(mean, *limits)]
        self._factor = spread * np.eye(len(mean))  # its square is the covariance
        self._noise = np.zeros((0, len(mean)))
        self._moves: list[Array] = []

    @property
    def best(self) -> Array:
        """The average of the latest quarter of its means, which is steadier than the last."""
        return np.mean(self._means[-max(len(self._means) // 4, 1) :], axis=0)

    def ask(self, groups: int) -> Array:
        """Return (groups * GROUP, entries) candidates. Neighbours make up a group."""
        half = self._random.standard_normal((groups * GROUP // 2, 1, len(self._factor)))
        self._noise = np.concatenate([half, -half], axis=1).reshape(groups * GROUP, -1)
        return np.clip(self._means[-1] + self._noise @ self._factor.T, *self._limits)

    def tell(self, costs: Array) -> None:
        """Take one step, given the (groups * GROUP,) costs of the last candidates."""
        noise = self._noise
        grouped = costs.reshape(-1, GROUP)
        count, size = noise.shape
        gains = (grouped.mean(axis=1, keepdims=True) - grouped).ravel()
        gains /= gains.std() + 1e-12
        # With few candidates the gradient is mostly noise, so both steps shrink.
        trust = min(1.0, count / (4 * size))
        mean = self._means[-1]
        rate = trust * _MEAN_RATE
        self._means.append(
            np.clip(mean + rate * self._factor @ (gains @ noise) / count, *self._limits)
        )
        move = np.linalg.solve(self._factor, self._means[-1] - mean)
        self._moves.append(move * np.sqrt(count) / rate)

        stretch = (noise.T * gains) @ noise / count
        coupling = min(1.0, count / (_CANDIDATES_PER_ENTRY * size))
        stretch *= trust * np.where(np.eye(size, dtype=bool), 1.0, coupling)
        values, vectors = np.linalg.eigh(stretch / 2)
        self._factor = self._factor @ (vectors * np.exp(values)) @ vectors.T

    def is_drifting(self, generations: int) -> bool:
        """Whether the mean went further in the last generations than noise would carry it.

        With no gradient, each move's entries have a variance near 1.
        The squared length of their sum is then a chi-squared variable, whose quantile is
        Wilson and Hilferty's.
        """
        moves = self._moves[-generations:]
        size = len(self._factor)
        squared = np.square(np.sum(moves, axis=0)).sum() / len(moves)
        share = 2 / (9 * size)
        return bool(squared > size * (1 - share + _DRIFT_Z * np.sqrt(share)) ** 3)
