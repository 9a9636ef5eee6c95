"""PPO+D (Libardi et al., 2021): PPO whose rollouts also replay kept episodes.

The paper's actions are discrete, and it gives a replayed one the old probability 1. So a replay
with a positive advantage is never clipped, and one with a negative advantage nearly always is. A
density has no such ceiling, so here a replayed step gains max(advantage, 0) * log pi.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from residual_rl.core.arrays import Array, State
from residual_rl.core.errors import UserError
from residual_rl.core.settings import within
from residual_rl.learn.algorithms.ppo import PPO, PPOSettings
from residual_rl.learn.buffers.episode_buffers import EpisodeBuffers
from residual_rl.learn.buffers.trajectories import Trajectory
from residual_rl.learn.on_policy import Rollout


@dataclass(frozen=True, kw_only=True)
class PPODSettings(PPOSettings):
    """PPO's settings and the buffers'. conf/algo/ppod.yaml has the meanings."""

    rho: float = within(0.0, 1.0)
    phi: float = within(0.0, 1.0)
    alpha: float = within(0.0, 100.0)
    buffer_size: int = within(1, 100_000)
    saved_episodes: int = within(0, 10_000)


class PPOD(PPO):
    """PPO that mixes demonstrations and its own best episodes into each rollout."""

    settings_type = PPODSettings
    settings: PPODSettings
    lacks = ("pixels", "privileged_critic")
    imitates = "rewards"
    needs_demos = True
    keeps_episodes = True

    def build(self) -> None:
        """Check the settings, and add the two episode buffers."""
        super().build()
        settings = self.settings
        if settings.rho + settings.phi > 0.9:
            raise UserError("algo.rho and algo.phi must not add up to more than 0.9; lower one")
        if settings.memory:
            raise UserError("algo=ppod cannot replay a memory; set algo.recurrent=none")
        self.buffers = EpisodeBuffers(
            settings.buffer_size, settings.rho, settings.phi, settings.alpha
        )
        self._live = 0

    def add_demonstrations(self, shown: list[Trajectory], lasting: bool) -> None:
        """Keep these episodes as rewarded ones. Unless `lasting`, newer ones may displace them."""
        self.buffers.add_rewarded(shown, lasting)

    def remember(self, episodes: list[Trajectory], rewarded: Array) -> None:
        """Keep the `rewarded` episodes, and of the others those that reached the highest values."""
        others = [one for one, good in zip(episodes, rewarded, strict=True) if not good]
        self.buffers.add_rewarded(
            [one for one, good in zip(episodes, rewarded, strict=True) if good]
        )
        if self.buffers.chances[0] < self.settings.rho + self.settings.phi:
            self.buffers.values = self._peaks(self.buffers.valued)
            self.buffers.add_valued(others, self._peaks(others))

    def _values(self, episodes: list[Trajectory]) -> list[Array]:
        if not episodes:
            return []
        ends = np.cumsum([len(one.states) for one in episodes])[:-1]
        return np.split(self.value(np.concatenate([one.states for one in episodes])), ends)

    def _peaks(self, episodes: list[Trajectory]) -> Array:
        return np.array([values.max() for values in self._values(episodes)])

    def replayed(self, episode: Trajectory, values: Array) -> Rollout:
        """Return a kept episode as a rollout, given its states' values now, shape (steps + 1,)."""
        following = np.r_[values[1:-1], values[-1] * (not episode.terminated)]
        rewards = self.settings.reward_scale * episode.rewards
        ended = np.zeros(len(following), bool)
        gains = self.advantages(rewards, values[:-1], following, ended)
        return Rollout(episode.states[:-1], episode.residuals, gains, gains + values[:-1])

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        """Join replayed episodes to the rollout, update by PPO, and return the losses."""
        # Episodes that all began together end together, so replays are spread by steps instead.
        self._live = len(rollout.returns)
        steps = self.inputs.controller_spec.spec.episode_steps
        drawn = self.buffers.draw(-(-self._live // steps), self.random)
        parts = [rollout, *map(self.replayed, drawn, self._values(drawn))]
        joined = Rollout(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))
        rho, phi = self.buffers.chances
        return super().update(joined, move_actor) | {"rho": rho, "phi": phi}

    def gains(self, log_ratio: Tensor, advantage: Tensor, samples: Tensor) -> tuple[Tensor, Tensor]:
        """Return each sample's objective, and whether it is live.

        Replayed ones are only imitated.
        """
        gains, _ = super().gains(log_ratio, advantage, samples)
        live = samples < self._live
        return torch.where(live, gains, advantage.clamp(min=0.0) * log_ratio), live

    def state(self) -> State:
        """Return the learner's state with the buffers, for a checkpoint."""
        return {**super().state(), "buffers": self.buffers.state()}

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        super().load_state(state)
        self.buffers.load_state(state["buffers"])


LEARNER = PPOD
