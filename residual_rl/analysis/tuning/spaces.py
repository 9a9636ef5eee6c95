"""The points that a search moves among, and the controllers that they stand for."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from residual_rl.core.adaptation import Adaptation
from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.errors import UserError


class SearchSpace(Protocol):
    """Points of (entries,) that stand for controllers. `limits` bounds every entry."""

    @property
    def limits(self) -> tuple[Any, Any]:
        """The least and the greatest value, as numbers or as arrays of (entries,)."""

    def point(self, adaptation: Adaptation) -> Array:
        """Return where a search from this adaptation begins."""

    def applied(self, adaptation: Adaptation, points: Array) -> Adaptation:
        """Return the adaptation with one point's numbers, or with those of (batch, entries)."""


class ParameterSpace:
    """Some of a base's parameters. An entry runs from 0 across its parameter's range.

    A range on one side of zero is spanned by ratio, since halving a gain matters alike at any size.

    Args:
        controller_spec: the base.
        units: for each parameter that is searched, the share of its range that 1 stands for.
            By default every parameter is, with its whole range.

    Attributes:
        names: the parameters, in the order of a point's entries.
    """

    def __init__(
        self, controller_spec: ControllerSpec, units: Mapping[str, float] | None = None
    ) -> None:
        tunables = controller_spec.base.tunables
        if not tunables:
            raise UserError(f"there is nothing to tune, as {controller_spec.base.why_no_tunables}")
        if units is None:
            units = dict.fromkeys(tunables, 1.0)
        self.names = list(units)
        self._controller_spec = controller_spec
        self._units = np.array(list(units.values()))
        self._given = controller_spec.original_params
        ranges = [tunables[name].range_around(float(self._given[name])) for name in units]
        self._low, self._high = np.reshape(ranges, (-1, 2)).T
        self._is_whole = np.array([tunables[name].whole for name in units], dtype=bool)
        self._by_ratio = self._low * self._high > 0
        self._start = self._warped(self._low)
        self._span = self._warped(self._high) - self._start

    @property
    def limits(self) -> tuple[float, Array]:
        """The least and the greatest value of each entry."""
        return 0.0, 1.0 / self._units

    def narrowed(self, mask: Array, widening: float) -> "ParameterSpace":
        """Return the space of some of its parameters, with steps that are this much longer."""
        units = np.minimum(widening * self._units, 1.0)
        kept = {self.names[one]: units[one] for one in np.flatnonzero(mask)}
        return ParameterSpace(self._controller_spec, kept)

    def point(self, adaptation: Adaptation) -> Array:
        """Return the (parameters,) point nearest to the adaptation's parameters."""
        span = np.where(self._span != 0, self._span, 1.0)  # a range of one value holds it fixed
        return (self._warped(self.values_in(adaptation)) - self._start) / span / self._units

    def values_in(self, adaptation: Adaptation) -> Array:
        """Return the adaptation's (parameters,) values, each brought within its range."""
        params = {**self._given, **adaptation.base_params}
        return self.allowed(np.array([params[name] for name in self.names], dtype=float))

    def values_at(self, points: Array) -> Array:
        """Return the values that (..., parameters) points stand for."""
        values = self._start + self._span * self._units * points
        signs = np.sign(self._low[self._by_ratio])
        values[..., self._by_ratio] = signs * np.exp(values[..., self._by_ratio])
        return self.allowed(values)

    def allowed(self, values: Array) -> Array:
        """Return the nearest values that are whole where they must be, and loosen no cap."""
        return np.clip(np.where(self._is_whole, np.round(values), values), self._low, self._high)

    def applied(self, adaptation: Adaptation, points: Array) -> Adaptation:
        """Return the adaptation with new parameters. A single point's get four digits."""
        values = self.values_at(points)
        if points.ndim == 1:
            values = self.allowed(rounded(values, 4))
        return self.with_values(adaptation, values)

    def with_values(self, adaptation: Adaptation, values: Array) -> Adaptation:
        """Return the adaptation with values of (parameters,), or of (batch, parameters)."""
        columns = values.T if values.ndim > 1 else values.tolist()
        searched = dict(zip(self.names, columns, strict=True))
        params = {**self._given, **adaptation.base_params, **searched}
        return dataclasses.replace(adaptation, base_params=params)

    def _warped(self, values: Array) -> Array:
        return np.log(np.abs(values), out=values.astype(float), where=self._by_ratio)


def rounded(values: Array, digits: int) -> Array:
    """Return (parameters,) values with this many significant digits."""
    return np.array([float(f"{value:.{digits}g}") for value in values])
