"""What training changes about a base before any residual: its parameters, and what it reads."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array, State, clip
from residual_rl.core.predictor import Predictor
from residual_rl.core.spec import TaskSpec


@dataclass(frozen=True)
class Trim:
    """A gain and an offset on each entry that the base reads, and on each that it commands.

    It reaches the gains that a controller does not declare: scaling the speed that a PD law reads
    changes its damping. Each array is (entries,), or (batch, entries) during a search.
    """

    reading_gain: Array
    reading_offset: Array
    action_gain: Array
    action_offset: Array

    def reading(self, observation: Array) -> Array:
        """Return the (batch, entries) observation as the base is to read it."""
        return self.reading_gain * observation + self.reading_offset

    def action(self, action: Array) -> Array:
        """Return the base's (batch, entries) action, trimmed."""
        return self.action_gain * action + self.action_offset


@dataclass(frozen=True)
class Adaptation:
    """The outcome of the stages before the residual.

    Attributes:
        base_params: the base's retuned parameters.
        predictor: corrects the base's readings for delay, noise and bias, if one was kept.
        trim: follows the predictor, if one was kept.
        usual: shape (2, entries), the least and greatest value that each entry took in simulation.
            No correction carries a reading out of that range, where a base may be undefined.
        in_step: whether a wrapped controller's twin is kept in its phase. A policy of format 2 was
            judged without that.
    """

    base_params: Mapping[str, float | Array]
    predictor: Predictor | None = None
    trim: Trim | None = None
    usual: Array | None = None
    in_step: bool = True

    @property
    def corrects(self) -> bool:
        """Whether the base is given anything other than the raw reading."""
        return self.predictor is not None or self.trim is not None

    def reading(self, observation: Array, predictor_inputs: Array | None) -> Array:
        """Return what the base reads in place of a (batch, entries) observation."""
        corrected = observation
        if self.predictor is not None and predictor_inputs is not None:
            corrected = self.predictor(predictor_inputs, corrected)
        if self.trim is not None:
            corrected = self.trim.reading(corrected)
        if self.usual is None:
            return corrected
        low, high = self.usual
        return clip(corrected, np.minimum(low, observation), np.maximum(high, observation))

    def state(self) -> State:
        """Return it as nested dictionaries of arrays, numbers and None."""
        return {
            "base_params": {name: float(value) for name, value in self.base_params.items()},
            "predictor": None if self.predictor is None else self.predictor.weights,
            "trim": None if self.trim is None else dataclasses.asdict(self.trim),
            "usual": self.usual,
            "in_step": self.in_step,
        }

    @classmethod
    def from_state(cls, spec: TaskSpec, state: State) -> "Adaptation":
        """Rebuild what `state` returned. Raises ValueError if that does not fit the task."""
        try:
            adaptation = cls(
                {name: float(value) for name, value in state["base_params"].items()},
                None if state["predictor"] is None else Predictor(spec, state["predictor"]),
                None if state["trim"] is None else Trim(**state["trim"]),
                state["usual"],
                bool(state.get("in_step", False)),
            )
            probes = [adaptation.reading(np.ones((1, spec.observation.size)), None)]
            if adaptation.trim is not None:
                probes.append(adaptation.trim.action(np.ones((1, spec.action.size))))
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"it lacks a part, or has a wrong one ({error})") from None
        if not all(np.isfinite(probe).all() for probe in probes):
            raise ValueError("it has a number that is not finite")
        return adaptation
