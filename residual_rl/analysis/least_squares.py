"""Levenberg-Marquardt on simulated joint positions, for tens of unknowns at once.

Errors count as Cauchy-distributed, so that a joint which rests on something, or a gripper which
holds something, pulls little on the fit. A weak prior holds what the motion does not show.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from residual_rl.analysis.windows import Windows
from residual_rl.core.arrays import Array

TRIED_AT_ONCE = 8
_DAMPINGS = np.geomspace(1e-3, 10.0, TRIED_AT_ONCE)
_PROBE = 0.06  # wide enough to see past the steps that friction makes
_LONGEST_STEP, _PRIOR_WIDTH = 1.0, 1.5
_ALIKE_STEPS = 10  # errors this near in time count as one
_LEAST_ERROR = 1e-4


@dataclass(frozen=True)
class Unknown:
    """A parameter as a coordinate in which 0.1 is a small change and 1 a large one.

    size: the value of a change of 1, or None if the coordinate is the value's logarithm.
    """

    start: float
    low: float
    high: float
    size: float | None = None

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


class LeastSquares:
    """`values` has a number for each term of the windows, and `entries` are those compared."""

    def __init__(self, windows: Windows, entries: Array, values: Mapping[str, float]) -> None:
        self._windows, self._entries, self.values = windows, entries, dict(values)
        self._counted = np.isfinite(windows.measured[..., entries])
        self._sign = 1.0

    def errors(self, changes: list[Mapping[str, float]]) -> Array:
        """Return (changes, counted steps of all windows, entries) for each change of `values`."""
        rows = [self._windows.row({**self.values, **change}) for change in changes]
        simulated = self._windows.simulated_each(np.array(rows))
        errors = np.nan_to_num(simulated - self._windows.measured)[..., self._entries]
        return errors[:, self._counted.any(axis=2)]

    def costs(self, changes: list[Mapping[str, float]]) -> Array:
        """Return each change's mean cost less that of `values`, shape (changes, entries)."""
        errors = self.errors([{}, *changes])
        costs = np.log1p(np.square(errors / _scale(errors[0]))).mean(axis=1)
        return costs[1:] - costs[0]

    def misfit(self) -> float:
        """Return the negative log-likelihood at `values`, which compares separate fits."""
        (errors,) = self.errors([{}])
        return float((np.log1p(np.square(errors / _scale(errors))) + np.log(_scale(errors))).mean())

    def descend(self, unknowns: Mapping[str, Unknown], iterations: int) -> None:
        """Improve the `values` of these unknowns, until that stops paying."""
        failures = 0
        for _ in range(iterations):
            errors, slopes = self._linearized(unknowns)
            scale, here = _scale(errors), self._from_start(unknowns, self.values)
            weights = np.sqrt(2 / (np.square(scale) + np.square(errors)) / _ALIKE_STEPS)
            jacobian = (slopes * weights).reshape(len(slopes), -1)
            curvature = jacobian @ jacobian.T + np.eye(len(slopes)) / _PRIOR_WIDTH**2
            slope = jacobian @ (errors * weights).ravel() + here / _PRIOR_WIDTH**2
            trials = [self._step(unknowns, curvature, slope, damping) for damping in _DAMPINGS]
            costs = [
                np.log1p(np.square(tried / scale)).sum() / _ALIKE_STEPS
                + np.square(self._from_start(unknowns, values) / _PRIOR_WIDTH).sum() / 2
                for tried, values in zip(
                    [errors, *self.errors(list(trials))], [self.values, *trials], strict=True
                )
            ]
            self.values = dict([self.values, *trials][int(np.argmin(costs))])
            failures = failures + 1 if min(costs) > 0.99 * costs[0] else 0
            if failures == 2:  # the slopes were taken from either side
                break

    def reaches(self, unknowns: Mapping[str, Unknown]) -> dict[str, tuple[float, float]]:
        """Return how far each coordinate may be off, given the error that remains.

        That error may be the model's, and could have bent the fit by as much. So a reach is the
        change that moves the joints as far as their own errors. The first is with the other
        unknowns held, and the second with them making up for it.
        """
        (errors, slopes), (_, others) = self._linearized(unknowns), self._linearized(unknowns)
        weights = 1 / np.sqrt(np.square(_scale(errors)) + np.square(errors))
        weights /= np.maximum(np.linalg.norm(errors * weights, axis=0), 1.0)
        one, other = ((side * weights).reshape(len(side), -1) for side in (slopes, others))
        # Slopes from the two sides share no roughness, which would pass for information.
        sizes, axes = np.linalg.eigh((one @ other.T + other @ one.T) / 2)
        sizes = np.maximum(sizes, 1e-6)
        alone, together = (np.square(axes) @ sizes) ** -0.5, (np.square(axes) @ (1 / sizes)) ** 0.5
        return dict(zip(unknowns, zip(alone.tolist(), together.tolist(), strict=True), strict=True))

    def _linearized(self, unknowns: Mapping[str, Unknown]) -> tuple[Array, Array]:
        """Return the errors, and their slopes by a difference to one side, which alternates."""
        self._sign, changes, distances = -self._sign, [], []
        for name, unknown in unknowns.items():
            here = self.values[name]
            there = unknown.moved(here, self._sign * _PROBE)
            if abs(unknown.coordinate(there) - unknown.coordinate(here)) < _PROBE / 2:
                there = unknown.moved(here, -self._sign * _PROBE)
            changes.append({name: there})
            distances.append(unknown.coordinate(there) - unknown.coordinate(here) or 1.0)
        errors = self.errors([{}, *changes])
        return errors[0], (errors[1:] - errors[0]) / np.array(distances)[:, None, None]

    def _step(
        self, unknowns: Mapping[str, Unknown], curvature: Array, slope: Array, damping: float
    ) -> dict[str, float]:
        """An unknown that presses against one of its limits stays there."""
        free = np.array(
            [
                self.values[name] != (one.low if push > 0 else one.high)
                for (name, one), push in zip(unknowns.items(), slope, strict=True)
            ]
        )
        damped, step = curvature + damping * np.diag(np.diag(curvature)), np.zeros(len(slope))
        step[free] = -np.linalg.solve(damped[np.ix_(free, free)], slope[free])
        step = np.clip(step, -_LONGEST_STEP, _LONGEST_STEP)
        moves = zip(unknowns.items(), step.tolist(), strict=True)
        return self.values | {name: one.moved(self.values[name], by) for (name, one), by in moves}

    @staticmethod
    def _from_start(unknowns: Mapping[str, Unknown], values: Mapping[str, float]) -> Array:
        return np.array(
            [u.coordinate(values[n]) - u.coordinate(u.start) for n, u in unknowns.items()]
        )


def _scale(errors: Array) -> Array:
    return np.maximum(2 * np.median(np.abs(errors), axis=0), _LEAST_ERROR)
