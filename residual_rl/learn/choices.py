"""What DQN and SARSA share: a table of residuals, a value for each row, and ways to choose."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from residual_rl.core.arrays import Array
from residual_rl.core.base_policy import NoBase
from residual_rl.core.controller import Design
from residual_rl.core.errors import UserError
from residual_rl.core.settings import within
from residual_rl.learn.learner import Learner
from residual_rl.learn.networks import ActorNetwork, TableActor


@dataclass(frozen=True, kw_only=True)
class ChoiceSettings:
    levels: tuple[float, ...] = within(1e-6, 1.0)
    dueling: bool
    epsilon: float = within(0.0, 1.0)
    temperature: float = within(1e-9)


def table_for(design: Design, levels: tuple[float, ...]) -> Array:
    """Return no correction, then each level either way along each axis, or each native action."""
    axes, codec = np.eye(design.residual_size), design.spec.codec
    nothing = np.zeros((1, design.residual_size))
    if not (codec and codec.choices):
        return np.vstack([nothing, *(sign * size * axes for size in levels for sign in (1, -1))])
    if design.base is NoBase:
        return 2 * axes - 1
    if design.residual_size < codec.choices or design.scale.min() <= 0.5:
        raise UserError(
            "to overrule a discrete action, every entry of env.bounds must be above 0.5"
        )
    return np.vstack([nothing, 2 * axes - 1])


class ChoiceLearner(Learner):
    """The critic learns the values. The actor is its copy, which stays behind during warm-up."""

    scheduled: ClassVar[tuple[str, ...]] = ("learning_rate", "exploration")
    lacks = ("pixels", "privileged_critic", "cloning")
    actor: TableActor

    @classmethod
    def make_actor(cls, settings: Any, design: Design, floor: float) -> ActorNetwork:
        table = table_for(design, settings.levels)
        return TableActor(design.features.size, table, settings.hidden, settings.layer_norm, floor)

    def build(self) -> None:
        self.add_critics(outputs=len(self.actor.table), dueling=self.settings.dueling)
        # Equal values at first, so that the first choice is to leave the base alone.
        torch.nn.init.zeros_(self.critics.members[0][1].weight)
        torch.nn.init.zeros_(self.critics.members[0][1].bias)

    @torch.no_grad()
    def follow_critic(self) -> None:
        (body, last), choices = self.critics.members[0], len(self.actor.table)
        for ours, theirs in zip(self.actor.body.parameters(), body.parameters(), strict=True):
            ours.copy_(theirs)
        # The part that all choices share does not change which is best.
        self.actor.head.weight.copy_(last.weight[:choices])
        self.actor.head.bias.copy_(last.bias[:choices])

    def rows_of(self, residuals: Tensor) -> Tensor:
        """Return the nearest row to each, as (batch, 1)."""
        return torch.cdist(residuals, self.actor.table).argmin(dim=1, keepdim=True)

    @torch.no_grad()
    def chances(self, states: Tensor) -> Tensor:
        """Return how likely exploration is to choose each row."""
        settings, actor, factor = self.settings, self.actor, self.factor("exploration")
        scores = actor.head(actor.trunk(states))
        if settings.exploration == "boltzmann":
            scale = getattr(self.critics.popart, "std", 1.0)
            return (scale * scores / max(factor * settings.temperature, 1e-9)).softmax(dim=1)
        greedy = torch.nn.functional.one_hot(scores.argmax(dim=1), len(actor.table))
        epsilon = min(factor * settings.epsilon, 1.0)
        return (1 - epsilon) * greedy + epsilon / len(actor.table)

    def choose(self, features: Array) -> Array:
        passed = self.chances(self.tensor(features)).cumsum(dim=1).cpu().numpy()
        rows = (self.random.random((len(features), 1)) > passed[:, :-1]).sum(axis=1)
        return self.actor.table.cpu().numpy()[rows].astype(float)
