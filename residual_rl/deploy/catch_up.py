"""Keeps a robot's lag from slowing a hand that is commanded in steps from where it is.

Such a hand covers the same distance in each of its response times, so three times the lag leaves a
third of the speed. Here the motion that the simulated hand would have made, and the real one has
not yet, is added to the target. The lag then delays the motion, as an `action_delay` does.
"""

import numpy as np

from residual_rl.core.arrays import Array, length, limit_length

# The share that is still owed a step later. Without a leak, the hand would lean on what blocks it.
_KEPT = 0.95


class CatchUp:
    """The motion that one hand still owes.

    Args:
        response: the share of the way to its target that the simulated hand covers in one step.
        most_m: the most that a target is moved.

    Attributes:
        share: how much of it is applied, from 0 to 1. The user's own base drives without it.
    """

    def __init__(self, response: float, most_m: float) -> None:
        self._response, self._most_m = response, most_m
        self.share = 1.0
        self._moved_m = self._expected_m = 0.0
        self.forget()

    def forget(self) -> None:
        """Begin an episode, with nothing owed."""
        self._due: Array | None = None
        self._last: Array | None = None

    @property
    def speed_share(self) -> float:
        """How far the hand has moved, as a share of how far the simulated one would have."""
        return self._moved_m / self._expected_m if self._expected_m else 1.0

    def __call__(self, hand: Array, target: Array) -> Array:
        """Return the target to send, from the hand's measured position and the task's target."""
        owed = np.zeros(3) if self._due is None else _KEPT * (self._due - hand)
        owed = limit_length(owed, self._most_m)
        expected = self._response * (target - hand)
        self._moved_m += 0.0 if self._last is None else float(length(hand - self._last))
        self._expected_m += float(length(expected))
        self._due, self._last = hand + owed + expected, hand
        return target + self.share * owed
