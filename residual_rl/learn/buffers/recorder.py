"""Assembles the steps of running simulations into whole episodes."""

import math
from dataclasses import fields

import numpy as np

from residual_rl.core.arrays import State
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.episode import Episodes
from residual_rl.learn.collector import Transition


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

    def add(self, step: Transition) -> Episodes | None:
        """Record a step, and return the episodes that it finished."""
        episodes, decision = self._open, step.decision
        row = (np.arange(len(episodes.length)), episodes.length.copy())
        episodes.observation[row], episodes.truth[row] = step.observation, step.truth
        episodes.base_action[row], episodes.phase[row] = decision.base_action, decision.phase
        episodes.residual[row] = np.clip(decision.residual, -1.0, 1.0)
        episodes.command[row], episodes.jerk[row] = decision.command, decision.jerk
        episodes.image[row] = decision.features[:, self._pixels]
        episodes.reward[row] = step.outcome.reward
        episodes.length[...] += 1
        if step.final is None:
            return None
        ids = np.flatnonzero(step.outcome.ended)
        last = (ids, episodes.length[ids])
        episodes.observation[last] = step.next_observation[ids]
        episodes.truth[last] = step.next_truth[ids]
        episodes.base_action[last], episodes.phase[last] = step.final[1][ids], step.final[2][ids]
        episodes.image[last] = step.final[0][ids, self._pixels]
        episodes.parameters[ids] = step.parameters[ids]
        episodes.terminated[ids] = step.outcome.terminated[ids]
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
