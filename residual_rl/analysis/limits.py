"""Holds a search to a task's limits, by a price on each that rises while it is broken."""

import numpy as np

from residual_rl.analysis.scoring import Scores
from residual_rl.core.arrays import Array
from residual_rl.core.measures import Limit

_MARGIN = 0.05  # a search aims this share inside a limit, so that new episodes keep to it too
_RATE = 0.5


class LimitPrices:
    """The Lagrange multipliers of a constrained search, moved by dual ascent."""

    def __init__(self) -> None:
        self._prices: dict[Limit, float] = {}

    def costs(self, scores: Scores, is_new: Array) -> Array:
        """Update the prices, and return what each episode's figures add to its cost.

        Args:
            scores: one generation's episodes.
            is_new: a mask of those that were not replayed for being hard, and so are typical.
        """
        costs = np.zeros(len(is_new))
        for limit in scores.limits:
            values = scores.of(limit.measure)
            excess = np.clip(limit.excess(float(values[is_new].mean())) + _MARGIN, -1.0, 1.0)
            price = self._prices[limit] = max(self._prices.get(limit, 0.0) + _RATE * excess, 0.0)
            is_cause = limit.measure.name in scores.causes
            costs -= price * limit.measure.sign * values / (1.0 if is_cause else limit.scale)
        return costs
