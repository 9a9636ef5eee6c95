"""Fits `core.predictor.Predictor` by regression on the simulator's true state."""

import collections
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from residual_rl.core.arrays import Array
from residual_rl.core.episode import Trace
from residual_rl.core.predictor import INPUT_CLIP, LAYERS, Predictor, PredictorInputs
from residual_rl.core.spec import TaskSpec
from residual_rl.core.symmetry import Transform
from residual_rl.learn.adam import Adam

_WIDTH = 128
_BATCH = 512
_LEARNING_RATE = 2.5e-3
_WARM_UP = 50
_CONTINUING_RATE = 5e-4
_HUBER_FROM = 0.5  # of an entry's mean error
_LEAST_SPREAD = 1e-4
_KEPT_NUMBERS = 30_000_000  # older episodes make way, which keeps the data near the present gains


class PredictorFitting:
    """Gathers episodes, and trains one network further at each call of `fit`.

    Args:
        spec: the task.
        seen, predicted, history: as for `PredictorInputs`.
        symmetry: each episode is learned under one of these transforms, or as it is.
        seed: of the first weights and of the batches.
    """

    def __init__(
        self,
        spec: TaskSpec,
        seen: Array,
        predicted: Array,
        history: int,
        symmetry: Sequence[Transform],
        seed: int,
    ) -> None:
        self._spec = spec
        self._layout = (seen, predicted, history)
        self._maps = [(one.on(spec.observation), one.on(spec.action)) for one in symmetry]
        self._rate = _LEARNING_RATE
        self._random = np.random.default_rng(seed)
        self._tables: collections.deque[tuple[Array, Array]] = collections.deque()
        self._scaling: dict[str, Array] = {}
        inputs = PredictorInputs(spec, *self._layout, 1).size
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            sizes = [inputs, *[_WIDTH] * (LAYERS - 1), len(predicted)]
            self._layers = [nn.Linear(*pair) for pair in pairwise(sizes)]

    @classmethod
    def continuing(
        cls, spec: TaskSpec, predictor: Predictor, symmetry: Sequence[Transform], seed: int
    ) -> "PredictorFitting":
        """Return a fitting that goes on from a predictor's weights, in smaller steps."""
        weights = predictor.weights
        layout = weights["seen"], weights["predicted"], int(weights["history"].item())
        fitting = cls(spec, *layout, symmetry, seed)
        fitting._scaling = {name: weights[name] for name in ("shift", "gain", "scale")}
        fitting._rate = _CONTINUING_RATE
        for number, layer in enumerate(fitting._layers):
            layer.weight.data = torch.tensor(weights[f"weight{number}"].T).contiguous()
            layer.bias.data = torch.tensor(weights[f"bias{number}"])
        return fitting

    def add(self, trace: Trace) -> None:
        """Turn a wave of episodes into rows of inputs and targets."""
        trace = self._transformed(trace)
        memory = PredictorInputs(self._spec, *self._layout, len(trace.length))
        rows = []
        errors, known = trace.errors()
        for observation, command, mask in zip(trace.observation, trace.command, known, strict=True):
            rows.append(memory(observation)[mask])
            memory.record(command)
        targets = errors[known][:, self._layout[1]].astype(np.float32)
        self._tables.append((np.concatenate(rows), targets))
        while sum(inputs.size for inputs, _ in list(self._tables)[1:]) > _KEPT_NUMBERS:
            self._tables.popleft()

    def fit(self, updates: int) -> Predictor:
        """Take this many steps of Adam on a Huber loss, and return the network as it then is."""
        inputs, targets = (np.concatenate(column) for column in zip(*self._tables, strict=True))
        scaling = self._scaling = self._scaling or {
            "shift": inputs.mean(axis=0, dtype=float).astype(np.float32),
            "gain": 1 / np.maximum(inputs.std(axis=0, dtype=float), _LEAST_SPREAD).astype("f"),
            "scale": np.maximum(np.abs(targets).mean(axis=0), 1e-9),
        }
        inputs -= scaling["shift"]
        inputs *= scaling["gain"]
        np.clip(inputs, -INPUT_CLIP, INPUT_CLIP, out=inputs)
        targets /= scaling["scale"]
        optimizer = Adam(p for layer in self._layers for p in layer.parameters())
        for update in range(updates):
            optimizer.rate = self._rate * min((update + 1) / _WARM_UP, 1 - update / updates)
            rows = self._random.integers(len(inputs), size=_BATCH)
            hidden = torch.from_numpy(inputs[rows])
            for layer in self._layers[:-1]:
                hidden = layer(hidden).relu_()
            estimate = self._layers[-1](hidden)
            target = torch.from_numpy(targets[rows])
            optimizer.descend(nn.functional.smooth_l1_loss(estimate, target, beta=_HUBER_FROM), 1.0)
        return self._predictor()

    def _predictor(self) -> Predictor:
        seen, predicted, history = self._layout
        weights = {"seen": seen, "predicted": predicted, "history": np.array([history])}
        for number, layer in enumerate(self._layers):
            weights[f"weight{number}"] = layer.weight.detach().numpy().T.copy()
            weights[f"bias{number}"] = layer.bias.detach().numpy().copy()
        return Predictor(self._spec, weights | self._scaling)

    def _transformed(self, trace: Trace) -> Trace:
        """Put an equal share of the episodes under each element of the symmetry."""
        observation, truth, command = (
            values.copy() for values in (trace.observation, trace.truth, trace.command)
        )
        elements = self._random.integers(len(self._maps) + 1, size=len(trace.length))
        for element, (on_observation, on_action) in enumerate(self._maps):
            chosen = elements == element
            observation[:, chosen] = on_observation(observation[:, chosen])
            truth[:, chosen] = on_observation(truth[:, chosen])
            command[:, chosen] = on_action(command[:, chosen])
        return Trace(observation, truth, command, trace.length, trace.delay)
