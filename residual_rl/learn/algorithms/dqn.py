"""Deep Q-learning (Mnih et al., 2015), with the double (van Hasselt et al., 2016) and dueling
(Wang et al., 2016) variants.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from residual_rl.core.arrays import Array
from residual_rl.learn.discrete_actions import ChoiceLearner, ChoiceSettings
from residual_rl.learn.networks.parameter_noise import ParameterNoise
from residual_rl.learn.off_policy import Batch, OffPolicyLearner, OffPolicySettings


@dataclass(frozen=True, kw_only=True)
class DQNSettings(OffPolicySettings, ChoiceSettings):
    """conf/algo/dqn.yaml has the meanings."""

    exploration: Literal["epsilon_greedy", "boltzmann", "parameter"]
    double: bool


class DQN(ChoiceLearner, OffPolicyLearner):
    """Learns the value of each residual of a discrete set from replay, and chooses the best."""

    settings_type = DQNSettings
    settings: DQNSettings
    scheduled = (*ChoiceLearner.scheduled, "residual_on")

    def build(self) -> None:
        """Add the critic and its target, and parameter noise if that is how it explores."""
        super().build()
        self.target_critics = self.add_target("critics")
        if self.settings.exploration == "parameter":
            self.networks["perturbed_actor"] = self.perturbed_actor = ParameterNoise(self.actor)

    def try_out(self, features: Array) -> Array:
        """Return exploring residuals from the discrete set, shape (batch, residual entries)."""
        if self.perturbed_actor is None:
            return self.choose(features)
        # As many choices should differ as epsilon-greedy would change.
        wanted = self.factor("exploration") * self.settings.epsilon
        return self.perturbed_actor.act(
            features, self.random, wanted, lambda gap: gap.any(axis=1).mean()
        )

    @torch.no_grad()
    def target(self, batch: Batch) -> Tensor:
        """y = r + weight * Q'(s', argmax Q(s', .)). Without `double`, Q' chooses too."""
        values = self.target_critics(batch.next_states)[0]
        judge = self.critics(batch.next_states)[0] if self.settings.double else values
        best = judge.argmax(dim=1) * self.inputs.gate(batch.next_states).long()
        return batch.rewards + batch.weights * values.gather(1, best[:, None])[:, 0]

    def update(self, batch: Batch, move_actor: bool) -> dict[str, float]:
        """Regress the chosen residuals' values on their targets, and return the loss."""
        rows = self.rows_of(batch.residuals)[None]
        losses = self.fit_critics(
            batch, lambda: self.critics(batch.states).gather(2, rows)[..., 0], self.target(batch)
        )
        if move_actor:
            self.follow_critic()
        self.move_targets()
        return losses


LEARNER = DQN
