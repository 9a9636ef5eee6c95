"""What DQN and SARSA share: a discrete set of residuals, a value for each, and ways to choose."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from residual_rl.core.arrays import Array
from residual_rl.core.base_policy import NoBase
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.errors import UserError
from residual_rl.core.settings import within
from residual_rl.learn.learner import Learner
from residual_rl.learn.networks.actors_and_critics import ActorNetwork, DiscreteActor


@dataclass(frozen=True, kw_only=True)
class ChoiceSettings:
    """What DQN's and SARSA's settings share. conf/algo/dqn.yaml has the meanings."""

    levels: tuple[float, ...] = within(1e-6, 1.0)
    dueling: bool
    epsilon: float = within(0.0, 1.0)
    temperature: float = within(1e-9)


def discrete_action_set(controller_spec: ControllerSpec, levels: tuple[float, ...]) -> Array:
    """Return no correction, then each level either way along each axis, or each native action."""
    axes = np.eye(controller_spec.residual_size)
    codec = controller_spec.spec.codec
    nothing = np.zeros((1, controller_spec.residual_size))
    if not (codec and codec.choices):
        return np.vstack([nothing, *(sign * size * axes for size in levels for sign in (1, -1))])
    if controller_spec.base is NoBase:
        return 2 * axes - 1
    if controller_spec.residual_size < codec.choices or controller_spec.scale.min() <= 0.5:
        raise UserError(
            "to overrule a discrete action, every entry of env.bounds must be above 0.5"
        )
    return np.vstack([nothing, 2 * axes - 1])


class ChoiceLearner(Learner):
    """The critic learns the values. The actor is its copy, which stays behind during warm-up."""

    scheduled: ClassVar[tuple[str, ...]] = ("learning_rate", "exploration")
    lacks = ("pixels", "privileged_critic", "cloning")
    actor: DiscreteActor

    @classmethod
    def make_actor(
        cls, settings: Any, controller_spec: ControllerSpec, floor: float
    ) -> ActorNetwork:
        """Return an untrained actor that chooses among the residuals of `settings.levels`."""
        action_set = discrete_action_set(controller_spec, settings.levels)
        return DiscreteActor(
            controller_spec.features.size, action_set, settings.hidden, settings.layer_norm, floor
        )

    def build(self) -> None:
        """Add a critic with an output for each choice. All start at zero."""
        self.add_critics(outputs=len(self.actor.action_set), dueling=self.settings.dueling)
        # Equal values at first, so that the first choice is to leave the base alone.
        torch.nn.init.zeros_(self.critics.members[0][1].weight)
        torch.nn.init.zeros_(self.critics.members[0][1].bias)

    @torch.no_grad()
    def follow_critic(self) -> None:
        """Copy the critic's weights to the actor, which then makes the best-valued choice."""
        body, last = self.critics.members[0]
        choices = len(self.actor.action_set)
        for ours, theirs in zip(self.actor.body.parameters(), body.parameters(), strict=True):
            ours.copy_(theirs)
        # The part that all choices share does not change which is best.
        self.actor.head.weight.copy_(last.weight[:choices])
        self.actor.head.bias.copy_(last.bias[:choices])

    def rows_of(self, residuals: Tensor) -> Tensor:
        """Return the nearest row to each, as (batch, 1)."""
        return torch.cdist(residuals, self.actor.action_set).argmin(dim=1, keepdim=True)

    @torch.no_grad()
    def chances(self, states: Tensor) -> Tensor:
        """Return how likely exploration is to choose each row."""
        settings = self.settings
        actor = self.actor
        factor = self.factor("exploration")
        scores = actor.head(actor.trunk(states))
        if settings.exploration == "boltzmann":
            scale = getattr(self.critics.popart, "std", 1.0)
            return (scale * scores / max(factor * settings.temperature, 1e-9)).softmax(dim=1)
        greedy = torch.nn.functional.one_hot(scores.argmax(dim=1), len(actor.action_set))
        epsilon = min(factor * settings.epsilon, 1.0)
        return (1 - epsilon) * greedy + epsilon / len(actor.action_set)

    def choose(self, features: Array) -> Array:
        """Return residuals drawn by the chances of exploration, shape (batch, residual entries)."""
        passed = self.chances(self.tensor(features)).cumsum(dim=1).cpu().numpy()
        rows = (self.random.random((len(features), 1)) > passed[:, :-1]).sum(axis=1)
        return self.actor.action_set.cpu().numpy()[rows].astype(float)
