"""Whole episodes in the learner's terms, for the learners that keep a few of them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.episode import Episodes
from residual_rl.learn.buffers.replay import Replay
from residual_rl.learn.collector import Penalties
from residual_rl.learn.inputs import Inputs


@dataclass(frozen=True)
class Trajectory:
    """`states` has a final row. `residuals` are within their bound, and `rewards` are net."""

    states: Array
    residuals: Array
    rewards: Array
    terminated: bool


def trajectories(episodes: Episodes, inputs: Inputs, penalties: Penalties) -> list[Trajectory]:
    """Return each episode as the learner's states, residuals, and rewards less the penalties."""
    ends = np.cumsum(episodes.length + 1)
    rows = Replay(int(ends[-1]), inputs.controller_spec, inputs, penalties)
    rows.add(episodes)
    states = np.split(rows.states(np.arange(ends[-1])), ends[:-1])
    residuals = np.clip(episodes.residual, -1.0, 1.0)
    rewards = episodes.reward - penalties.cost(residuals, episodes.jerk)
    return [
        Trajectory(states[i].copy(), residuals[i, :n].copy(), rewards[i, :n].copy(), bool(ended))
        for i, (n, ended) in enumerate(zip(episodes.length, episodes.terminated, strict=True))
    ]


def stored(kept: Iterable[object]) -> State:
    """A checkpoint keeps arrays in dictionaries, and not in lists."""
    return {str(number): vars(one) for number, one in enumerate(kept)}
