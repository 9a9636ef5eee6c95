"""The learner's simulations, as blocks that each play their part of a rollout."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.controller import Actor, ControllerSpec
from residual_rl.core.environment import Environment
from residual_rl.learn.automatic_randomization import AutomaticRandomization
from residual_rl.learn.learner import Learner
from residual_rl.learn.sampler import Order, Sampler
from residual_rl.learn.steps import Steps


class Samplers:
    """Plays rollouts in this process. `training.sampling.SharedSamplers` shares them out.

    Args:
        envs: the simulations of each block.
        controller_spec, explorer: as for a `Sampler`.

    Attributes:
        blocks: a sampler for each.
        count: the simulations in all of them.
    """

    def __init__(
        self,
        envs: Sequence[Environment],
        controller_spec: ControllerSpec,
        explorer: Learner | Actor | None,
    ) -> None:
        self.blocks = [Sampler(env, controller_spec, explorer) for env in envs]
        edges = [0, *itertools.accumulate(env.count for env in envs)]
        self.count = edges[-1]
        self._places = [slice(*ends) for ends in itertools.pairwise(edges)]
        self._noise = np.zeros((self.count, 0))
        self._learner = explorer if isinstance(explorer, Learner) else None

    def restart(self, seeds: Array, adr: AutomaticRandomization | None) -> None:
        """Begin an episode in every simulation."""
        for block, place in zip(self.blocks, self._places, strict=True):
            block.restart(np.ones(block.env.count, dtype=bool), seeds[place], adr)

    def play(self, order: Order) -> Steps:
        """Play a rollout in every simulation."""
        noise = self._learner.noise if self._learner else self._noise
        orders = [(order.for_block(place), noise[place].copy()) for place in self._places]
        steps = Steps.joined(self._played(orders))
        noise[...] = steps.noise
        return steps

    def _played(self, orders: Sequence[tuple[Order, Array]]) -> list[Steps]:
        """Return the rollout in parts, from the first row to the last."""
        return [block.play(*order) for block, order in zip(self.blocks, orders, strict=True)]

    def state(self) -> State:
        """Return the simulations and the controller as those of one batch, for a checkpoint."""
        return joined_rows(self._block_states())

    def _block_states(self) -> list[State]:
        return [block.state() for block in self.blocks]

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        own = {name: state[name] for name in ("env", "controller")}
        for block, place in zip(self.blocks, self._places, strict=True):
            block.load_state(own if len(self.blocks) == 1 else rows_of(own, place))


def joined_rows(parts: Sequence[Any]) -> Any:
    """Return the states of neighbouring rows as one."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], dict):
        return {key: joined_rows([part[key] for part in parts]) for key in parts[0]}
    return np.concatenate(parts)


def rows_of(state: Any, rows: slice) -> Any:
    """Return the state of some rows. Each of its arrays must have a row for each simulation."""
    if isinstance(state, dict):
        return {key: rows_of(part, rows) for key, part in state.items()}
    return state[rows]
