"""REINFORCE (Williams, 1992), with a learned value as its baseline."""

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.learn.gaussian import GaussianLearner, GradientSettings
from residual_rl.learn.on_policy import Rollout


class Reinforce(GaussianLearner):
    """One policy-gradient step on each rollout of whole episodes."""

    settings_type = GradientSettings
    whole_episodes = True

    def advantages(self, rewards: Array, values: Array, following: Array, ended: Array) -> Array:
        """G_t - V(s_t), where G_t sums to the episode's end. Nothing is bootstrapped."""
        returns = np.empty_like(rewards)
        to_come = np.full(rewards.shape[1], np.nan)
        for t in reversed(range(len(rewards))):
            to_come = rewards[t] + self.settings.discount * np.where(ended[t], 0.0, to_come)
            returns[t] = to_come
        return returns - values

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        """Take that step, and return the losses."""
        return self.follow_gradient(rollout, move_actor)


LEARNER = Reinforce
