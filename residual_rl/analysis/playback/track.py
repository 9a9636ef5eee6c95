"""What one controller read and did in each step of an episode."""

from dataclasses import dataclass

import numpy as np

from residual_rl.analysis.playing import AT_BOUND
from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec

_AT_BOUND = "the correction's bound"


@dataclass(frozen=True)
class Track:
    """Readings are (steps + 1, observation entries), and commands (steps, action entries).

    Attributes:
        ending: how the episode went, in words.
        success: None if that is not known.
        readings: `read`, and any of `true`, `predicted` and `simulated`. NaN marks a gap.
        commands: `base`, then `asked` with the correction, and `sent` after the limits.
        phases, guards: for each step, the base's phase and the names of the guards that acted.
        bounds: the largest correction of each action entry, if that is known.
    """

    label: str
    ending: str
    success: bool | None
    readings: dict[str, Array]
    commands: dict[str, Array]
    phases: list[str]
    guards: list[list[str]]
    bounds: Array | None = None


def bounds_of(controller_spec: ControllerSpec) -> Array:
    """Return the largest correction of each action entry, in its own unit."""
    bounds = np.zeros(controller_spec.spec.action.size)
    bounds[controller_spec.corrected] = controller_spec.scale
    return bounds


def at_bound(correction: Array) -> list[str]:
    """Return the bound as a guard that acted, if any of one step's shares has reached it."""
    return [_AT_BOUND] if (np.abs(correction) >= AT_BOUND).any() else []


def predictions(controller_spec: ControllerSpec, read: Array, sent: Array) -> dict[str, Array]:
    """Return what a policy's predictor makes of an episode's readings, if it has one."""
    predictor = controller_spec.adaptation.predictor
    if predictor is None:
        return {}
    inputs = predictor.inputs(1)
    predicted = np.full_like(read, np.nan)
    for step, command in enumerate(sent):
        reading = read[step : step + 1]
        corrected = predictor(inputs(reading), reading)
        predicted[step, predictor.predicted] = corrected[0, predictor.predicted]
        inputs.record(command[None])
    return {"predicted": predicted}
