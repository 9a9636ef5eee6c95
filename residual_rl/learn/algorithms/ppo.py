"""Proximal policy optimization (Schulman et al., 2017)."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from residual_rl.core.arrays import Array
from residual_rl.core.settings import within
from residual_rl.learn.gaussian import GaussianLearner, RecurrentSettings
from residual_rl.learn.on_policy import Rollout
from residual_rl.learn.threads import side_by_side


@dataclass(frozen=True, kw_only=True)
class PPOSettings(RecurrentSettings):
    """conf/algo/ppo.yaml has the meanings."""

    epochs: int = within(1, 1000)
    batch_size: int = within(1)
    clip_range: float = within(0.0, 1.0)
    max_kl: float = within(0.0)


def clipped_objective(log_ratio: Tensor, advantage: Tensor, clip_range: float) -> Tensor:
    """min(r * A, clip(r, 1 - e, 1 + e) * A), where r is the probability ratio."""
    # A mirrored sample can be far less or more likely than its original; keep exp() finite.
    ratio = log_ratio.clamp(max=5.0).exp()
    clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
    return torch.minimum(ratio * advantage, clipped * advantage)


class PPO(GaussianLearner):
    """Several epochs of clipped policy-gradient steps on each rollout."""

    settings_type = PPOSettings
    settings: PPOSettings
    scheduled = (*GaussianLearner.scheduled, "clip_range")
    lacks: ClassVar[tuple[str, ...]] = ()

    def minibatches(self, size: int) -> Iterator[Array]:
        """A recurrent actor gets all the steps of some simulations."""
        if not self.settings.memory:
            yield from super().minibatches(size)
            return
        rows = np.arange(size).reshape(-1, self.settings.envs)
        count = np.clip(size // self.settings.batch_size, 1, self.settings.envs)
        for chosen in np.array_split(self.random.permutation(self.settings.envs), count):
            yield rows[:, chosen].ravel()

    def gains(self, log_ratio: Tensor, advantage: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Return each sample's objective, and whether the present policy drew it."""
        clip_range = self.factor("clip_range") * self.settings.clip_range
        return clipped_objective(log_ratio, advantage, clip_range), samples >= 0

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        """Fit the critic and, if `move_actor`, the policy.

        Return the losses and the KL divergence.
        """
        size = len(rollout.returns)
        group = self.inputs.group_size
        # Row element * size + i is sample i under that element of the symmetry group. Each epoch
        # shows each sample once, in its next image, so symmetry costs no time.
        states, residuals, _, returns = self.with_transformed_samples(rollout)
        first = self.random.integers(group, size=size)
        epochs = [
            [
                torch.as_tensor((first[chosen] + epoch) % group * size + chosen, device=self.device)
                for chosen in self.minibatches(size)
            ]
            for epoch in range(self.settings.epochs)
        ]
        numbers = self.critics.numbers(states)
        value_losses, kl = side_by_side(
            lambda: [
                self.fit_values(numbers.index_select(0, rows), returns[rows])
                for rows in itertools.chain(*epochs)
            ],
            lambda: (
                self.improve(states, residuals, rollout.advantages, epochs) if move_actor else 0
            ),
            self.threads > 1,
        )
        return self.report(value_losses, kl=kl, **self.learn_to_see(states))

    def improve(
        self, states: Tensor, residuals: Tensor, advantages: Array, epochs: list[list[Tensor]]
    ) -> float:
        """Return the KL divergence. An image has its original's advantage and probability."""
        settings = self.settings
        size = len(advantages)
        kl = 0.0
        advantage, acted = self.standardized(advantages, states[:size])
        gate = torch.as_tensor(acted, device=self.device)
        always = acted.all()
        features = self.actor.having_looked(self.inputs.features(states))
        with torch.no_grad():
            old = self.log_probability(features[:size], residuals[:size], settings.envs)
        for batches in epochs:
            divergences = []
            for rows in batches:
                samples = rows % size
                sequences = len(rows) * settings.envs // size
                if not (always or gate[samples].any()):
                    continue
                seen = features.index_select(0, rows)
                log_ratio = self.log_probability(seen, residuals[rows], sequences) - old[samples]
                if not always:
                    kept = gate[samples]
                    rows = rows[kept]
                    samples = samples[kept]
                    log_ratio = log_ratio[kept]
                gains, drawn = self.gains(log_ratio, advantage[samples], samples)
                self.descend("actor", self.saturation() - gains.mean() - self.entropy_bonus())
                divergences.append(log_ratio.detach()[drawn & (rows < size)])
            if divergences and len(originals := torch.cat(divergences)):
                kl = float((originals.exp() - 1 - originals).mean())
                if kl > settings.max_kl:
                    break
        return kl


LEARNER = PPO
