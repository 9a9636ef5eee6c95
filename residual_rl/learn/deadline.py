"""Makes success at the deadline the thing that a learner is rewarded for."""

import dataclasses
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.environment import Environment, Outcome
from residual_rl.core.episode import Episodes

FAILURE_COST = 100.0
# A failure costs as much as this many standard deviations of the task's own return, at these rates
# of failure. While it is common, that return is the better teacher. Once it is rare, a learner
# would buy speed with more of it.
_FAILURE_RATES = (0.15, 0.3)
_SPREADS_PER_FAILURE = (20.0, 6.0)
# A failure counts this many times if it is by one of the task's own causes, and that has a limit.
_PRICE_OF_A_LIMITED_CAUSE = 3.0
# The return's scale is at least this share of its size. A failure then costs more than a whole
# episode's reward, so that ending one early never pays.
_LEAST_RETURN_SCALE = 0.2
# Over a longer episode, the one signal at its end is lost in the noise of all before it.
LONGEST_DEADLINE_STEPS = 128


def return_scale(returns: Array) -> float:
    """Return the size of the differences between episodes' returns."""
    return float(max(returns.std(), _LEAST_RETURN_SCALE * abs(returns.mean()), 1e-6))


def worth_of_success(scale: float, success_rate: float) -> float:
    """Return how much of the task's reward makes up for a failure.

    The `return_scale` and the success rate are those of the policy to improve.
    """
    return scale * float(np.interp(1.0 - success_rate, _FAILURE_RATES, _SPREADS_PER_FAILURE))


class Deadline:
    """An environment whose time limit is a true end, at which a failure has a large cost.

    A task's reward usually charges for time, so a learner would trade a rare failure for speed.
    That reward stays as a guide, scaled down. Since the end is real, the actor must see the clock
    (Pardo et al., 2018).

    Args:
        env: the simulations.
        worth: how much of the task's reward makes up for a failure.
    """

    def __init__(self, env: Environment, worth: float) -> None:
        self._env = env
        self._weight = FAILURE_COST / worth
        self._limited = {limit.measure.name for limit in env.spec.limits}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def step(self, command: Array) -> Outcome:
        """Advance by one (batch, entries) command. A diverged simulation is nobody's failure."""
        outcome = self._env.step(command)
        judged = outcome.ended & ~outcome.diverged
        costs = FAILURE_COST * self._prices(outcome) * (judged & ~outcome.success)
        return dataclasses.replace(
            outcome,
            reward=self._weight * outcome.reward - costs,
            terminated=judged,
            truncated=outcome.diverged,
        )

    def _prices(self, outcome: Outcome) -> Array:
        """Return how many failures each episode counts as, if it has just failed."""
        is_limited = np.zeros_like(outcome.success)
        for cause in self._limited & outcome.failures.keys():
            is_limited |= outcome.failures[cause]
        return np.where(is_limited, _PRICE_OF_A_LIMITED_CAUSE, 1.0)

    def recorded(self, episode: Episodes, success: bool) -> Episodes:
        """Return one recorded episode with the rewards and the end that `step` would give it.

        A verdict names no cause, so its failure counts once.
        """
        reward = self._weight * episode.reward
        reward[0, episode.length[0] - 1] -= FAILURE_COST * (not success)
        return dataclasses.replace(episode, reward=reward, terminated=np.ones(1, dtype=bool))

    def reward(self, truth: Array) -> Array:
        """Return the scaled reward for arriving at these true observations."""
        return self._weight * self._env.reward(truth)
