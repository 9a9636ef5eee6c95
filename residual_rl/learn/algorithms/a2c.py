"""Advantage actor-critic (Mnih et al., 2016), in its synchronous form.

Each short rollout gives one gradient step. `gae_lambda=1` gives the paper's n-step returns.
"""

from residual_rl.learn.gaussian import GaussianLearner, RecurrentSettings
from residual_rl.learn.on_policy import Rollout


class A2C(GaussianLearner):
    """One policy-gradient step on each rollout, with generalized advantages."""

    settings_type = RecurrentSettings

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        """Take that step, and return the losses."""
        return self.follow_gradient(rollout, move_actor)


LEARNER = A2C
