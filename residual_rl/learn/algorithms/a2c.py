"""Advantage actor-critic (Mnih et al., 2016), in its synchronous form.

Each short rollout gives one gradient step. `gae_lambda=1` gives the paper's n-step returns.
"""

from residual_rl.learn.gaussian import GaussianLearner, RecurrentSettings
from residual_rl.learn.on_policy import Rollout


class A2C(GaussianLearner):
    settings_type = RecurrentSettings

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        return self.follow_gradient(rollout, move_actor)


LEARNER = A2C
