"""Fits a randomization's parameters to recorded motion, and finds how well it determines them.

An entry counts only where the simulation predicts it better than "nothing changes" does. Otherwise
the fit would bend to hide a quirk of the simulator, such as a wobble in sliding contact. Trials of
one parameter at a time find the right valley, and least squares its floor.

What sensor noise cannot account for is the model's own error. It may have bent the fit by as much
as it costs, so a value that costs no more than that again is not ruled out.
"""

import bisect
import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from residual_rl.analysis.identification.estimates import CLEARLY, TOP_SPEEDS, Estimate, is_clear
from residual_rl.analysis.identification.least_squares import (
    Unknown,
    Values,
    cauchy,
    descend,
    slopes,
)
from residual_rl.analysis.identification.windows import Windows, least_errors, typical
from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.task.randomization import Randomization

# Distances, as log ratios or shares of the declared range, at which a worse fit is looked for.
_PROBES = (0.025, 0.05, 0.1, 0.17, 0.3, 0.5)
_CUT_BACK_TO = (0.7, 0.45, 0.25)  # shares of the way to a declared end
_UNLIKE = 2.0  # times the error of "nothing changes"
_STEPS = 6  # of the first descent
_SPEED_SHARES = (0.1, 0.2, 0.35, 0.5, 0.7, 1.0)
# The simulator can play a fraction of these, so a descent may trade them against the servos' lag.
_DIVISIBLE = ("target_delay", "target_ramp")
_BETWEEN_STEPS = 0.25  # a delay this far from a whole number of steps needs both neighbours


class Fit:
    """Args:
    windows: what is simulated and compared.
    values: one for each of the windows' terms, fitted or not.
    terms: those to fit, as they were declared.
    entries: the observation entries that are compared.
    noise: the standard deviation of each observation entry's sensor noise.

    Attributes:
        values: the best so far.
    """

    def __init__(
        self, windows: Windows, values: Values, terms: Randomization, entries: Array, noise: Array
    ) -> None:
        self._terms = terms
        self._entries = entries
        self._noise = noise
        self._unknowns = {name: Unknown.of(term) for name, term in terms.items()}
        self._counts = [name for name, term in terms.items() if term.is_count]
        self._speeds = [name for name, term in terms.items() if term.parameter in TOP_SPEEDS]
        self._fractions: dict[str, float] = {}
        self.values = {**values, **{name: one.start for name, one in self._unknowns.items()}}
        self.use(windows)

    def use(self, windows: Windows) -> None:
        """Go on with other windows of the same terms."""
        self._windows = windows
        motion = np.nan_to_num(windows.measured - windows.start)[..., self._entries]
        self._least = least_errors(motion)
        self._misfit_if_still = self._misfits(motion)
        self._typical_if_still = typical(motion, self._least)
        self._rescale()

    def roughly(self) -> None:
        """Try each count at each of its values, and each other parameter at its declared ends."""
        for name in self._counts:
            unknown = self._unknowns[name]
            self._try_count(name, np.arange(unknown.low, unknown.high + 1).tolist())
        for name, term in self._terms.items():
            if name not in (*self._counts, *self._speeds):
                self._take_best([{name: end} for end in term.support])

    def closely(self) -> None:
        """Descend with fractions of the counts, and then again with whole ones."""
        divisible = [name for name in self._counts if self._terms[name].parameter in _DIVISIBLE]
        self._descend([*self._smooth, *divisible], _STEPS)
        self._fractions = {name: self.values[name] for name in divisible}
        self.values |= {name: float(round(value)) for name, value in self._fractions.items()}
        for name in self._counts:
            self._try_count(
                name, [self._unknowns[name].moved(self.values[name], d) for d in (-1, 1)]
            )
        for name in self._speeds:  # a top speed has no slope until the motion reaches it
            self._take_best([{name: share} for share in _SPEED_SHARES])
        self._descend(self._smooth, _STEPS - 2)
        self._refuse_if_unlike()

    def estimates(self) -> dict[str, Estimate]:
        """Return an estimate for each fitted term."""
        return {name: self._estimate(name) for name in self._terms}

    def is_ruled_out(self, change: Values) -> bool:
        """Return whether the recordings clearly speak against this change of `values`."""
        both = cauchy(self._scaled([self.values, {**self.values, **change}])).sum(axis=(1, 3))
        rises = np.bincount(self._windows.blocks, both[1] - both[0])
        return is_clear(rises) and rises.sum() > self._unexplained

    @property
    def _smooth(self) -> list[str]:
        unreached = [name for name in self._speeds if self.values[name] >= 1]
        return [name for name in self._terms if name not in (*self._counts, *unreached)]

    def _errors(self, each: Sequence[Values]) -> Array:
        return self._windows.errors(each)[..., self._entries]

    def _scaled(self, each: Sequence[Values]) -> Array:
        return self._errors(each) / self._scale

    def _misfits(self, errors: Array) -> Array:
        """Return each entry's cost at the scale that suits it, which compares far-apart fits."""
        scale = typical(errors, self._least)
        return (cauchy(errors / scale) + np.log(scale)).sum(axis=(0, 1))

    def _total_misfits(self, changes: Sequence[Values]) -> list[float]:
        errors = self._errors([{**self.values, **change} for change in changes])
        return [np.minimum(self._misfits(one), self._misfit_if_still).sum() for one in errors]

    def _rescale(self) -> None:
        (errors,) = self._errors([self.values])
        counts = self._misfits(errors) < self._misfit_if_still
        self._scale = np.where(counts, typical(errors, self._least), np.inf)

    def _take_best(self, changes: Sequence[Values]) -> None:
        changes = [{}, *changes]
        self.values |= changes[int(np.argmin(self._total_misfits(changes)))]
        self._rescale()

    def _try_count(self, name: str, values: Sequence[float]) -> None:
        """One kind of delay can pass for another, so each is also tried as the only one."""
        delays = [n for n in self._counts if self._terms[n].parameter.endswith("_delay")]
        alone = {n: self._unknowns[n].low for n in delays} if name in delays else {}
        self._take_best([{**others, name: value} for others in ({}, alone) for value in values])

    def _descend(self, names: Sequence[str], steps: int) -> None:
        unknowns = {name: self._unknowns[name] for name in names}
        self._take_best([descend(self._scaled, self.values, unknowns, steps)])

    def _refuse_if_unlike(self) -> None:
        (errors,) = self._errors([self.values])
        far_off = typical(errors, self._least) > _UNLIKE * self._typical_if_still
        if np.isinf(self._scale).all() and far_off.any():
            raise UserError(
                "no recorded entry matches the simulation, which predicts each worse than if "
                "nothing moved. Check the units and signs, as in "
                "columns='{joint_position: {unit: deg}}'"
            )

    @functools.cached_property
    def _directions(self) -> Mapping[str, Mapping[str, float]]:
        """For each smooth parameter, how the others best make up for a change of 1 in it."""
        unknowns = {name: self._unknowns[name] for name in self._smooth}
        if not unknowns:
            return {}
        one, other = (slopes(self._scaled, self.values, unknowns, side) for side in (1, -1))
        # An error that jumps, as when a contact is made or missed, says nothing of a slope.
        even = np.where(one * other > 0, (one + other) / 2, 0.0).reshape(len(unknowns), -1)
        weights = 1 / (1 + np.square(self._scaled([self.values]).ravel()))
        covariance = np.linalg.inv((even * weights) @ even.T + np.eye(len(unknowns)))
        rows = (covariance / np.diag(covariance)[:, None]).tolist()
        return {n: dict(zip(unknowns, r, strict=True)) for n, r in zip(unknowns, rows, strict=True)}

    @functools.cached_property
    def _unexplained(self) -> float:
        """How much more the fit costs than it would if the model were right."""
        errors = self._windows.errors_if_right(self.values, self._noise)[..., self._entries]
        return cauchy(self._scaled([self.values])).sum() - cauchy(errors / self._scale).sum()

    def _followed(self, name: str, change: float) -> Values:
        """Return a change of one parameter's coordinate, with the others making up for it."""
        shares = self._directions.get(name, {name: 1.0}).items()
        return {n: self._unknowns[n].moved(self.values[n], change * share) for n, share in shares}

    def _cut_back(self, name: str, end: float) -> float | None:
        """Return a value short of a far end of the declared range that is ruled out, if any is."""
        unknown = self._unknowns[name]
        here = self.values[name]
        way = unknown.coordinate(end) - unknown.coordinate(here)
        found = None
        for share in _CUT_BACK_TO:
            if name in self._counts or abs(share * way) < _PROBES[-1]:
                break
            # So far away the others may overshoot, which would rule out a value that could serve.
            value = unknown.moved(here, share * way)
            if not all(map(self.is_ruled_out, ({name: value}, self._followed(name, share * way)))):
                break
            found = value
        low, high = self._terms[name].support
        return found if found is not None and low < found < high else None

    def _end(self, name: str, sign: int) -> float | None:
        """Move one parameter away, with the others following, and return where it is ruled out."""
        unknown = self._unknowns[name]
        here = self.values[name]
        is_count = name in self._counts
        limit = unknown.low if sign < 0 else unknown.high
        room = abs(unknown.coordinate(limit) - unknown.coordinate(here))
        probes = (1, 2) if is_count else _PROBES
        within = [distance for distance in probes if distance <= room]

        def is_ruled_out(distance: float) -> bool:
            return self.is_ruled_out(self._followed(name, sign * distance))

        if not (within and is_ruled_out(within[-1])):
            return limit if len(within) < len(probes) else None
        nearest = within[bisect.bisect_left(within[:-1], True, key=is_ruled_out)]
        return unknown.moved(here, sign * (nearest - is_count))

    def _estimate(self, name: str) -> Estimate:
        unknown = self._unknowns[name]
        value = self.values[name]
        low = self._end(name, -1)
        high = None if low is None else self._end(name, 1)
        interval = least = most = None
        if low is not None and high is not None:
            interval = low, high
            fraction = self._fractions.get(name, value)
            if _BETWEEN_STEPS < abs(fraction - value) < 1:
                interval = min(low, math.floor(fraction)), max(high, math.ceil(fraction))
        else:
            first, last = self._terms[name].support
            least = self._cut_back(name, first) if first < value else None
            most = self._cut_back(name, last) if last > value else None
            nearest = float(np.clip(value, first, last))
            here, there = self._total_misfits([{}, {name: nearest}])
            if there < here + CLEARLY:
                value = nearest  # nothing speaks for a value outside the declared range
        is_bounded = name in self._speeds or self._terms[name].parameter == "target_ramp"
        at_limit = (value >= unknown.high and not is_bounded) or 0 != value <= unknown.low
        return Estimate(value, interval, bool(at_limit), least, most)
