"""Fits a randomization's parameters to recorded motion, and finds how well it determines them.

The cost is the negative log-likelihood of Cauchy errors, so that a mistimed contact counts for
little. An entry counts only where the simulation predicts it better than "nothing changes" does.
Otherwise the fit would bend to hide a quirk of the simulator, such as a wobble in sliding contact.
Scattered trials and CMA-ES find the right valley, and Gauss-Newton steps its floor.

What sensor noise cannot account for is the model's own error. It may have bent the fit by as much
as it costs, so a value that costs no more than that again is not ruled out.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from residual_rl.analysis.windows import Windows
from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.task.randomization import Term

SEARCHED_WIDTH = 4.0  # times the declared range
STAGES = 4
# Distances, as log ratios or shares of the declared range, at which a worse fit is looked for.
_PROBES = (0.01, 0.025, 0.05, 0.1, 0.17, 0.3, 0.5)
_CLEARLY = 2.5  # standard errors
_UNLIKE = 2.0  # times the error of "nothing changes"
_LEAST_ERROR = 0.02  # of how much an entry moves
_SCATTERED, _POPULATION, _GENERATIONS, _ITERATIONS = 30, 10, 10, 6


@dataclass(frozen=True)
class Estimate:
    """The recordings clearly rule out values beyond `interval`. It is None if they do not."""

    value: float
    interval: tuple[float, float] | None
    at_limit: bool


class Axis:
    """A term's value as a coordinate in which 0.1 is a small change."""

    def __init__(self, term: Term, column: int) -> None:
        self.column, self.whole, self._scales = column, term.is_count, term.scales
        low, high = term.support
        self._width = 1.0 if self.whole else high - low or abs(high) or 1.0
        self.low, self.high = map(self.coordinate, term.widened(SEARCHED_WIDTH).support)
        self.declared = self.coordinate(low), self.coordinate(high)
        middle = sum(self.declared) / 2
        self.start = np.floor(middle) if self.whole else middle

    def coordinate(self, value: float) -> float:
        """Return a parameter's value as the search sees it: its logarithm, or scaled."""
        return float(np.log(value)) if self._scales else value / self._width

    def value(self, coordinate: float) -> float:
        """Return the parameter's value at a coordinate of the search."""
        return float(np.exp(coordinate) if self._scales else coordinate * self._width)


class Fit:
    """`parameters` has a value for everything, fitted or not. `entries` are those compared.

    `noise` is the standard deviation that the randomization declares for each observation entry.
    """

    def __init__(
        self, windows: Windows, parameters: Array, axes: list[Axis], entries: Array, noise: Array
    ) -> None:
        self._noise = noise
        self._windows, self._parameters, self._axes, self._entries = (
            windows,
            parameters,
            axes,
            entries,
        )
        self._misfit_at = functools.cache(self._total_misfit)
        self._errors = functools.lru_cache(48)(self._simulate)
        self._low, self._high = np.array([(axis.low, axis.high) for axis in axes]).T
        self._smooth = [index for index, axis in enumerate(axes) if not axis.whole]
        self._point = np.array([axis.start for axis in axes])
        motion = np.nan_to_num(windows.measured - windows.start)[..., entries]
        self._least = _LEAST_ERROR * motion.std(axis=(0, 1)) + 1e-4
        self._misfit_if_still = self._misfits(motion)
        self._typical_if_still = self._typical(motion)
        self._rescale()

    def parameters(self, point: Array | None = None) -> Array:
        """Return a row of all the randomized parameters at `point`, by default the fit so far."""
        values = self._parameters.copy()
        for axis, coordinate in zip(
            self._axes, self._point if point is None else point, strict=True
        ):
            values[axis.column] = axis.value(coordinate)
        return values

    def estimates(self, on_stage: Callable[[], object]) -> list[Estimate]:
        """Fit, and return an estimate for each axis. `on_stage` is called after each stage."""
        self._sweep_counts()
        on_stage()
        for _ in range(3):
            self._search()
            if not self._sweep_counts():
                break
        on_stage()
        self._descend()
        self._refuse_if_unlike()
        on_stage()
        found = [self._estimate(index) for index in range(len(self._axes))]
        on_stage()
        return found

    def _refuse_if_unlike(self) -> None:
        errors = self._errors(tuple(self._point))
        far_off = self._typical(errors) > _UNLIKE * self._typical_if_still
        if np.isinf(self._scale).all() and far_off.any():
            raise UserError(
                "no recorded entry matches the simulation, which predicts each worse than if "
                "nothing moved. Check the units and signs, as in "
                "columns='{joint_position: {unit: deg}}'"
            )

    def _simulate(self, point: tuple[float, ...]) -> Array:
        simulated = self._windows.simulated(self.parameters(np.array(point)))
        return np.nan_to_num(simulated - self._windows.measured)[..., self._entries]

    def _scaled(self, point: Array) -> Array:
        return self._errors(tuple(np.clip(point, self._low, self._high))) / self._scale

    def _typical(self, errors: Array) -> Array:
        return np.maximum(2 * np.median(np.abs(errors), axis=(0, 1)), self._least)

    def _misfits(self, errors: Array) -> Array:
        """Return each entry's cost at the scale that suits it, which compares far-apart fits."""
        scale = self._typical(errors)
        return (np.log1p(np.square(errors / scale)) + np.log(scale)).sum(axis=(0, 1))

    def _total_misfit(self, point: tuple[float, ...]) -> float:
        return np.minimum(self._misfits(self._errors(point)), self._misfit_if_still).sum()

    def _misfit(self, point: Array) -> float:
        return self._misfit_at(tuple(point))

    def _rescale(self) -> None:
        errors = self._errors(tuple(self._point))
        counts = self._misfits(errors) < self._misfit_if_still
        self._scale = np.where(counts, self._typical(errors), np.inf)

    def _costs(self, point: Array) -> Array:
        """Return one for each block."""
        each = np.log1p(np.square(self._scaled(point))).sum(axis=(0, 2))
        return np.bincount(self._windows.blocks, each)

    def _take_best(self, points: list[Array]) -> bool:
        points = [self._point, *(np.clip(point, self._low, self._high) for point in points)]
        best = int(np.argmin([self._misfit(point) for point in points]))
        self._point = points[best]
        self._rescale()
        return best > 0

    def _with(self, index: int, coordinate: float) -> Array:
        return np.where(np.arange(len(self._point)) == index, coordinate, self._point)

    def _sweep_counts(self) -> bool:
        """One kind of delay can pass for another, so each is also tried as the only one."""
        counts = [index for index, axis in enumerate(self._axes) if axis.whole]
        changed = False
        for index in counts:
            values = np.arange(self._low[index], self._high[index] + 1)
            points = [self._with(index, value) for value in values]
            others = np.isin(np.arange(len(self._point)), counts)
            others[index] = False
            changed |= self._take_best([*points, *(np.where(others, self._low, p) for p in points)])
        return changed

    def _search(self) -> None:
        from cmaes import CMA

        if not len(smooth := self._smooth):
            return
        low, width = self._low[smooth], (self._high - self._low)[smooth]
        random = np.random.default_rng(0)
        declared = np.array([self._axes[index].declared for index in smooth]).T
        for least, most in (declared, np.array([low, low + width])):
            points = np.tile(self._point, (_SCATTERED, 1))
            points[:, smooth] = random.uniform(least, most, (_SCATTERED, len(smooth)))
            self._take_best(list(points))
        size = max(len(smooth), 2)  # CMA-ES needs two dimensions
        start = np.resize(np.clip((self._point[smooth] - low) / width, 0.02, 0.98), size)
        bounds = np.tile([0.0, 1.0], (size, 1))
        optimizer = CMA(start, 0.1, bounds, seed=0, population_size=_POPULATION)
        for _ in range(_GENERATIONS + size):
            asked = np.array([optimizer.ask() for _ in range(_POPULATION)])
            points = np.tile(self._point, (_POPULATION, 1))
            points[:, smooth] = low + width * asked[:, : len(smooth)]
            optimizer.tell(list(zip(asked, map(self._misfit, points), strict=True)))
            self._take_best(list(points))

    def _linearized(self) -> tuple[Array, Array]:
        """Return the cost's curvature and slope. Wide differences see past contact's roughness."""
        errors = self._scaled(self._point).ravel()
        slopes = []
        for index in self._smooth:
            here = self._point[index]
            down, up = np.clip([here - 0.06, here + 0.06], self._low[index], self._high[index])
            lower, upper = (self._scaled(self._with(index, end)).ravel() for end in (down, up))
            # An error that jumps, as when a contact is made or missed, says nothing of a slope.
            is_even = np.abs(upper + lower - 2 * errors) <= np.abs(upper - lower) + 1e-9
            slopes.append(is_even * (upper - lower) / max(up - down, 1e-9))
        jacobian = np.array(slopes)
        weighted = jacobian / (1 + np.square(errors))
        return weighted @ jacobian.T + np.eye(len(slopes)), weighted @ errors

    def _descend(self) -> None:
        for _ in range(_ITERATIONS if len(self._smooth) else 0):
            step, before = np.zeros(len(self._point)), self._point
            step[self._smooth] = -np.linalg.solve(*self._linearized())
            self._take_best([self._point + size * step for size in (0.5, 1, 2, 4, 8)])
            if np.abs(self._point - before).max() < 0.002:
                break

    @functools.cached_property
    def _covariance(self) -> Array:
        return np.linalg.inv(self._linearized()[0])

    @functools.cached_property
    def _unexplained(self) -> float:
        """How much more the fit costs than it would if the model were right."""
        errors = self._windows.errors_if_right(self.parameters(), self._noise)
        errors = np.where(np.isnan(self._windows.measured), 0.0, errors)[..., self._entries]
        return self._costs(self._point).sum() - np.log1p(np.square(errors / self._scale)).sum()

    def _is_clearly_worse(self, point: Array) -> bool:
        rises = self._costs(point) - self._costs(self._point)
        # A rise of one unit of log-likelihood is no evidence, however steady it is.
        noise = rises.std(ddof=1) * np.sqrt(len(rises)) if len(rises) > 1 else np.inf
        return bool(rises.sum() > max(_CLEARLY * max(noise, 1.0), self._unexplained))

    def _estimate(self, index: int) -> Estimate:
        """Move one parameter away, with the others following as best makes up for it."""
        axis, here, ends = self._axes[index], self._point[index], []
        direction = np.eye(len(self._point))[index]
        if not axis.whole:
            row = self._covariance[self._smooth.index(index)]
            direction[self._smooth] = row / row[self._smooth.index(index)]
        for sign, limit in ((-1, axis.low), (1, axis.high)):
            for distance in (1, 2) if axis.whole else _PROBES:
                if sign * (here + sign * distance - limit) > 0:
                    ends.append(limit)
                    break
                if self._is_clearly_worse(self._point + sign * distance * direction):
                    ends.append(here + sign * (distance - axis.whole))
                    break
        interval = (axis.value(ends[0]), axis.value(ends[1])) if len(ends) == 2 else None
        nearest = float(np.clip(here, *axis.declared))
        if (
            interval is None
            and self._misfit(self._with(index, nearest)) < self._misfit(self._point) + _CLEARLY
        ):
            here = nearest  # nothing speaks for a value outside the declared range
        at_limit = here >= axis.high or (here <= axis.low and axis.value(here) != 0)
        return Estimate(axis.value(here), interval, bool(at_limit))


def around(term: Term, estimate: Estimate, margin: float) -> Term:
    """Return the term centred on the fit. The margin is for what the model gets wrong.

    One that is not determined keeps its range, widened to take in the best value.
    """
    value = estimate.value
    if estimate.interval is None:
        low, high = term.support
        if low <= value <= high or np.isclose(value, (low, high)).any():
            return term
        past = 0 if term.is_count else margin * abs(value)
        low, high = min(low, value - min(past, abs(value) / 2)), max(high, value + past)
    elif term.is_count:
        low, high = estimate.interval
    elif term.scales:
        ratio = max(value / estimate.interval[0], estimate.interval[1] / value, 1 + margin)
        low, high = value / ratio, value * ratio
        term = replace(term.between(low, high), distribution="log_uniform")
    else:
        reach = max(*np.abs(np.subtract(estimate.interval, value)), margin * abs(value))
        low, high = max(value - reach, 0 if term.support[0] >= 0 else -np.inf), value + reach
    if term.is_count:
        return term.between(round(low), round(high))
    return term.between(float(f"{low:.4g}"), float(f"{high:.4g}"))
