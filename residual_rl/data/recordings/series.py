"""One entry's samples, and the times at which they can be trusted."""

from typing import NamedTuple

import numpy as np

from residual_rl.core.arrays import Array

LONGEST_GAP_STEPS = 5


class Series(NamedTuple):
    """times: in seconds, shape (samples,). values: the same shape, in the task's unit."""

    times: Array
    values: Array

    @property
    def usual_s(self) -> float:
        """The median time between two samples; infinite for a single sample."""
        return float(np.median(np.diff(self.times))) if len(self.times) > 1 else np.inf

    def select(self, kept: Array) -> "Series":
        """Return the samples at these indices, or under this mask."""
        return Series(self.times[kept], self.values[kept])

    def ordered(self) -> "Series":
        """Return the samples by time. Of several with one time, the first stays."""
        return self.select(np.unique(self.times, return_index=True)[1])

    def held_at(self, times: Array) -> Array:
        """Return the last value before each time, and NaN before the first."""
        return np.r_[np.nan, self.values][np.searchsorted(self.times, times)]

    def covers(self, times: Array, step_s: float) -> Array:
        """Return which times have samples close by, so that a value there is no invention."""
        reach_s = 1.01 * max(step_s, min(self.usual_s, LONGEST_GAP_STEPS * step_s))
        edges = np.r_[-np.inf, self.times, np.inf]
        after = np.searchsorted(edges, times)
        earlier = edges[after - 1]
        later = edges[after]
        bridged = later - earlier <= 1.01 * LONGEST_GAP_STEPS * step_s
        outside = np.isinf(earlier) | np.isinf(later)
        nearest_s = np.minimum(times - earlier, later - times)
        return bridged | (nearest_s <= np.where(outside, reach_s, step_s / 4))
