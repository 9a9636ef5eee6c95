"""Figures that describe an episode, such as its cost or peak force, and limits on them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from residual_rl.core.arrays import Array

# Why an episode of any task can fail. A task may name causes of its own.
CAUSES = {
    "diverged": "the simulation diverged, or the controller raised an error",
    "terminated": "the task ended the episode",
    "left_goal": "it met the goal, and lost it again",
    "timeout": "it never met the goal",
}


@dataclass(frozen=True)
class Measure:
    """A figure that is the sum, the mean or the peak of one value for each step.

    name: its key in score files. sign: 1 if more is better, and -1 if less is.
    pattern: its number format. unit: follows the number.
    """

    name: str
    label: str
    sign: Literal[1, -1]
    pattern: str
    averaged: bool = False
    peak: bool = False
    unit: str = ""

    def show(self, value: float) -> str:
        """Return a value of this measure as text."""
        return f"{value:{self.pattern}} {self.unit}".rstrip()

    @property
    def start(self) -> float:
        """The running total before an episode's first step."""
        return -np.inf if self.peak else 0.0

    def added(self, total: Array, value: Array, ran: Array) -> Array:
        """Return the running totals after a step that the episodes in the mask `ran` took."""
        return np.where(ran, np.maximum(total, value) if self.peak else total + value, total)

    def finished(self, total: Array, steps: Array) -> Array:
        """Return the figure of episodes with these running totals and numbers of steps."""
        total = np.where(steps > 0, total, 0.0)
        return total / np.maximum(steps, 1) if self.averaged else total


SUCCESS = Measure("success_rate", "success", 1, ".1%")
SETTLING = Measure("settle_seconds", "time to settle", -1, ".2f", unit="s")


def share_of(cause: str) -> Measure:
    """Return the measure that is the share of episodes that fail by this cause."""
    return Measure(cause, f"share of failures by {cause.replace('_', ' ')}", -1, ".1%")


@dataclass(frozen=True)
class Limit:
    """The worst that the mean of a measure, over episodes, may be."""

    measure: Measure
    value: float

    def excess(self, mean: float) -> float:
        """Return how far a mean is on the wrong side, as a share of the limit. Within it, < 0."""
        return self.measure.sign * (self.value - mean) / self.scale

    @property
    def scale(self) -> float:
        """The size by which an excess is judged. A limit of zero has none of its own."""
        return abs(self.value) or 0.01


@dataclass(frozen=True)
class Gait:
    """Entries are observation names in which `{side}` stands for each of `sides`.

    contact: a foot's load, in body weights.
    curves: for each quantity, its entries by label. Those in radians are shown in degrees.
    """

    sides: tuple[str, str]
    contact: str
    curves: Mapping[str, Mapping[str, str]]
