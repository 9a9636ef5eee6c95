"""Makes success at the deadline the thing that a learner is rewarded for."""

import dataclasses
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.environment import Environment, Outcome
from residual_rl.core.episode import Episodes

FAILURE_COST = 100.0
# A failure costs as much as this many standard deviations of the task's own return.
_SPREADS_PER_FAILURE = 6.0
# The return's scale is at least this share of its size. A failure then costs more than a whole
# episode's reward, so that ending one early never pays.
_LEAST_RETURN_SCALE = 0.2
# Over a longer episode, the one signal at its end is lost in the noise of all before it.
LONGEST_DEADLINE_STEPS = 128


def return_scale(returns: Array) -> float:
    """Return the size of the differences between episodes' returns, for `Deadline`."""
    return float(max(returns.std(), _LEAST_RETURN_SCALE * abs(returns.mean()), 1e-6))


class Deadline:
    """An environment whose time limit is a true end, at which a failure has a large cost.

    A task's reward usually charges for time, so a learner would trade a rare failure for speed.
    That reward stays as a guide, scaled down. Since the end is real, the actor must see the clock
    (Pardo et al., 2018).

    Args:
        env: the simulations.
        return_scale: the standard deviation of the task's returns, under the policy to improve.
    """

    def __init__(self, env: Environment, return_scale: float) -> None:
        self._env = env
        self._weight = FAILURE_COST / (_SPREADS_PER_FAILURE * return_scale)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, command: Array) -> Outcome:
        """Advance by one (batch, entries) command. A diverged simulation is nobody's failure."""
        outcome = self._env.step(command)
        judged = outcome.ended & ~outcome.diverged
        return dataclasses.replace(
            outcome,
            reward=self._weight * outcome.reward - FAILURE_COST * (judged & ~outcome.success),
            terminated=judged,
            truncated=outcome.diverged,
        )

    def recorded(self, episode: Episodes, success: bool) -> Episodes:
        """Return one recorded episode with the rewards and the end that `step` would give it."""
        reward = self._weight * episode.reward
        reward[0, episode.length[0] - 1] -= FAILURE_COST * (not success)
        return dataclasses.replace(episode, reward=reward, terminated=np.ones(1, dtype=bool))

    def reward(self, truth: Array) -> Array:
        """Return the scaled reward for arriving at these true observations."""
        return self._weight * self._env.reward(truth)
