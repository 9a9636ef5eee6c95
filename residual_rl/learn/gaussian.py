"""What the policy-gradient learners share: a Gaussian around the actor, and a value network."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from residual_rl.core.arrays import Array, State
from residual_rl.core.settings import within
from residual_rl.learn.adam import Adam
from residual_rl.learn.on_policy import OnPolicyLearner, OnPolicySettings, Rollout

_SATURATED = 2.0
_SATURATION_WEIGHT = 0.05


@dataclass(frozen=True, kw_only=True)
class GaussianSettings(OnPolicySettings):
    """What every policy-gradient learner has. conf/algo/ppo.yaml has the meanings."""

    initial_std: float = within(1e-4, 10.0)
    noise_correlation: float = within(0.0, 0.99, default=0.0)


@dataclass(frozen=True, kw_only=True)
class GradientSettings(GaussianSettings):
    """The settings of a learner whose actor an optimizer moves."""

    actor_learning_rate: float = within(0.0)
    entropy_weight: float = within(0.0)


@dataclass(frozen=True, kw_only=True)
class RecurrentSettings(GradientSettings):
    """The settings of a learner that can also train an actor with a memory."""

    gae_lambda: float = within(0.0, 1.0)
    recurrent: Literal["none", "gru", "lstm"] = "none"
    recurrent_size: int = within(1, 4096, default=64)

    @property
    def memory(self) -> int:
        """How many numbers the actor carries from one step to the next."""
        return self.recurrent_size * {"none": 0, "gru": 1, "lstm": 2}[self.recurrent]


class GaussianLearner(OnPolicyLearner):
    """An on-policy learner that explores by Gaussian noise. A subclass adds `update`."""

    scheduled = (*OnPolicyLearner.scheduled, "entropy_weight")

    @classmethod
    def refused(cls, settings: Any) -> dict[str, str]:
        """Return the options that cannot be on, each with its cause.

        A memory rules out symmetry.
        """
        # Nobody knows what an actor would have remembered of a mirrored past.
        forgetful = {"symmetry": "algo.recurrent"} if settings.memory else {}
        return super().refused(settings) | forgetful

    def build(self) -> None:
        """Add the value network, the noise's size and the actor's optimizer."""
        self.add_critics()
        start = math.log(self.settings.initial_std)
        self._log_std = nn.Parameter(
            torch.full((self.inputs.residual_size,), start, device=self.device)
        )
        self.networks["exploration"] = nn.ParameterList([self._log_std])
        # NaN until an episode's first step.
        self.noise = np.full((self.settings.envs, self.inputs.residual_size), np.nan)
        self.policy_parameters = [*self.actor.deciding_parameters(), self._log_std]
        if hasattr(self.settings, "actor_learning_rate"):
            self.optimizers["actor"] = Adam(self.policy_parameters)

    @property
    def log_std(self) -> Tensor:
        """The logarithm of the noise's standard deviation, shape (residual entries,)."""
        return self._log_std + math.log(max(self.factor("exploration"), 1e-3))

    def explore(self, features: Array) -> Array:
        """Return the actor's answer, a row for each simulation, with noise on the residual."""
        answer = self.actor.act(features)
        std = self.log_std.detach().exp().cpu().numpy()
        noise = self.random.standard_normal((len(answer), len(std)))
        kept = self.settings.noise_correlation
        if kept:
            # Each step's noise is still standard normal, and the update treats it as independent
            # (Hollenstein et al., 2024).
            carried = kept * self.noise + math.sqrt(1.0 - kept**2) * noise
            noise = self.noise = np.where(np.isnan(carried), noise, carried)
        answer[:, : len(std)] += std * noise
        return answer

    def start_episodes(self, mask: Array) -> None:
        """Forget the noise of the simulations in `mask`."""
        self.noise[mask] = np.nan

    def state(self) -> State:
        """Return the learner's state with any noise that it carries, for a checkpoint."""
        carried = {"noise": self.noise.copy()} if self.settings.noise_correlation else {}
        return super().state() | carried

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        super().load_state(state)
        self.noise[...] = state.get("noise", np.nan)

    def means(self, states: Tensor, sequences: int = 0) -> Tensor:
        """For a recurrent actor, the rows are a step of each of `sequences` after another."""
        features = self.inputs.features(states)
        if self.actor.cell is None:
            hidden = self.actor.trunk(features)
        else:
            hidden = self.actor.unrolled(features.unflatten(0, (-1, sequences))).flatten(0, 1)
        self._before_tanh = self.actor.head(hidden)
        return self.actor.squashed(self._before_tanh)

    def saturation(self) -> Tensor:
        """Return a loss for the last means. Far out on a tanh, no gradient brings them back."""
        return _SATURATION_WEIGHT * (self._before_tanh.abs() - _SATURATED).relu().square().mean()

    def log_probability(self, states: Tensor, residuals: Tensor, sequences: int = 0) -> Tensor:
        """Up to a constant, which cancels in ratios and gradients."""
        log_std = self.log_std
        deviation = (residuals - self.means(states, sequences)) / log_std.exp()
        return -0.5 * deviation.square().sum(dim=1) - log_std.sum()

    def entropy_bonus(self) -> Tensor:
        """Return the policy's weighted entropy, but for a constant, as a scalar to maximize."""
        return self.factor("entropy_weight") * self.settings.entropy_weight * self.log_std.sum()

    def standardized(self, advantages: Array, states: Tensor) -> tuple[Tensor, Array]:
        """Return the advantages, and the steps in which the gate let the residual act.

        The other steps train the critic alone.
        """
        acted = self.inputs.gate(states).cpu().numpy() > 0
        counted = advantages[acted] if acted.any() else np.zeros(1)
        return self.tensor((advantages - counted.mean()) / (counted.std() + 1e-8)), acted

    def with_transformed_samples(self, rollout: Rollout) -> tuple[Tensor, Tensor, Array, Tensor]:
        """Return the rollout's columns, with every sample under each element of the symmetry.

        An image shares its original's advantage and return.
        """
        inputs = self.inputs
        group = self.inputs.group_size
        states = inputs.all_transformed_states(self.tensor(rollout.states)).flatten(0, 1)
        sampled = self.tensor(rollout.residuals)
        residuals = torch.cat([inputs.transformed_residuals(sampled, g) for g in range(group)])
        returns = self.tensor(rollout.returns).repeat(group)
        return states, residuals, np.tile(rollout.advantages, group), returns

    def trusted(self, log_probability: Tensor) -> Tensor:
        """Return each row's weight: for an image, how likely it is beside its original, up to 1.

        The policy never drew the transformed samples. At face value, unlikely ones make it diverge.
        """
        rows = log_probability.detach().reshape(self.inputs.group_size, -1)
        return (rows - rows[0]).clamp(max=0.0).exp().flatten()

    def fit_values(self, states: Tensor, returns: Tensor) -> float:
        """Step the critic towards these states' returns, (batch,), and return the loss."""
        loss = self.value_errors(lambda: self.critics(states)[0], returns).square().mean()
        self.descend("critic", loss)
        return loss.item()

    def follow_gradient(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        """Step once along mean(advantage * log pi(residual | state)), and once for the critic."""
        states, residuals, advantages, returns = self.with_transformed_samples(rollout)
        advantage, acted = self.standardized(advantages, states)
        if move_actor and acted.any():
            log_probability = self.log_probability(states, residuals, self.settings.envs)
            gain = self.trusted(log_probability) * advantage * log_probability
            self.descend("actor", self.saturation() - gain[acted].mean() - self.entropy_bonus())
        return self.report([self.fit_values(states, returns)])

    def report(self, value_losses: list[float], **more: float) -> dict[str, float]:
        """Return the figures to log: the critic's mean loss, `more`, and the noise's size."""
        std = float(self.log_std.detach().exp().mean())
        return {"critic_loss": float(np.mean(value_losses)), **more, "exploration": std}
