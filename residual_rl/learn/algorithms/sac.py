"""Soft actor-critic (Haarnoja et al., 2018), with a learned temperature.

With more critics than `target_critics`, a target takes the least of a random few, and the actor
climbs the mean of all (Chen et al., 2021).
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.settings import within
from residual_rl.learn.actor_critic import ActorCritic, ActorCriticSettings
from residual_rl.learn.adam import Adam
from residual_rl.learn.off_policy import Batch


@dataclass(frozen=True, kw_only=True)
class SACSettings(ActorCriticSettings):
    """conf/algo/sac.yaml has the meanings."""

    target_critics: int = within(1, 32)
    initial_std: float = within(1e-4, 5.0)
    initial_temperature: float = within(1e-9)
    temperature_learning_rate: float = within(0.0)
    target_entropy: float
    entropy_in_target: bool


class SAC(ActorCritic):
    """A squashed Gaussian policy that maximizes value plus entropy."""

    settings_type = SACSettings
    settings: SACSettings
    scheduled = (*ActorCritic.scheduled, "entropy_weight")

    def build(self) -> None:
        """Add the policy's spread and the temperature to the actor and the critics."""
        super().build()
        settings = self.settings
        if settings.target_critics > settings.critics:
            raise UserError("algo.target_critics must not be above algo.critics; lower it")
        self.spread = nn.Linear(self.actor.head.in_features, self.inputs.residual_size)
        nn.init.zeros_(self.spread.weight)
        nn.init.constant_(self.spread.bias, math.log(settings.initial_std))
        start = math.log(settings.initial_temperature)
        self.log_temperature = nn.Parameter(torch.tensor([start], device=self.device))
        self.networks["spread"] = self.spread.to(self.device)
        self.networks["temperature"] = nn.ParameterList([self.log_temperature])
        self.optimizers["actor"] = Adam(
            [*self.actor.deciding_parameters(), *self.spread.parameters()]
        )
        self.optimizers["temperature"] = Adam([self.log_temperature])

    @property
    def temperature(self) -> Tensor:
        """The weight of entropy against value, a scalar without a gradient."""
        return self.factor("entropy_weight") * self.log_temperature.detach().exp()

    def sample(self, features: Tensor, wider: float = 1.0) -> tuple[Tensor, Tensor]:
        """Return tanh(mean + std * noise), and its log-density as a share of the bound in force."""
        hidden = self.actor.trunk(features)
        log_std = self.spread(hidden).clamp(-5.0, 2.0)
        noise = self.tensor(self.random.standard_normal(log_std.shape))
        raw = self.actor.head(hidden) + wider * log_std.exp() * noise
        # log(1 - tanh(x)^2), in a form that stays finite
        squash = 2 * (math.log(2) - raw - nn.functional.softplus(-2 * raw))
        density = -0.5 * noise.square() - log_std - 0.5 * math.log(2 * math.pi) - squash
        return self.actor.reach * raw.tanh(), density.sum(dim=1)

    @torch.no_grad()
    def try_out(self, features: Array) -> Array:
        """Return residuals drawn from the policy, shape (batch, residual entries)."""
        residual, _ = self.sample(self.tensor(features), self.factor("exploration"))
        return residual.cpu().numpy().astype(float)

    @torch.no_grad()
    def target(self, batch: Batch) -> Tensor:
        """y = r + weight * (min_i Q'_i(s', a') - temperature * log pi(a' | s'))."""
        settings = self.settings
        gate = self.inputs.gate(batch.next_states)
        residual, density = self.sample(self.inputs.features(batch.next_states))
        few = self.random.permutation(settings.critics)[: settings.target_critics].tolist()
        value = self.q(self.target_critics, batch.next_states, gate[:, None] * residual, few).amin(
            0
        )
        if settings.entropy_in_target:
            value -= gate * self.temperature * density
        return batch.rewards + batch.weights * value

    def improve(self, states: Tensor) -> dict[str, float]:
        """Take a step of the actor and one of the temperature, and return their figures."""
        settings = self.settings
        residual, density = self.sample(self.inputs.features(states))
        values = self.q(self.critics, states, residual)
        value = values.mean(0) if settings.critics > settings.target_critics else values.amin(0)
        loss = (self.temperature * density - value).mean()
        loss += self.departure_loss(states, residual)
        self.descend("actor", loss)
        entropy = -density.detach().mean() / self.inputs.residual_size
        self.descend(
            "temperature", (self.log_temperature * (entropy - settings.target_entropy)).sum()
        )
        figures = {"actor_loss": loss, "entropy": entropy, "temperature": self.temperature}
        return {name: value.item() for name, value in figures.items()}


LEARNER = SAC
