"""Another library's Gymnasium environments, stepped one after another as a batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.errors import unknown_name
from residual_rl.core.spec import TaskSpec
from residual_rl.sim.backends.mujoco_parameters import SETTERS, Setter
from residual_rl.tasks.randomization import SERVO_PARAMETERS


@dataclass(frozen=True)
class GymnasiumScene:
    """make: takes `render_mode`. judge: success, from a step's info, the return and termination."""

    make: Callable[..., Any]
    judge: Callable[[Mapping[str, Any], float, bool], bool]
    spec: TaskSpec
    cameras: Mapping[str, Any] = field(default_factory=lambda: {"own": None})


class GymnasiumEngine:
    """A row of `readings` is an observation, then reward, terminated, truncated and success.

    An environment's state cannot be stored as data, so its episode is played again from the seed.
    """

    lacks = (*SETTERS, *SERVO_PARAMETERS, "push", "target_delay")
    most_simulations: ClassVar[int] = 64

    def __init__(
        self, scene: GymnasiumScene, count: int, control_period_s: float, threads: int = 0
    ) -> None:
        self.scene, self.count, spec = scene, count, scene.spec
        assert spec.codec is not None
        self._codec, self._envs = spec.codec, [scene.make() for _ in range(count)]
        self.readings = np.zeros((count, spec.observation.size))
        self.commands = np.zeros((count, spec.action.size))
        self._sent = np.zeros((count, spec.episode_steps, spec.action.size))
        self._ages, self._seeds = np.zeros((2, count), dtype=np.int64)
        self._returns = np.zeros(count)
        self._nominal: dict[str, Any] = {}
        self._factors: dict[str, Array] = {}
        self._twin: Any = None
        self._twin_shows = (-1, -1, 0)

    def attribute_setter(self, targets: Sequence[str]) -> Setter:
        """Scale numbers of the unwrapped environment, such as Pendulum's `m`."""
        numbers = {
            name: value
            for name, value in vars(self._envs[0].unwrapped).items()
            if isinstance(value, int | float) and not isinstance(value, bool) and name[0] != "_"
        }
        for name in targets:
            if name not in numbers:
                raise unknown_name("attribute", name, numbers)
            self._nominal[name], self._factors[name] = numbers[name], np.ones(self.count)

        def apply(ids: Array, values: Array) -> None:
            for name in targets:
                self._factors[name][ids] *= values[:, 0]

        return apply

    def restore_model(self, ids: Array) -> None:
        """Undo the randomization of the environments `ids`."""
        for factors in self._factors.values():
            factors[ids] = 1.0

    def restart(self, ids: Array) -> None:
        """`begin` does this, once it has the seeds."""

    def refresh(self, ids: Array) -> None:
        """The readings are always up to date."""

    def begin(self, ids: Array, seeds: Array) -> None:
        """Reset the environments `ids`, with one seed for each."""
        self._seeds[ids], self._ages[ids], self._returns[ids] = seeds, 0, 0.0
        for index in ids.tolist():
            observation = self._reset(self._envs[index], index)
            self.readings[index] = self._codec.observation_vector(observation)

    def step(self, ids: Array) -> Array:
        """Step the environments `ids` by `commands`, and fill in their `readings`.

        None diverges.
        """
        if len(ids):
            commands = self._sent[ids, self._ages[ids]] = self.commands[ids]
            actions = zip(ids.tolist(), self._codec.native_actions(commands), strict=True)
            results = [self._envs[index].step(action) for index, action in actions]
            observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
            self._ages[ids] += 1
            self._returns[ids] += rewards
            success = list(map(self.scene.judge, infos, self._returns[ids].tolist(), terminated))
            self.readings[ids] = self._codec.observation_vectors(observations)
            self.readings[ids, -4:] = np.transpose([rewards, terminated, truncated, success])
        return np.zeros(self.count, dtype=bool)

    def picture(self, index: int) -> Array:
        """Draw a twin that has been through the same episode."""
        self._twin = self._twin or self.scene.make(render_mode="rgb_array")
        (*episode, shown), age = self._twin_shows, int(self._ages[index])
        if episode != [index, self._seeds[index]] or shown >= age:
            self._reset(self._twin, index)
            shown = 0
        for command in self._sent[index, shown:age]:
            self._twin.step(self._codec.native_action(command))
        self._twin_shows = index, int(self._seeds[index]), age
        return np.asarray(self._twin.render())

    def state(self) -> State:
        """Return each episode's seed and commands so far, since an environment cannot be copied."""
        return {
            "factors": {name: factors.copy() for name, factors in self._factors.items()},
            **{"seeds": self._seeds.copy(), "ages": self._ages.copy(), "sent": self._sent.copy()},
        }

    def load_state(self, state: State) -> None:
        """Play each episode of a `state` again, up to where it was."""
        for name, factors in self._factors.items():
            factors[...] = state["factors"][name]
        self.begin(np.arange(self.count), state["seeds"])
        for age in range(state["ages"].max()):
            self.commands[...] = state["sent"][:, age]
            self.step(np.flatnonzero(state["ages"] > age))

    def _reset(self, env: Any, index: int) -> Any:
        for name, nominal in self._nominal.items():
            setattr(env.unwrapped, name, nominal * float(self._factors[name][index]))
        return env.reset(seed=int(self._seeds[index]))[0]
