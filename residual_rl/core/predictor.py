"""A learned Smith predictor: what the base's readings will truly be when its command takes effect.

A controller that acts on a late, noisy reading must be slow to stay stable. Given the prediction
in place of the reading, it can keep its gains. This file runs the network, with NumPy alone, and
`learn.predictor_fitting` trains it.
"""

from collections.abc import Mapping

import numpy as np

from residual_rl.core.arrays import Array, State, clip
from residual_rl.core.spec import TaskSpec

LAYERS = 3
INPUT_CLIP = 10.0  # standard deviations
# The slow average forgets this share each step. It sees through more noise than the history can.
_FORGETTING = 0.1
_COUNTED_PAST_HISTORY = 3


class PredictorInputs:
    """What a batch of episodes has read and sent lately, as the network's input.

    In order: the `seen` entries of the observation, the last `history` changes of the `predicted`
    entries, their slow average less their present value, the last `history` commands, and the
    step's number while the history is filling.

    Args:
        spec: the task.
        seen: indices of the observation entries that the network gets as they are.
        predicted: indices of the entries that it corrects.
        history: how many past steps it gets. This must exceed the longest delay.
        count: the batch size.
    """

    def __init__(
        self, spec: TaskSpec, seen: Array, predicted: Array, history: int, count: int
    ) -> None:
        self._idle = spec.idle_action
        self._seen = seen
        self._predicted = predicted
        self._history = history
        self._readings = np.zeros((count, history + 1, len(predicted)))
        self._commands = np.tile(self._idle, (count, history, 1))
        self._average = np.zeros((count, len(predicted)))
        self._steps = np.zeros(count)
        self.size = len(seen) + (history + 1) * len(predicted) + history * spec.action.size + 1

    def reset(self, mask: Array) -> None:
        """Start new episodes where the (batch,) mask is set."""
        self._steps[mask], self._commands[mask], self._average[mask] = 0, self._idle, 0.0

    def __call__(self, observation: Array) -> Array:
        """Advance by one (batch, entries) observation, and return (batch, size) inputs."""
        count = len(observation)
        readings = self._readings
        reading = observation[:, self._predicted]
        readings[:, 1:] = readings[:, :-1]
        readings[:, 0] = reading
        first = self._steps == 0
        if first.any():
            readings[first] = reading[first, None]
        self._steps += 1
        share = np.maximum(1.0 / self._steps, _FORGETTING)
        self._average += share[:, None] * (reading - self._average)
        parts = [
            observation[:, self._seen],
            (readings[:, :-1] - readings[:, 1:]).reshape(count, -1),
            self._average - reading,
            self._commands.reshape(count, -1),
            np.minimum(self._steps, self._history + _COUNTED_PAST_HISTORY)[:, None],
        ]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def record(self, command: Array) -> None:
        """Note the (batch, entries) command that followed the last observation."""
        self._commands[:, 1:] = self._commands[:, :-1]
        self._commands[:, 0] = command

    def amend(self, command: Array) -> None:
        """Put the command that was really sent in place of the last one recorded."""
        self._commands[:, 0] = command

    def state(self) -> State:
        """Return copies of all that it remembers."""
        return {name: values.copy() for name, values in self._arrays().items()}

    def load_state(self, state: State) -> None:
        """Go back to what `state` returned."""
        for name, values in self._arrays().items():
            values[...] = state[name]

    def _arrays(self) -> dict[str, Array]:
        return {
            "readings": self._readings,
            "commands": self._commands,
            "average": self._average,
            "steps": self._steps,
        }


class Predictor:
    """A small ReLU network from `PredictorInputs` to a correction of some observation entries.

    Args:
        spec: the task.
        weights: arrays by name. `seen`, `predicted` and `history` are those of `PredictorInputs`.
            `shift` and `gain` normalize the inputs. `weight0`, `bias0` and so on are the layers,
            with shapes (in, out) and (out,). `scale` puts the output in the observation's units.

    Raises:
        ValueError: if the arrays do not fit the task or each other.
    """

    def __init__(self, spec: TaskSpec, weights: Mapping[str, Array]) -> None:
        self._spec = spec
        self.weights = dict(weights)
        try:
            self.predicted = weights["predicted"]
            self._layers = [(weights[f"weight{n}"], weights[f"bias{n}"]) for n in range(LAYERS)]
            nothing = np.zeros((1, spec.observation.size))
            self(self.inputs(1)(nothing), nothing)
        except (KeyError, IndexError, TypeError, ValueError, MemoryError) as error:
            raise ValueError(f"the predictor does not fit this task ({error})") from None
        if not all(np.isfinite(values).all() for values in weights.values()):
            raise ValueError("the predictor has a weight that is not finite")

    @property
    def entries(self) -> list[str]:
        """The names of the observation entries that it corrects."""
        return [self._spec.observation.entries[index] for index in self.predicted]

    def inputs(self, count: int) -> PredictorInputs:
        """Return the memory that `count` episodes need."""
        history = int(self.weights["history"].item())
        return PredictorInputs(self._spec, self.weights["seen"], self.predicted, history, count)

    def __call__(self, inputs: Array, observation: Array) -> Array:
        """Return a corrected copy of a (batch, entries) observation, given its inputs."""
        weights = self.weights
        hidden = clip((inputs - weights["shift"]) * weights["gain"], -INPUT_CLIP, INPUT_CLIP)
        for weight, bias in self._layers[:-1]:
            hidden = np.maximum(hidden @ weight + bias, 0.0)
        weight, bias = self._layers[-1]
        corrected = observation.copy()
        corrected[:, self.predicted] += (hidden @ weight + bias) * weights["scale"]
        return corrected
