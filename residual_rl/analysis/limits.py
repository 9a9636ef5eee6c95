"""Holds searches and choices to a task's limits."""

import numpy as np

from residual_rl.analysis.scoring import Scores
from residual_rl.analysis.statistics import is_clearly_positive
from residual_rl.core.arrays import Array
from residual_rl.core.measures import Limit

_MARGIN = 0.1  # a search aims this share inside a limit, so that new episodes keep to it too
# The price's integral and proportional gains. With the first alone, a search swings about a limit.
_RATE = 0.5
_GAIN = 3.0
# Candidates fail more often than the controller in their middle, so a rare cause's price would rise
# without end, until a search saw nothing else. This is in failures of any other kind.
_DEAREST_CAUSE = 3.0
_DEAREST_WHEN_INSISTING = 9.0


def wins_within_limits(scores: Scores, held: Scores, wins: bool) -> bool:
    """Return whether a challenger wins on shared episodes, given whether its objective does.

    Limits come before any objective. But two like policies seldom break one by just as much, so
    breaking it less is a win only if that is no chance.
    """
    if scores.limit_excess >= held.limit_excess:
        return wins and scores.limit_excess == held.limit_excess
    relief = np.zeros(len(held.success))
    for limit in held.limits:
        before = held.of(limit.measure).astype(float)
        if limit.excess(float(before.mean())) > 0:
            relief += limit.measure.sign * (scores.of(limit.measure) - before) / limit.scale
    return wins or is_clearly_positive(relief)


class LimitPrices:
    """The Lagrange multipliers of a constrained search, under PI control (Stooke et al., 2020)."""

    def __init__(self) -> None:
        self._prices: dict[Limit, float] = {}
        self._recent: dict[Limit, Array] = {}
        self._dearest = _DEAREST_CAUSE

    def insist(self) -> None:
        """Let a cause's price rise further, since the usual one left the search past its limit."""
        self._dearest = _DEAREST_WHEN_INSISTING

    def costs(self, scores: Scores, is_new: Array) -> Array:
        """Update the prices, and return what each episode's figures add to its cost.

        Args:
            scores: one generation's episodes.
            is_new: a mask of those that were not replayed for being hard, and so are typical.
        """
        costs = np.zeros(len(is_new))
        for limit in scores.limits:
            values = scores.of(limit.measure)
            is_cause = limit.measure.name in scores.causes
            typical = self._with_recent(limit, values[is_new]) if is_cause else values[is_new]
            excess = np.clip(limit.excess(float(typical.mean())) + _MARGIN, -1.0, 1.0)
            held = self._prices.get(limit, 0.0)  # a high price moves by ratio, to find any scale
            self._prices[limit] = max(held + _RATE * excess * (1.0 + 2.0 * held), 0.0)
            price = max(self._prices[limit] + _GAIN * excess, 0.0)
            if is_cause:
                self._prices[limit] = min(self._prices[limit], self._dearest)
                costs += min(price, self._dearest) * values
            else:
                costs -= price * limit.measure.sign * values / limit.scale
        return costs

    def _with_recent(self, limit: Limit, failed: Array) -> Array:
        """Add earlier episodes, until the limit allows one failure among them.

        A smaller sample mostly has none even well above the limit, and the price would then fall.
        """
        enough = max(round(1.0 / limit.scale), len(failed))
        self._recent[limit] = np.append(self._recent.get(limit, ()), failed)[-enough:]
        return self._recent[limit]
