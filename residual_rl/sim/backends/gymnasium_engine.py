"""Another library's Gymnasium environments, stepped as a batch."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.errors import unknown_name
from residual_rl.sim.backends.gymnasium_envs import Environments, GymnasiumScene, Start
from residual_rl.sim.backends.mujoco_parameters import SETTERS, Setter
from residual_rl.task.randomization import SERVO_PARAMETERS


class GymnasiumEngine:
    """A row of `readings` is an observation, then reward, terminated, truncated and success.

    An environment's state cannot be stored as data, so its episode is played again from the seed.
    """

    lacks = (*SETTERS, *SERVO_PARAMETERS, "push", "target_delay")
    most_simulations: ClassVar[int] = 64

    def __init__(
        self, scene: GymnasiumScene, count: int, control_period_s: float, threads: int = 0
    ) -> None:
        self.scene = scene
        self.count = count
        spec = scene.spec
        assert spec.codec is not None
        self._codec = spec.codec
        self._here = Environments(scene)
        self._is_behind = np.zeros(count, dtype=bool)
        self.readings = np.zeros((count, spec.observation.size))
        self.commands = np.zeros((count, spec.action.size))
        self._sent = np.zeros((count, spec.episode_steps, spec.action.size))
        self._ages, self._seeds = np.zeros((2, count), dtype=np.int64)
        self._nominal: dict[str, Any] = {}
        self._factors: dict[str, Array] = {}
        self._twin = Environments(scene, render_mode="rgb_array")
        self._twin_shows = (-1, -1, 0)

    def attribute_setter(self, targets: Sequence[str]) -> Setter:
        """Scale numbers of the unwrapped environment, such as Pendulum's `m`."""
        numbers = {
            name: value
            for name, value in vars(self._here.env(0).unwrapped).items()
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
        self._seeds[ids] = seeds
        self._ages[ids] = 0
        self._is_behind[ids] = False
        rows = ids.tolist()
        self.readings[ids] = self._here.reset(rows, [self._start_of(row) for row in rows])

    def step(self, ids: Array) -> Array:
        """Step the environments `ids` by `commands`, and fill in their `readings`.

        None diverges.
        """
        behind = ids[self._is_behind[ids]]
        if len(behind):
            self._catch_up(behind)
        commands = self.commands[ids]
        self._sent[ids, self._ages[ids]] = commands
        if len(ids):
            self.readings[ids] = self._here.step(ids.tolist(), commands)
        self._ages[ids] += 1
        return np.zeros(self.count, dtype=bool)

    def picture(self, index: int) -> Array:
        """Draw a twin that has been through the same episode."""
        (*episode, shown) = self._twin_shows
        age = int(self._ages[index])
        if episode != [index, self._seeds[index]] or shown >= age:
            self._twin.reset([0], [self._start_of(index)])
            shown = 0
        for command in self._sent[index, shown:age]:
            self._twin.step([0], command[None])
        self._twin_shows = index, int(self._seeds[index]), age
        return np.asarray(self._twin.env(0).render())

    def forget_unstored(self) -> None:
        """Do nothing, since `state` has everything."""

    def state(self) -> State:
        """Return each episode's seed and commands so far, since an environment cannot be copied."""
        return {
            "factors": {name: factors.copy() for name, factors in self._factors.items()},
            **{"seeds": self._seeds.copy(), "ages": self._ages.copy(), "sent": self._sent.copy()},
        }

    def load_state(self, state: State) -> None:
        """Go on from a `state`. An episode is played again only if it takes another step here."""
        for name, factors in self._factors.items():
            factors[...] = state["factors"][name]
        self._seeds[...] = state["seeds"]
        self._ages[...] = state["ages"]
        self._sent[...] = state["sent"]
        self._is_behind[...] = True

    def _start_of(self, row: int) -> Start:
        factors = {name: float(values[row]) for name, values in self._factors.items()}
        return int(self._seeds[row]), {
            name: self._nominal[name] * factors[name] for name in factors
        }

    def _catch_up(self, ids: Array) -> None:
        """Play the episodes of these environments again, up to where `load_state` put them."""
        self._here.reset(ids.tolist(), [self._start_of(row) for row in ids.tolist()])
        for age in range(self._ages[ids].max()):
            rows = ids[self._ages[ids] > age]
            self._here.step(rows.tolist(), self._sent[rows, age])
        self._is_behind[ids] = False
