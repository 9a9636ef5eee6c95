"""Makes success at the deadline the thing that a learner is rewarded for."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.environment import Environment, Outcome
from residual_rl.core.episode import Episodes
from residual_rl.learn.learner import CollectingSettings

FAILURE_COST = 100.0
# A failure costs as much as this many standard deviations of the task's own return.
_SPREADS_PER_FAILURE = 6.0
# The return's scale is at least this share of its size. A failure then costs more than a whole
# episode's reward, so that ending one early never pays.
_LEAST_RETURN_SCALE = 0.2
_HIGHEST_DISCOUNT = 0.995  # a longer horizon adds more noise than it removes bias
_ON_A_GOOD_BASE = 0.5  # of a learner's usual exploration, which would derail a phase machine
# Over a longer episode, the one signal at its end is lost in the noise of all before it.
LONGEST_DEADLINE_STEPS = 128
_MOST_SIMULATIONS = 128
_LEAST_LAMBDA, _HIGHEST_ACTOR_RATE, _WARM_UP_ROLLOUTS = 0.8, 5e-4, 3


def for_a_deadline(
    algo: CollectingSettings, episode_steps: int, pixels: bool, typed: Sequence[str]
) -> CollectingSettings:
    """Return a learner's settings for improving a good base at a deadline.

    Args:
        algo: the learner's settings. Those that it lacks are not added.
        episode_steps: the steps until the deadline.
        pixels: whether the actor sees cameras, whose rollouts must stay small.
        typed: the dotted names of the settings that the caller gave, which stay as they are.
    """
    given = dataclasses.asdict(algo)
    derived: dict[str, Any] = {
        "discount": max(
            given.get("discount", 0.0), min(1.0 - 0.5 / episode_steps, _HIGHEST_DISCOUNT)
        ),
        "initial_std": _ON_A_GOOD_BASE * given.get("initial_std", 0.0),
        "hindsight_goals": 0,  # a relabelled episode would lack the cost of failing
    }
    if "clip_range" in given and episode_steps <= LONGEST_DEADLINE_STEPS and not pixels:
        # Episodes run in step. Fitted to one slice of them at a time, PPO's critic forgets the
        # rest, and its errors drive the actor away from a good base.
        envs = algo.envs if "algo.envs" in typed else min(algo.envs, _MOST_SIMULATIONS)
        derived |= {
            "envs": envs,
            "rollout_steps": episode_steps,
            "critic_warmup_steps": _WARM_UP_ROLLOUTS * envs * episode_steps,
            "gae_lambda": max(given["gae_lambda"], _LEAST_LAMBDA),
            "actor_learning_rate": min(given["actor_learning_rate"], _HIGHEST_ACTOR_RATE),
        }
    untyped = {k: v for k, v in derived.items() if k in given and f"algo.{k}" not in typed}
    return dataclasses.replace(algo, **untyped)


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
