"""The trims that a search tries, in units that move any base's action about equally."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from residual_rl.core.adaptation import Adaptation, Trim
from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.symmetry import Transform
from residual_rl.training.recipe.probing import Probe

# One unit of any entry moves the base's action by about this share of the bound.
_UNIT_EFFECT = 0.15
# But it is never more than this share of a gain, or of a reading's standard deviation.
_FIRST_UNIT = 0.1
_LARGEST_UNIT = 0.4
_CALIBRATIONS = 2


class TrimSpace:
    """A point has a gain and an offset for each of the probe's groups, then for each moved entry.

    Args:
        controller_spec: the base and its bound.
        probe: of that base.
        symmetry: transforms under which the trim is to stay the same.
    """

    limits = (-10.0, 10.0)

    def __init__(
        self, controller_spec: ControllerSpec, probe: Probe, symmetry: Sequence[Transform]
    ) -> None:
        spec = controller_spec.spec
        self._centre = probe.mean
        read = probe.groups
        moved = np.eye(spec.action.size)[controller_spec.corrected]
        gains = _calibrated(probe, read, -read * probe.mean) * read
        offsets = _calibrated(probe, 0 * read, read * probe.spread) * read * probe.spread
        step = _UNIT_EFFECT * controller_spec.scale[:, None]
        action_gains = moved * np.minimum(step / (probe.mean_action + 1e-9), _LARGEST_UNIT)
        on_readings = [one.on(spec.observation) for one in symmetry]
        on_actions = [one.on(spec.action).matrix for one in symmetry]
        self._centre = np.mean([probe.mean, *(one(probe.mean) for one in on_readings)], axis=0)
        # A row is what one unit adds to the gains or offsets of all entries.
        self._units = [
            _symmetric(gains, [one.matrix**2 for one in on_readings]),
            _symmetric(offsets, [one.matrix for one in on_readings]),
            _symmetric(action_gains, [matrix**2 for matrix in on_actions]),
            _symmetric(moved * step, on_actions),
        ]

    def point(self, adaptation: Adaptation) -> Array:
        """Return the trim that changes nothing."""
        return np.zeros(sum(map(len, self._units)))

    def applied(self, adaptation: Adaptation, points: Array) -> Adaptation:
        """Return the adaptation with the trim of one point, or those of (batch, entries)."""
        parts = np.split(points, np.cumsum([len(units) for units in self._units[:-1]]), axis=-1)
        gain, offset, action_gain, action_offset = (
            part @ units for part, units in zip(parts, self._units, strict=True)
        )
        # A gain acts about the reading's mean, so that it does not shift a position as well.
        trim = Trim(1 + gain, offset - gain * self._centre, 1 + action_gain, action_offset)
        return dataclasses.replace(adaptation, trim=trim)


def _calibrated(probe: Probe, gains: Array, offsets: Array) -> Array:
    """Return (changes, 1) multiples of (changes, entries) changes, each of about a unit effect."""
    sizes = np.full((len(gains), 1), _FIRST_UNIT)
    for _ in range(_CALIBRATIONS):
        effects = probe.effects(1 + sizes * gains, sizes * offsets)[:, None]
        sizes = np.minimum(sizes * _UNIT_EFFECT / np.maximum(effects, 1e-9), _LARGEST_UNIT)
    return sizes


def _symmetric(units: Array, matrices: Sequence[Array]) -> Array:
    """Average each row over the symmetry, and drop those that cancel, such as a sideways offset."""
    averaged = np.mean([units, *(units @ matrix.T for matrix in matrices)], axis=0)
    return averaged[np.abs(averaged).sum(axis=1) > 1e-6 * np.abs(units).sum(axis=1)]
