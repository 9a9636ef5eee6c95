"""Generative adversarial imitation (Ho and Ermon, 2016), with PPO as its policy step.

The discriminator's logit d is high for demonstrations, and the reward is -log(1 - sigmoid(d)).
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from residual_rl.core.arrays import Array, State
from residual_rl.core.settings import within
from residual_rl.learn.adam import Adam
from residual_rl.learn.algorithms.ppo import PPO, PPOSettings
from residual_rl.learn.buffers.trajectories import Trajectory
from residual_rl.learn.networks.actors_and_critics import mlp
from residual_rl.learn.networks.normalizer import Normalizer
from residual_rl.learn.on_policy import Rollout


@dataclass(frozen=True, kw_only=True)
class GAILSettings(PPOSettings):
    """PPO's settings and the discriminator's. conf/algo/gail.yaml has the meanings."""

    task_reward_share: float = within(0.0, 1.0)
    discriminator_learning_rate: float = within(0.0)
    discriminator_updates: int = within(1, 10_000)
    gradient_penalty: float = within(0.0)


def discriminator_loss(shown: Tensor, own: Tensor) -> Tensor:
    """-mean(log D(demonstration)) - mean(log(1 - D(policy))), from the logits."""
    return softplus(-shown).mean() + softplus(own).mean()


class GAIL(PPO):
    """PPO on a reward for steps that a discriminator takes for the demonstrator's."""

    settings_type = GAILSettings
    settings: GAILSettings
    lacks = ("pixels",)
    imitates = "steps"
    needs_demos = True

    def build(self) -> None:
        """Add the discriminator and its optimizer to PPO's networks."""
        super().build()
        inputs = self.inputs
        hidden = self.settings.hidden
        size = inputs.controller_spec.features.present + inputs.residual_size
        self.discriminator = nn.Sequential(
            mlp(size, hidden, False), nn.Linear([size, *hidden][-1], 1)
        )
        self.networks["discriminator"] = self.discriminator.to(self.device)
        # Its own scale, because the actor's floor may leave distances too small to tell apart.
        self.scale = Normalizer(inputs.controller_spec.features.present)
        self.networks["scale"] = self.scale.to(self.device)
        self.optimizers["discriminator"] = Adam(self.discriminator.parameters())
        self._shown: dict[str, Array] = {
            "states": np.zeros((0, inputs.state_size), dtype=np.float32),
            "residuals": np.zeros((0, inputs.residual_size)),
        }

    def add_demonstrations(self, shown: list[Trajectory], lasting: bool) -> None:
        """Keep these episodes' states and residuals as the discriminator's examples."""
        new = {"states": [t.states[:-1] for t in shown], "residuals": [t.residuals for t in shown]}
        samples = self.inputs.all_transformed_states(self.tensor(np.concatenate(new["states"])))
        self.scale.observe(samples.flatten(0, 1)[:, : len(self.scale.gain)])
        self._shown = {key: np.concatenate([old, *new[key]]) for key, old in self._shown.items()}

    def _evidence(self, states: Tensor, residuals: Tensor) -> Tensor:
        """The present observation and the command. A history would betray exploration."""
        command = self.inputs.command(states, residuals.clamp(-1.0, 1.0))
        return torch.cat([self.scale(states[:, : len(self.scale.gain)]), command], dim=1)

    @torch.no_grad()
    def rewards(self, states: Array, residuals: Array, earned: Array) -> Array:
        """Return the task's rewards mixed with the discriminator's, shape (time, batch)."""
        evidence = self._evidence(*(self.tensor(x).flatten(0, 1) for x in (states, residuals)))
        likeness = softplus(self.discriminator(evidence)).reshape(earned.shape).cpu().numpy()
        share = self.settings.task_reward_share
        return share * earned + (1 - share) * likeness

    def _drawn(self, states: Array, residuals: Array, noise: Tensor | float) -> Tensor:
        rows = self.random.integers(len(states), size=self.settings.batch_size)
        seen = self.tensor(states[rows])
        chosen = self.tensor(residuals[rows])
        chosen += noise * self.tensor(self.random.standard_normal(chosen.shape))
        self.inputs.spread_over_transforms(seen, chosen)
        return self._evidence(seen, chosen)

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        """Update the policy by PPO, then the discriminator, and return their losses."""
        figures = super().update(rollout, move_actor)
        for _ in range(self.settings.discriminator_updates):
            # Demonstrations get exploration's noise too, or it alone would tell the two apart.
            shown = self._drawn(**self._shown, noise=self.log_std.detach().exp()).requires_grad_()
            logits = self.discriminator(shown)
            own = self.discriminator(self._drawn(rollout.states, rollout.residuals, 0.0))
            (slope,) = torch.autograd.grad(logits.sum(), shown, create_graph=True)
            loss = discriminator_loss(logits, own)
            steepness = slope.square().sum(dim=1).mean()
            self.descend("discriminator", loss + self.settings.gradient_penalty * steepness)
        return figures | {"discriminator_loss": loss.item()}

    def state(self) -> State:
        """Return the learner's state with the demonstrations, for a checkpoint."""
        return {**super().state(), "shown": dict(self._shown)}

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        super().load_state(state)
        self._shown = state["shown"]


LEARNER = GAIL
