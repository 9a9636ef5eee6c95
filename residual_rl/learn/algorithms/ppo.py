"""Proximal policy optimization (Schulman et al., 2017)."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from residual_rl.core.arrays import Array
from residual_rl.core.settings import within
from residual_rl.learn.gaussian import GaussianLearner, RecurrentSettings
from residual_rl.learn.on_policy import Rollout


@dataclass(frozen=True, kw_only=True)
class PPOSettings(RecurrentSettings):
    epochs: int = within(1, 1000)
    batch_size: int = within(1)
    clip_range: float = within(0.0, 1.0)
    max_kl: float = within(0.0)


def clipped_objective(log_ratio: Tensor, advantage: Tensor, clip_range: float) -> Tensor:
    """mean(min(r * A, clip(r, 1 - e, 1 + e) * A)), where r is the probability ratio."""
    # A mirrored sample can be far less or more likely than its original; keep exp() finite.
    ratio = log_ratio.clamp(max=5.0).exp()
    clipped = ratio.clamp(1 - clip_range, 1 + clip_range)
    return torch.minimum(ratio * advantage, clipped * advantage).mean()


class PPO(GaussianLearner):
    settings_type = PPOSettings
    settings: PPOSettings
    scheduled = (*GaussianLearner.scheduled, "clip_range")
    lacks = ()

    def minibatches(self, size: int) -> Iterator[Array]:
        """A recurrent actor gets all the steps of some simulations."""
        if not self.settings.memory:
            yield from super().minibatches(size)
            return
        rows = np.arange(size).reshape(-1, self.settings.envs)
        count = np.clip(size // self.settings.batch_size, 1, self.settings.envs)
        for chosen in np.array_split(self.random.permutation(self.settings.envs), count):
            yield rows[:, chosen].ravel()

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        settings, inputs = self.settings, self.inputs
        size, group = len(rollout.returns), inputs.group_size
        # Row element * size + i is sample i under that element of the symmetry group. An image
        # shares its original's old probability too.
        states, residuals, _, returns = self.with_images(rollout)
        with torch.no_grad():
            old = self.log_probability(states[:size], residuals[:size], settings.envs)
        advantage, acted = self.standardized(rollout.advantages, states[:size])
        clip_range = self.factor("clip_range") * settings.clip_range

        first_element = self.random.integers(group, size=size)
        value_losses, kl = [], 0.0
        for epoch in range(settings.epochs):
            # Each epoch shows each sample once, in its next image, so symmetry costs no time.
            elements = (first_element + epoch) % group
            divergences = []
            for chosen in self.minibatches(size):
                rows = torch.as_tensor(elements[chosen] * size + chosen, device=self.device)
                samples, state = rows % size, self.augmented(states.index_select(0, rows))
                value_losses.append(self.fit_values(state, returns[samples]))
                if move_actor and acted[chosen].any():
                    sequences = len(chosen) * settings.envs // size
                    log_ratio = (
                        self.log_probability(state, residuals[rows], sequences) - old[samples]
                    )
                    if not acted[chosen].all():
                        kept = torch.as_tensor(acted[chosen], device=self.device)
                        rows, samples, log_ratio = rows[kept], samples[kept], log_ratio[kept]
                    gain = clipped_objective(log_ratio, advantage[samples], clip_range)
                    self.descend("actor", self.seeing_loss(state) - gain - self.entropy_bonus())
                    divergences.append(log_ratio.detach()[rows < size])
            if divergences and len(originals := torch.cat(divergences)):
                kl = float((originals.exp() - 1 - originals).mean())
                move_actor = kl <= settings.max_kl
        seeing = {"seeing_loss": self.seeing_loss(state).item()} if inputs.design.image else {}
        return self.report(value_losses, kl=kl, **seeing)


LEARNER = PPO
