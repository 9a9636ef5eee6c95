"""Another library's Gymnasium environments, stepped as a batch."""

import time
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.cores import available_cores
from residual_rl.core.errors import unknown_name
from residual_rl.sim.backends.gymnasium_envs import (
    Environments,
    GymnasiumScene,
    Start,
    Worker,
    can_fork,
)
from residual_rl.sim.backends.mujoco_parameters import SETTERS, Setter
from residual_rl.task.randomization import SERVO_PARAMETERS

_WORTH_A_PROCESS_S = 0.5  # of stepping so far


class GymnasiumEngine:
    """A row of `readings` is an observation, then reward, terminated, truncated and success.

    An environment's state cannot be stored as data, so its episode is played again from the seed.
    A batch that is kept busy moves its new episodes to a process on each of the other cores.
    """

    lacks = (*SETTERS, *SERVO_PARAMETERS, "push", "target_delay")
    most_simulations: ClassVar[int] = 64

    def __init__(
        self, scene: GymnasiumScene, count: int, control_period_s: float, threads: int = 0
    ) -> None:
        self.scene, self.count, spec = scene, count, scene.spec
        assert spec.codec is not None
        self._codec, self._here = spec.codec, Environments(scene)
        self._spare_cores = min(threads or available_cores(), count) - 1
        self._workers: list[Worker] = []
        self._homes = np.zeros(count, dtype=np.intp)  # 0 is this process, and 1 the first worker
        self._busy_s = 0.0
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
        self._seeds[ids], self._ages[ids] = seeds, 0
        if self._busy_s > _WORTH_A_PROCESS_S and self._spare_cores and can_fork():
            self._workers = [Worker(self.scene) for _ in range(self._spare_cores)]
            self._spare_cores = 0
        self._homes[ids] = ids % (len(self._workers) + 1)
        self._share_out("reset", ids, lambda rows: [self._start_of(row) for row in rows.tolist()])

    def step(self, ids: Array) -> Array:
        """Step the environments `ids` by `commands`, and fill in their `readings`.

        None diverges.
        """
        self._sent[ids, self._ages[ids]] = self.commands[ids]
        self._share_out("step", ids, lambda rows: self.commands[rows])
        self._ages[ids] += 1
        return np.zeros(self.count, dtype=bool)

    def picture(self, index: int) -> Array:
        """Draw a twin that has been through the same episode."""
        (*episode, shown), age = self._twin_shows, int(self._ages[index])
        if episode != [index, self._seeds[index]] or shown >= age:
            self._twin.reset([0], [self._start_of(index)])
            shown = 0
        for command in self._sent[index, shown:age]:
            self._twin.step([0], command[None])
        self._twin_shows = index, int(self._seeds[index]), age
        return np.asarray(self._twin.env(0).render())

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

    def _start_of(self, row: int) -> Start:
        factors = {name: float(values[row]) for name, values in self._factors.items()}
        return int(self._seeds[row]), {
            name: self._nominal[name] * factors[name] for name in factors
        }

    def _share_out(self, method: str, ids: Array, argument: Callable[[Array], Any]) -> None:
        """Have each environment's home call a method of `Environments`, and note the readings."""
        began, homes = time.perf_counter(), self._homes[ids]
        own, *others = (ids[homes == home] for home in range(len(self._workers) + 1))
        asked = [pair for pair in zip(self._workers, others, strict=True) if len(pair[1])]
        for worker, rows in asked:
            worker.send(method, rows.tolist(), argument(rows))
        try:
            if len(own):
                self.readings[own] = getattr(self._here, method)(own.tolist(), argument(own))
        finally:
            answers = [(rows, worker.receive()) for worker, rows in asked]
        if any(readings is None for _, readings in answers):
            self._bring_home()
            answers = [
                (rows, getattr(self._here, method)(rows.tolist(), argument(rows)))
                for _, rows in asked
            ]
        for rows, readings in answers:
            self.readings[rows] = readings
        self._busy_s += time.perf_counter() - began

    def _bring_home(self) -> None:
        """Go on without workers. An error in one then recurs here, where its traceback is whole."""
        for row in np.flatnonzero(self._homes).tolist():
            self._here.reset([row], [self._start_of(row)])
            for command in self._sent[row, : self._ages[row]]:
                self._here.step([row], command[None])
        self._workers, self._homes[...] = [], 0
