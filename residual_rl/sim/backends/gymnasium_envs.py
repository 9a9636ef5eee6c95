"""Some instances of a Gymnasium environment, each made when it is first needed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.spec import TaskSpec

# An episode's seed, and the attributes to set on the unwrapped environment.
Start: TypeAlias = tuple[int, Mapping[str, float]]


@dataclass(frozen=True)
class GymnasiumScene:
    """make: takes `render_mode`. judge: success, from a step's info, the return and termination."""

    make: Callable[..., Any]
    judge: Callable[[Mapping[str, Any], float, bool], bool]
    spec: TaskSpec
    cameras: Mapping[str, Any] = field(default_factory=lambda: {"own": None})


class Environments:
    """An instance for each row that is asked for. `options` go to the scene's `make`."""

    def __init__(self, scene: GymnasiumScene, **options: Any) -> None:
        assert scene.spec.codec is not None
        self._scene = scene
        self._codec = scene.spec.codec
        self._options = options
        self._envs: dict[int, Any] = {}
        self._returns: dict[int, float] = {}

    def env(self, row: int) -> Any:
        """Return a row's instance."""
        if row not in self._envs:
            self._envs[row] = self._scene.make(**self._options)
        return self._envs[row]

    def reset(self, rows: Sequence[int], starts: Sequence[Start]) -> Array:
        """Begin an episode in each row, and return the readings, shape (rows, entries)."""
        observations = []
        for row, (seed, attributes) in zip(rows, starts, strict=True):
            env = self.env(row)
            self._returns[row] = 0.0
            for name, value in attributes.items():
                setattr(env.unwrapped, name, value)
            observations.append(self._codec.observation_vector(env.reset(seed=seed)[0]))
        return np.array(observations)

    def step(self, rows: Sequence[int], commands: Array) -> Array:
        """Step each row by its command, and return the readings, which end in the outcome."""
        actions = zip(rows, self._codec.native_actions(commands), strict=True)
        results = [self._envs[row].step(action) for row, action in actions]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        earned = [self._returns[row] + float(one) for row, one in zip(rows, rewards, strict=True)]
        self._returns.update(zip(rows, earned, strict=True))
        success = list(map(self._scene.judge, infos, earned, terminated))
        readings = self._codec.observation_vectors(observations)
        readings[:, -4:] = np.transpose([rewards, terminated, truncated, success])
        return readings
