"""Robust least squares on simulated motion, by SciPy's trust-region method.

Errors count as Cauchy-distributed, so that a mistimed contact, or a gripper which holds something
that the model lacks, pulls little on the fit. A weak prior holds what the motion does not show.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.optimize import least_squares

from residual_rl.analysis.identification.estimates import SEARCHED_WIDTH, TOP_SPEEDS
from residual_rl.core.arrays import Array
from residual_rl.task.randomization import Term

Values: TypeAlias = Mapping[str, float]
# Simulated less measured, for each of several sets of values: (sets, ..., entries).
Errors: TypeAlias = Callable[[Sequence[Values]], Array]

_PROBE = 0.06  # wide enough to see past the steps that friction and contact make
_PRIOR_WIDTH = 1.5
_ALIKE_STEPS = 10  # errors this near in time count as one
_INSIDE = 0.02  # how far within its limits an unknown starts
_PAYS = 0.005  # the share of the cost that a step must take off
_LEAST_SPEED_SHARE = 0.02


@dataclass(frozen=True)
class Unknown:
    """A parameter as a coordinate in which 0.1 is a small change and 1 a large one.

    size: the value of a change of 1, or None if the coordinate is the value's logarithm.
    entry: the place of the one compared entry that it changes, if it leaves the others as they are.
    """

    start: float
    low: float
    high: float
    size: float | None = None
    entry: int | None = None

    @classmethod
    def of(cls, term: Term) -> "Unknown":
        """Return a term's value, which is sought well past its declared range."""
        if term.parameter in TOP_SPEEDS:
            return cls(min(term.middle, 1.0), _LEAST_SPEED_SHARE, 1.0)
        low, high = term.support
        size = 1.0 if term.is_count else high - low or abs(high) or 1.0
        start = math.sqrt(low * high) if term.scales else term.middle
        return cls(start, *term.widened(SEARCHED_WIDTH).support, None if term.scales else size)

    def coordinate(self, value: float) -> float:
        """Return where a value lies."""
        return math.log(value) if self.size is None else value / self.size

    def value(self, coordinate: float) -> float:
        """Undo `coordinate`, within the limits."""
        value = math.exp(min(coordinate, 100.0)) if self.size is None else coordinate * self.size
        return min(max(value, self.low), self.high)

    def moved(self, value: float, change: float) -> float:
        """Return the value whose coordinate is `change` further on."""
        return self.value(self.coordinate(value) + change)


def cauchy(errors: Array) -> Array:
    """Return the negative log-likelihood of each error, in units of its scale."""
    return np.log1p(np.square(errors))


def slopes(errors: Errors, values: Values, unknowns: Mapping[str, Unknown], side: int) -> Array:
    """Return how the errors change with each unknown's coordinate, shape (unknowns, ..., entries).

    The differences are to one `side`, which is 1 or -1. Unknowns with entries of their own share a
    simulation, so an arm takes as few as one joint does.
    """
    trials: list[dict[str, float]] = []
    owned: list[set[int] | None] = []
    probes = []
    for name, unknown in unknowns.items():
        here = values[name]
        there = unknown.moved(here, side * _PROBE)
        if abs(unknown.coordinate(there) - unknown.coordinate(here)) < _PROBE / 2:
            there = unknown.moved(here, -side * _PROBE)
        free = (n for n, own in enumerate(owned) if own is not None and unknown.entry not in own)
        number = len(trials) if unknown.entry is None else next(free, len(trials))
        if number == len(trials):
            trials.append(dict(values))
            owned.append(set())
        trials[number][name] = there
        owned[number] = None if unknown.entry is None else {*(owned[number] or ()), unknown.entry}
        probes.append((number, unknown.coordinate(there) - unknown.coordinate(here) or 1.0))
    centre, *moved = errors([values, *trials])
    found = np.array([(moved[number] - centre) / distance for number, distance in probes])
    for row, unknown in zip(found, unknowns.values(), strict=True):
        if unknown.entry is not None:
            row[..., np.arange(row.shape[-1]) != unknown.entry] = 0.0
    return found


def descend(
    errors: Errors, values: Values, unknowns: Mapping[str, Unknown], steps: int
) -> dict[str, float]:
    """Return `values` with the unknowns improved, in at most `steps` steps.

    `errors` must be in units of their typical size.
    """
    unknowns = {name: one for name, one in unknowns.items() if one.low < one.high}
    if not (unknowns and steps):
        return dict(values)
    ends = [[u.coordinate(v) for v in (u.low, u.high, u.start)] for u in unknowns.values()]
    low, high, prior = np.transpose(ends)
    here = np.array([unknown.coordinate(values[name]) for name, unknown in unknowns.items()])
    # SciPy sizes its first step by the start, so the search is for a change, which starts at zero.
    room = np.minimum(_INSIDE, (high - low) / 2)
    origin = np.clip(here, low + room, high - room)
    weight = math.sqrt(_ALIKE_STEPS / 2) / _PRIOR_WIDTH
    side = 1

    def at(change: Array) -> dict[str, float]:
        moved = zip(unknowns.items(), (origin + change).tolist(), strict=True)
        return {**values, **{name: unknown.value(place) for (name, unknown), place in moved}}

    def residuals(change: Array) -> Array:
        return np.r_[weight * (origin + change - prior), errors([at(change)]).ravel()]

    def jacobian(change: Array) -> Array:
        nonlocal side
        side = -side
        each = slopes(errors, at(change), unknowns, side).reshape(len(unknowns), -1)
        return np.vstack([weight * np.eye(len(unknowns)), each.T])

    def loss(squares: Array) -> Array:
        """Cauchy's, with no curvature of its own, which would blind a step to all large errors."""
        costs = np.array([np.log1p(squares), 1 / (1 + squares), np.zeros_like(squares)])
        costs[0, : len(unknowns)] = squares[: len(unknowns)]
        costs[1, : len(unknowns)] = 1.0
        return costs

    found = least_squares(
        residuals,
        np.zeros(len(unknowns)),
        jacobian,
        bounds=(low - origin, high - origin),
        loss=loss,
        ftol=_PAYS,
        xtol=0.01,
        x_scale=1.0,
        max_nfev=steps + 1,
    )
    # The method stays strictly within the limits, so a value that presses on one is put there.
    best = origin + found.x
    best = np.where(best - low < room, low, np.where(high - best < room, high, best))
    return at(best - origin)
