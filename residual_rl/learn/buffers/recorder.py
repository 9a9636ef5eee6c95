"""Assembles the steps of running simulations into whole episodes."""

import math
from dataclasses import fields

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.episode import Episodes
from residual_rl.learn.steps import Moments, Steps


class Recorder:
    """Holds the episode under way in each of `count` simulations."""

    def __init__(self, controller_spec: ControllerSpec, count: int, parameter_size: int) -> None:
        spec = controller_spec.spec
        rows = (count, spec.episode_steps + 1)
        self._pixels = slice(controller_spec.features.size, None)
        self._open = Episodes(
            observation=np.zeros((*rows, spec.observation.size)),
            truth=np.zeros((*rows, spec.observation.size)),
            base_action=np.zeros((*rows, spec.action.size)),
            phase=np.zeros(rows, dtype=np.int64),
            residual=np.zeros((*rows, controller_spec.residual_size)),
            command=np.zeros((*rows, spec.action.size)),
            jerk=np.zeros(rows),
            reward=np.zeros(rows),
            parameters=np.zeros((count, parameter_size)),
            length=np.zeros(count, dtype=np.int64),
            terminated=np.zeros(count, dtype=bool),
            image=np.zeros((*rows, math.prod(controller_spec.image or [0])), dtype=np.uint8),
        )

    def add(self, steps: Steps) -> list[tuple[int, Episodes]]:
        """Record some steps. Return each one that finished episodes, by its time, with those."""
        finished = []
        for time, ended in enumerate(steps.ended):
            self._add_step(steps, time)
            if ended.any():
                finished.append((time, self._finish(steps, time)))
        return finished

    def _add_step(self, steps: Steps, time: int) -> None:
        episodes = self._open
        row = (np.arange(len(episodes.length)), episodes.length.copy())
        self._note(row, steps.before[time])
        episodes.residual[row] = np.clip(steps.residual[time], -1.0, 1.0)
        episodes.command[row] = steps.command[time]
        episodes.jerk[row] = steps.jerk[time]
        episodes.reward[row] = steps.reward[time]
        episodes.length[...] += 1

    def _note(self, places: tuple[Array, Array], moments: Moments) -> None:
        episodes = self._open
        episodes.observation[places] = moments.observation
        episodes.truth[places] = moments.truth
        episodes.base_action[places] = moments.base_action
        episodes.phase[places] = moments.phase
        episodes.image[places] = moments.features[:, self._pixels]

    def _finish(self, steps: Steps, time: int) -> Episodes:
        episodes = self._open
        ids = np.flatnonzero(steps.ended[time])
        final = steps.final_at(time)
        self._note((ids, episodes.length[ids]), final)
        episodes.parameters[ids] = final.parameters
        episodes.terminated[ids] = steps.terminated[time, ids]
        finished = episodes.select(ids)
        episodes.length[ids] = 0
        return finished

    def state(self) -> State:
        """Return copies of the unfinished episodes, for a checkpoint."""
        return {field.name: getattr(self._open, field.name).copy() for field in fields(Episodes)}

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        for name, value in state.items():
            getattr(self._open, name)[...] = value
