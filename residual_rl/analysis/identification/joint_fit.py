"""Least squares on the joints' positions alone, for tens of unknowns at once."""

from collections.abc import Mapping, Sequence

import numpy as np

from residual_rl.analysis.identification.least_squares import (
    Unknown,
    Values,
    cauchy,
    descend,
    slopes,
)
from residual_rl.analysis.identification.windows import Windows
from residual_rl.core.arrays import Array

AT_ONCE = 4  # sets of values that are simulated side by side, since long windows are few
_LEAST_ERROR = 1e-4
_STEPS_AT_A_SCALE = 3  # the errors shrink, and then their scale must follow


class JointFit:
    """`values` has a number for each term of the windows, and `entries` are those compared."""

    def __init__(self, windows: Windows, entries: Array, values: Values) -> None:
        self._windows = windows
        self._entries = entries
        self._counted = np.isfinite(windows.measured[..., entries]).any(axis=2)
        self.values = dict(values)

    def costs(self, changes: Sequence[Values]) -> Array:
        """Return each change's mean cost less that of `values`, shape (changes, entries)."""
        errors = self._errors([self.values, *({**self.values, **change} for change in changes)])
        costs = cauchy(errors / _scale(errors[0])).mean(axis=1)
        return costs[1:] - costs[0]

    def misfit(self) -> float:
        """Return the negative log-likelihood at `values`, which compares separate fits."""
        (errors,) = self._errors([self.values])
        return float((cauchy(errors / _scale(errors)) + np.log(_scale(errors))).mean())

    def descend(self, unknowns: Mapping[str, Unknown], steps: int) -> None:
        """Improve the `values` of these unknowns, until that stops paying."""
        for done in range(0, steps, _STEPS_AT_A_SCALE):
            before = self.misfit()
            self.values = self._descended(unknowns, min(steps - done, _STEPS_AT_A_SCALE))
            if self.misfit() > before - 0.02:
                break

    def reaches(self, unknowns: Mapping[str, Unknown]) -> dict[str, tuple[float, float]]:
        """Return how far each coordinate may be off, given the error that remains.

        That error may be the model's, and could have bent the fit by as much. So a reach is the
        change that moves the joints as far as their own errors. The first is with the other
        unknowns held, and the second with them making up for it.
        """
        (errors,) = self._errors([self.values])
        weights = 1 / np.sqrt(np.square(_scale(errors)) + np.square(errors))
        weights /= np.maximum(np.linalg.norm(errors * weights, axis=0), 1.0)
        sides = (slopes(self._errors, self.values, unknowns, side) for side in (1, -1))
        one, other = ((side * weights).reshape(len(side), -1) for side in sides)
        # Slopes from the two sides share no roughness, which would pass for information.
        sizes, axes = np.linalg.eigh((one @ other.T + other @ one.T) / 2)
        sizes = np.maximum(sizes, 1e-6)
        alone = (np.square(axes) @ sizes) ** -0.5
        together = (np.square(axes) @ (1 / sizes)) ** 0.5
        return dict(zip(unknowns, zip(alone.tolist(), together.tolist(), strict=True), strict=True))

    def _descended(self, unknowns: Mapping[str, Unknown], steps: int) -> dict[str, float]:
        scale = _scale(self._errors([self.values])[0])
        return descend(lambda each: self._errors(each) / scale, self.values, unknowns, steps)

    def _errors(self, each: Sequence[Values]) -> Array:
        """Return (sets of values, counted steps of all windows, entries)."""
        return self._windows.errors(each)[..., self._entries][:, self._counted]


def _scale(errors: Array) -> Array:
    return np.maximum(2 * np.median(np.abs(errors), axis=0), _LEAST_ERROR)
