"""The on-policy loop: collect a rollout, learn from it, throw it away."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from residual_rl.core.arrays import Array, State
from residual_rl.core.episode import Episodes
from residual_rl.core.settings import within
from residual_rl.learn.buffers.episode_selector import EpisodeSelector
from residual_rl.learn.buffers.trajectories import Trajectory, trajectories
from residual_rl.learn.collector import Collector, Penalties
from residual_rl.learn.learner import Learner, LearnerSettings
from residual_rl.learn.returns import advantages

_MOST_STAGGERED_GROUPS = 10  # each restarts by itself, which takes time


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings(LearnerSettings):
    """What every learner on fresh rollouts has. conf/algo/ppo.yaml has the meanings."""

    rollout_steps: int = within(1, 100_000)


@dataclass(frozen=True)
class Rollout:
    """Samples, a step of every simulation after another.

    `residuals` are as sampled, before their bound was enforced.
    """

    states: Array
    residuals: Array
    advantages: Array
    returns: Array


class OnPolicyLearner(Learner):
    """whole_episodes: whether a rollout must be long enough to hold one.

    keeps_episodes: whether `remember` gets each one that ends.
    """

    family = "on_policy"
    whole_episodes: ClassVar[bool] = False
    keeps_episodes: ClassVar[bool] = False

    def add_demonstrations(self, shown: list[Trajectory], lasting: bool) -> None:
        """For a learner that `imitates`. A person's are `lasting`."""
        raise NotImplementedError

    def remember(self, episodes: list[Trajectory], rewarded: Array) -> None:
        """Take finished episodes, and whether each was rewarded.

        It is called if `keeps_episodes`.
        """
        raise NotImplementedError

    def rewards(self, states: Array, residuals: Array, earned: Array) -> Array:
        """Return the (time, batch) rewards to learn from, given the task's."""
        return earned

    @torch.no_grad()
    def value(self, states: Array) -> Array:
        """Return the critic's value of each state, shape (batch,)."""
        return self.critics(self.tensor(states))[0].cpu().numpy()

    def values_along(self, states: Array, residuals: Array) -> Array:
        """Return a value for each of (time + 1, batch) states, given what was done in them."""
        return self.value(states.reshape(-1, states.shape[2])).reshape(len(states), -1)

    def advantages(self, rewards: Array, values: Array, following: Array, ended: Array) -> Array:
        """Steps that get NaN are left out."""
        settings = self.settings
        return advantages(rewards, values, following, ended, settings.discount, settings.gae_lambda)

    def minibatches(self, size: int) -> Iterator[Array]:
        """Yield the indices below `size`, shuffled, in parts of about `batch_size`."""
        yield from np.array_split(
            self.random.permutation(size), max(1, size // self.settings.batch_size)
        )

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        """Learn from one rollout, and return figures to log.

        The actor changes only if `move_actor`.
        """
        raise NotImplementedError


class OnPolicyLoop:
    """Alternates rollouts and updates. With `running`, the normalizers follow each rollout."""

    def __init__(
        self, learner: OnPolicyLearner, collector: Collector, penalties: Penalties, running: bool
    ) -> None:
        self.learner = learner
        self.collector = collector
        self._penalties = penalties
        self._running_normalizer = running
        self.episode_selector = None
        if learner.keeps_episodes:
            self.episode_selector = EpisodeSelector(collector, learner.settings.saved_episodes)
        elif isinstance(learner.settings, OnPolicySettings) and not learner.whole_episodes:
            # Or each rollout would hold one part of the episode, and unlearn the others.
            rollouts = collector.env.spec.episode_steps // learner.settings.rollout_steps
            collector.stagger(min(max(rollouts, 1), _MOST_STAGGERED_GROUPS))

    def add_demonstrations(self, episodes: Sequence[Episodes], lasting: bool) -> None:
        """Pass episodes to the learner. Unless `lasting`, it may drop them later."""
        self.learner.add_demonstrations([t for e in episodes for t in self._learned(e)], lasting)
        if self.episode_selector:
            self.episode_selector.compare_with(episodes)

    def _learned(self, episodes: Episodes) -> list[Trajectory]:
        return trajectories(episodes, self.learner.inputs, self._penalties)

    def iterate(self, most_steps: int) -> dict[str, float]:
        """Collect a rollout of about `most_steps` steps at most, learn, and return the figures."""
        settings: OnPolicySettings = self.learner.settings
        warm = self.collector.steps >= settings.critic_warmup_steps
        least = self.collector.env.spec.episode_steps if self.learner.whole_episodes else 0
        length = min(max(settings.rollout_steps, least), -(-most_steps // settings.envs))
        rollout = self.collect(length)
        if not len(rollout.returns):
            return {}
        losses = self.learner.update(rollout, move_actor=warm)
        # Only after the update, which must see the policy that collected the rollout.
        if self._running_normalizer:
            self.learner.observe(rollout.states)
        return losses

    def collect(self, length: int) -> Rollout:
        """Step every simulation `length` times, and return the samples with their advantages."""
        learner = self.learner
        inputs = self.learner.inputs
        settings: OnPolicySettings = learner.settings
        steps = self.collector.collect(length, looks_ahead=True)
        residuals = steps.residual
        ended = steps.ended
        if self.episode_selector:
            for episodes, rewarded in self.episode_selector.add(steps):
                learner.remember(self._learned(episodes), rewarded)
        upcoming = inputs.states_at(steps.upcoming)
        states = np.concatenate([inputs.states_at(steps.before), upcoming[None]])
        final_values = np.zeros(ended.shape)
        if ended.any():
            final = inputs.states_at(steps.final)
            final_values[ended] = steps.truncated[ended] * learner.value(final)

        costs = self._penalties.cost(residuals, steps.jerk)
        rewards = learner.rewards(states[:-1], residuals, steps.reward) - costs
        values = learner.values_along(states, residuals)
        following = np.where(ended, final_values, values[1:])
        gains = learner.advantages(settings.reward_scale * rewards, values[:-1], following, ended)
        columns = (states[:-1], residuals, gains, gains + values[:-1])
        unknown = np.isnan(gains)
        if unknown.any():
            return Rollout(*(column[~unknown] for column in columns))
        return Rollout(*(column.reshape(gains.size, *column.shape[2:]) for column in columns))

    def state(self) -> State:
        """Return the kept episodes, if the learner keeps any, for a checkpoint."""
        return self.episode_selector.state() if self.episode_selector else {}

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        if self.episode_selector:
            self.episode_selector.load_state(state)
