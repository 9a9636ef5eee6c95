"""What TD3 and SAC share: critics of a state and a residual, and an actor that climbs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from residual_rl.core.arrays import State
from residual_rl.core.settings import within
from residual_rl.learn.adam import Adam
from residual_rl.learn.networks.actors_and_critics import ActorNetwork, Critics
from residual_rl.learn.networks.image_encoder import ActorImageEncoder, shifted
from residual_rl.learn.off_policy import Batch, OffPolicyLearner, OffPolicySettings

_IMAGES_AN_UPDATE = 32


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(OffPolicySettings):
    """What TD3's and SAC's settings share. conf/algo/td3.yaml has the meanings."""

    actor_learning_rate: float = within(0.0)
    hindsight_goals: int = within(0, 64)
    critics: int = within(1, 32)
    critic_input: Literal["residual", "command"] = "residual"
    critic_layer_norm: bool = False
    actor_delay: int = within(1)
    actor_l2: float = within(0.0)


class ActorCritic(OffPolicyLearner):
    """An off-policy learner with an actor and Q critics. A subclass adds `target` and `improve`."""

    lacks = ()
    sees_by_reward = True
    scheduled = (*OffPolicyLearner.scheduled, "actor_l2")
    _origin: ActorNetwork | None = None

    def build(self) -> None:
        """Add the critics, their targets and the actor's optimizer."""
        encoded = self._shared_encoder.outputs if self._shared_encoder else 0
        self.add_critics(self.inputs.residual_size + encoded, self.settings.critics)
        self.target_critics = self.add_target("critics")
        self.optimizers["critic"] = Adam(self.critic_parameters())
        self.optimizers["actor"] = Adam(self.actor.deciding_parameters())
        self._updates = 0

    @property
    def _shared_encoder(self) -> ActorImageEncoder | None:
        """Critics that lack the truth read the actor's encoder, and their loss trains it (DrQ)."""
        return None if self.inputs.privileged else self.actor.image_encoder

    def critic_parameters(self) -> list[nn.Parameter]:
        """Return all that the critics' loss trains."""
        shared = self._shared_encoder.parameters() if self._shared_encoder else ()
        return [*self.critics.parameters(), *shared]

    def q(
        self,
        critics: Critics,
        states: Tensor,
        residuals: Tensor,
        chosen: Sequence[int] | None = None,
    ) -> Tensor:
        """Return the values of these states and residuals, shape (critics or `chosen`, batch)."""
        summed = self.settings.critic_input == "command"
        given = self.inputs.command(states, residuals) if summed else residuals
        if self._shared_encoder:
            given = torch.cat([given, states[:, self.inputs.pixels]], dim=1)
        return critics(states, given, chosen)

    def start_from(self, trained: ActorNetwork) -> None:
        """Take over an actor. The critics, which must see what it sees, start afresh."""
        self._origin = trained.requires_grad_(False)
        self.critics.normalizer.load_state_dict(trained.normalizer.state_dict())
        self.take_weights(trained.state_dict())

    def departure_loss(self, states: Tensor, residuals: Tensor) -> Tensor:
        """Return the loss for differing from the first actor, which usually gave zero."""
        if self._origin is not None:
            residuals = residuals - self._origin(self.inputs.features(states))
        return self.factor("actor_l2") * self.settings.actor_l2 * residuals.square().mean()

    def target(self, batch: Batch) -> Tensor:
        """Return the value that each sample's critics should give, shape (batch,)."""
        raise NotImplementedError

    def improve(self, states: Tensor) -> dict[str, float]:
        """Take a step with the actor, in states where it acts."""
        raise NotImplementedError

    def update(self, batch: Batch, move_actor: bool) -> dict[str, float]:
        """Fit the critics.

        Every `actor_delay` calls, move the actor and targets. Return the losses.
        """
        if self._shared_encoder:
            with torch.no_grad():
                following = self._encoded(batch.next_states)
            batch = batch._replace(states=self._encoded(batch.states), next_states=following)
        losses = self.fit_critics(
            batch, lambda: self.q(self.critics, batch.states, batch.residuals), self.target(batch)
        )
        self._updates += 1
        if self._updates % self.settings.actor_delay == 0:
            states = batch.states.detach()
            if move_actor and len(acted := states[self.inputs.gate(states) > 0]):
                losses |= self.improve(acted)
            self.move_targets()
        return losses | self.learn_to_see(batch.states, _IMAGES_AN_UPDATE)

    def _encoded(self, states: Tensor) -> Tensor:
        """Return states with the encoding of each image, shifted at random, in its place."""
        encoder = self._shared_encoder
        numbers = states[:, : self.actor.inputs]
        assert encoder is not None
        images = shifted(states[:, self.inputs.pixels], encoder.shape, self.shifts(len(states)))
        return torch.cat([numbers, encoder.report(images, self.actor.normalizer(numbers))], dim=1)

    def state(self) -> State:
        """Return the learner's state with its count of updates, for a checkpoint."""
        return {**super().state(), "updates": self._updates}

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        super().load_state(state)
        self._updates = state["updates"]
