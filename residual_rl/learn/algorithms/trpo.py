"""Trust region policy optimization (Schulman et al., 2015)."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector

from residual_rl.core.settings import within
from residual_rl.learn.gaussian import GaussianLearner, GaussianSettings
from residual_rl.learn.on_policy import OnPolicyLearner, Rollout

_BACKTRACKS = 10
_SHRINK = 0.8


@dataclass(frozen=True, kw_only=True)
class TRPOSettings(GaussianSettings):
    """conf/algo/trpo.yaml has the meanings."""

    gae_lambda: float = within(0.0, 1.0)
    max_kl: float = within(1e-9)
    solver_steps: int = within(1, 1000)
    damping: float = within(0.0)
    curvature_every: int = within(1)
    epochs: int = within(1, 1000)
    batch_size: int = within(1)


def conjugate_gradient(times: Callable[[Tensor], Tensor], target: Tensor, steps: int) -> Tensor:
    """Return x with times(x) near the target."""
    solution = torch.zeros_like(target)
    left = target
    direction = target
    for _ in range(steps):
        size = left @ left
        if size < 1e-12:
            break
        image = times(direction)
        length = size / (direction @ image)
        solution = solution + length * direction
        left = left - length * image
        direction = left + (left @ left) / size * direction
    return solution


class TRPO(GaussianLearner):
    """A natural-gradient step on each rollout, within a limit on the KL divergence."""

    settings_type = TRPOSettings
    settings: TRPOSettings
    scheduled = OnPolicyLearner.scheduled

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        """Move the policy if `move_actor`, then fit the critic.

        Return the loss and the divergence.
        """
        states, residuals, advantages, returns = self.with_transformed_samples(rollout)
        advantage, acted = self.standardized(advantages, states)
        kl = 0.0
        if move_actor and acted.any():
            with torch.no_grad():
                advantage *= self.trusted(self.log_probability(states, residuals))
            kl = self.improve(states[acted], residuals[acted], advantage[acted])
        value_losses = [
            self.fit_values(states[chosen], returns[chosen])
            for _ in range(self.settings.epochs)
            for chosen in self.minibatches(len(states))
        ]
        return self.report(value_losses, kl=kl)

    def improve(self, states: Tensor, residuals: Tensor, advantage: Tensor) -> float:
        """Maximize mean(ratio * advantage) subject to KL(old, new) <= max_kl. Return the KL."""
        settings = self.settings
        parameters = self.policy_parameters
        max_kl = self.factor("learning_rate") * settings.max_kl
        with torch.no_grad():
            old = self.log_probability(states, residuals)
            old_means = self.means(states)
            old_log_std = self.log_std.clone()
            start = parameters_to_vector(parameters)

        def gain() -> Tensor:
            ratio = (self.log_probability(states, residuals) - old).exp()
            return (advantage * ratio).mean() - self.saturation()

        def divergence(rows: slice = slice(None)) -> Tensor:
            apart = (2 * old_log_std).exp() + (old_means[rows] - self.means(states[rows])).square()
            each = self.log_std - old_log_std + apart / (2 * (2 * self.log_std).exp()) - 0.5
            return each.sum(dim=1).mean()

        def gradient(value: Tensor, twice: bool = False) -> Tensor:
            parts = torch.autograd.grad(value, parameters, retain_graph=True, create_graph=twice)
            return torch.cat([part.flatten() for part in parts])

        slope = gradient(divergence(slice(None, None, settings.curvature_every)), twice=True)

        def fisher_times(vector: Tensor) -> Tensor:
            return gradient(slope @ vector) + settings.damping * vector

        before = gain()
        direction = conjugate_gradient(fisher_times, gradient(before), settings.solver_steps)
        step = direction * (2 * max_kl / (direction @ fisher_times(direction))).sqrt()
        with torch.no_grad():
            for tries in range(_BACKTRACKS):
                self._move_to(start + _SHRINK**tries * step)
                kl = divergence()
                if kl <= max_kl and gain() > before:
                    return float(kl)
            self._move_to(start)
        return 0.0

    def _move_to(self, vector: Tensor) -> None:
        sizes = [parameter.numel() for parameter in self.policy_parameters]
        for parameter, part in zip(self.policy_parameters, vector.split(sizes), strict=True):
            parameter.copy_(part.view_as(parameter))


LEARNER = TRPO
