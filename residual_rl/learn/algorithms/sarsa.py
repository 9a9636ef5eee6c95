"""SARSA (Rummery and Niranjan, 1994): values of the choices that exploration really makes.

The target is r + discount * Q(s', a'), blended over later steps by `gae_lambda`. Where a rollout or
a time limit cuts in before a' is chosen, its expectation stands in.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from residual_rl.core.arrays import Array
from residual_rl.core.settings import within
from residual_rl.learn.discrete_actions import ChoiceLearner, ChoiceSettings
from residual_rl.learn.on_policy import OnPolicyLearner, OnPolicySettings, Rollout


@dataclass(frozen=True, kw_only=True)
class SarsaSettings(OnPolicySettings, ChoiceSettings):
    """conf/algo/sarsa.yaml has the meanings."""

    exploration: Literal["epsilon_greedy", "boltzmann"]
    gae_lambda: float = within(0.0, 1.0)
    epochs: int = within(1, 1000)
    batch_size: int = within(1)


class Sarsa(ChoiceLearner, OnPolicyLearner):
    """Learns the value of each residual of a discrete set from fresh rollouts."""

    settings_type = SarsaSettings

    def explore(self, features: Array) -> Array:
        """Return residuals drawn from the discrete set, shape (batch, residual entries)."""
        return self.choose(features)

    @torch.no_grad()
    def value(self, states: Array) -> Array:
        """Return each state's value under the chances of exploration, shape (batch,)."""
        rows = self.tensor(states)
        values = self.critics(rows)[0]
        expected = (self.chances(rows) * values).sum(dim=1)
        return torch.where(self.inputs.gate(rows) > 0, expected, values[:, 0]).cpu().numpy()

    @torch.no_grad()
    def values_along(self, states: Array, residuals: Array) -> Array:
        """Return the values of the choices made, and then of the last states, (time + 1, batch)."""
        visited, made = (self.tensor(part).flatten(0, 1) for part in (states[:-1], residuals))
        taken = self.critics(visited)[0].gather(1, self.rows_of(made))
        return np.vstack([taken.reshape(len(residuals), -1).cpu().numpy(), self.value(states[-1])])

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        """Regress the chosen residuals' values on the rollout's returns, and return the loss."""
        states = self.tensor(rollout.states).clone()
        residuals = self.tensor(rollout.residuals)
        self.inputs.spread_over_transforms(states, residuals)
        rows = self.rows_of(residuals)
        targets = self.tensor(rollout.returns)
        for _ in range(self.settings.epochs):
            for chosen in self.minibatches(len(states)):

                def values(chosen: Array = chosen) -> torch.Tensor:
                    return self.critics(states[chosen])[0].gather(1, rows[chosen])[:, 0]

                loss = self.value_errors(values, targets[chosen]).square().mean()
                self.descend("critic", loss)
        if move_actor:
            self.follow_critic()
        return {"critic_loss": loss.item()}


LEARNER = Sarsa
