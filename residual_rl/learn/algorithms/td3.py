"""Twin delayed deep deterministic policy gradient (Fujimoto et al., 2018)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from residual_rl.core.arrays import Array, State
from residual_rl.core.settings import within
from residual_rl.learn.actor_critic import ActorCritic, ActorCriticSettings
from residual_rl.learn.adam import Adam
from residual_rl.learn.networks.parameter_noise import ParameterNoise
from residual_rl.learn.off_policy import Batch

_PARAMETER_NOISE_SHARE = 0.3  # of the simulations, with noise=mixed (Pavlov et al., 2018)


@dataclass(frozen=True, kw_only=True)
class TD3Settings(ActorCriticSettings):
    """conf/algo/td3.yaml has the meanings."""

    target_noise: float = within(0.0)
    target_noise_clip: float = within(0.0)
    critic_l2: float = within(0.0)
    noise: Literal["gaussian", "ornstein_uhlenbeck", "parameter", "mixed"]
    noise_std: float = within(0.0)
    noise_reversion: float = within(1e-6, 1.0)


class TD3(ActorCritic):
    """A deterministic actor that climbs its first critic, and explores by added noise."""

    settings_type = TD3Settings
    settings: TD3Settings

    def build(self) -> None:
        """Add the target actor, the critics' weight decay and the exploration noise."""
        super().build()
        self.target_actor = self.add_target("actor")
        matrices_first = sorted(self.critic_parameters(), key=lambda p: -p.ndim)  # as stored
        self.optimizers["critic"] = Adam(matrices_first, decay=self.settings.critic_l2)
        self.noise = np.zeros((self.settings.envs, self.inputs.residual_size))
        if self.settings.noise in ("parameter", "mixed"):
            self.networks["perturbed_actor"] = self.perturbed_actor = ParameterNoise(self.actor)

    def try_out(self, features: Array) -> Array:
        """Return the actor's residuals with noise, shape (batch, residual entries)."""
        settings = self.settings
        std = self.factor("exploration") * self.settings.noise_std
        if self.perturbed_actor is None:
            return self._with_action_noise(features, std)
        perturbed = self.perturbed_actor.act(
            features, self.random, std, lambda gap: np.mean(gap**2) ** 0.5
        )
        if settings.noise == "parameter":
            return perturbed
        takes_it = np.arange(len(features)) < _PARAMETER_NOISE_SHARE * len(features)
        return np.where(takes_it[:, None], perturbed, self._with_action_noise(features, std))

    def _with_action_noise(self, features: Array, std: float) -> Array:
        settings = self.settings
        # Gaussian noise is the Ornstein-Uhlenbeck process that reverts fully in one step.
        # Either way, `noise_std` is the standard deviation that the noise settles at.
        kept = 0.0 if settings.noise == "gaussian" else 1.0 - settings.noise_reversion
        fresh = std * self.random.standard_normal(self.noise.shape)
        self.noise = kept * self.noise + np.sqrt(1.0 - kept**2) * fresh
        return self.actor.act(features) + self.noise

    def start_episodes(self, mask: Array) -> None:
        """Forget the noise of the simulations in `mask`."""
        super().start_episodes(mask)
        self.noise[mask] = 0.0

    @torch.no_grad()
    def target(self, batch: Batch) -> Tensor:
        """y = r + weight * min_i Q'_i(s', clip(actor'(s') + clipped noise))."""
        settings = self.settings
        reach = self.factor("bound")
        residual = self.target_actor(self.inputs.features(batch.next_states))
        if settings.target_noise:
            noise = self.tensor(settings.target_noise * self.random.standard_normal(residual.shape))
            residual += noise.clamp(-settings.target_noise_clip, settings.target_noise_clip)
        residual = residual.clamp(-reach, reach) * self.inputs.gate(batch.next_states)[:, None]
        values = self.q(self.target_critics, batch.next_states, residual)
        return batch.rewards + batch.weights * values.amin(dim=0)

    def improve(self, states: Tensor) -> dict[str, float]:
        """Take a step of the actor up the first critic, and return its loss."""
        residual = self.actor(self.inputs.features(states))
        value = self.q(self.critics, states, residual, chosen=[0]).mean()
        loss = self.departure_loss(states, residual) - value
        self.descend("actor", loss)
        return {"actor_loss": loss.item()}

    def state(self) -> State:
        """Return the learner's state with the exploration noise, for a checkpoint."""
        return {**super().state(), "noise": self.noise.copy()}

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        super().load_state(state)
        self.noise = state["noise"].copy()


LEARNER = TD3
