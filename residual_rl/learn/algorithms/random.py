"""A residual that is uniform within its bound, and learns nothing: the floor for the others."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.learn.learner import CollectingSettings
from residual_rl.learn.networks.actors_and_critics import ActorNetwork, HashActor
from residual_rl.learn.on_policy import OnPolicyLearner, Rollout


@dataclass(frozen=True, kw_only=True)
class RandomSettings(CollectingSettings):
    """It has no settings of its own. These constants are what the on-policy loop asks for."""

    rollout_steps: ClassVar[int] = 50
    critic_warmup_steps: ClassVar[int] = 0
    reward_scale: ClassVar[float] = 1.0


class Random(OnPolicyLearner):
    """Acts by a fixed hash of its features."""

    settings_type = RandomSettings
    lacks = ("pixels", "symmetry", "privileged_critic", "cloning")

    @classmethod
    def make_actor(
        cls, settings: Any, controller_spec: ControllerSpec, floor: float
    ) -> ActorNetwork:
        """Return the hashing actor."""
        return HashActor(controller_spec.features.size, controller_spec.residual_size)

    def build(self) -> None:
        """It has no critic and no optimizer."""

    def explore(self, features: Array) -> Array:
        """Return the actor's residuals, shape (batch, residual entries). They are noise already."""
        return self.actor.act(features)

    def observe(self, states: Array) -> None:
        """It has nothing to normalize."""

    def value(self, states: Array) -> Array:
        """Return zero for each state."""
        return np.zeros(len(states))

    def advantages(self, rewards: Array, values: Array, following: Array, ended: Array) -> Array:
        """Return the rewards, since nothing reads the result."""
        return rewards

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        """Do nothing, and return no losses."""
        return {}


LEARNER = Random
