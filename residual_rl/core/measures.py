"""Figures that describe an episode, such as its cost or the distance covered."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Measure:
    """A figure that is the sum, or the mean, of one value for each step.

    name: its key in score files. sign: 1 if more is better, and -1 if less is.
    """

    name: str
    label: str
    sign: Literal[1, -1]
    pattern: str
    averaged: bool = False

    def show(self, value: float) -> str:
        """Return a value of this measure as text."""
        return format(value, self.pattern)


SUCCESS = Measure("success_rate", "success", 1, ".1%")


@dataclass(frozen=True)
class Gait:
    """Entries are observation names in which `{side}` stands for each of `sides`.

    contact: a foot's load, in body weights.
    curves: for each quantity, its entries by label. Those in radians are shown in degrees.
    """

    sides: tuple[str, str]
    contact: str
    curves: Mapping[str, Mapping[str, str]]
