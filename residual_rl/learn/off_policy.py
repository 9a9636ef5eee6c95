"""The off-policy loop: store episodes, and learn from random samples of them."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from residual_rl.core.arrays import Array, State, clip
from residual_rl.core.episode import MAX_SHOWN_STEPS, Episodes
from residual_rl.core.errors import UserError
from residual_rl.core.settings import within
from residual_rl.learn.buffers.hindsight import relabel
from residual_rl.learn.buffers.recorder import Recorder
from residual_rl.learn.buffers.replay import Replay, Sample
from residual_rl.learn.collector import Collector, Penalties
from residual_rl.learn.learner import Learner, LearnerSettings
from residual_rl.learn.networks.parameter_noise import ParameterNoise

# Control steps between bursts of updates. Sampling for a whole burst at once is much cheaper.
_BURST_STEPS = 10
_SAMPLED_TOGETHER = 64
_PRIORITIZED_TOGETHER = 8


@dataclass(frozen=True, kw_only=True)
class OffPolicySettings(LearnerSettings):
    """What every learner with a replay has. conf/algo/td3.yaml has the meanings."""

    replay_size: int = within(1)
    batch_size: int = within(1, 65_536)
    updates_per_step: float = within(1e-6, 100.0)
    n_step: int = within(1, 100)
    target_rate: float = within(0.0, 1.0)
    priority_exponent: float = within(0.0, 10.0, default=0.0)
    importance_exponent: float = within(0.0, 1.0, default=0.4)
    demo_share: float = within(0.0, 0.99, default=0.25)


class Batch(NamedTuple):
    """`replay.Sample` as tensors, with scaled rewards."""

    states: Tensor
    residuals: Tensor
    rewards: Tensor
    weights: Tensor
    next_states: Tensor
    importance: Tensor | float = 1.0


class OffPolicyLearner(Learner):
    """A subclass explores in `try_out`. The schedule `residual_on` then lets a share through."""

    family = "off_policy"
    scheduled = (*Learner.scheduled, "residual_on")
    imitates = "rewards"
    perturbed_actor: ParameterNoise | None = None
    demonstrations: Replay | None = None
    updates_due = 0.0

    def __init__(self, *arguments: Any, **named: Any) -> None:
        self._online: list[Tensor] = []
        self._targets: list[Tensor] = []
        self._errors: list[Tensor] = []
        super().__init__(*arguments, **named)
        self.copies = getattr(self.settings, "hindsight_goals", 0)
        if self.copies and not self.inputs.controller_spec.spec.can_relabel:
            raise UserError("this task has no goal to relabel; set algo.hindsight_goals=0")

    def try_out(self, features: Array) -> Array:
        """Return residuals with exploration noise, (batch, residual entries), before clipping."""
        raise NotImplementedError

    def update(self, batch: Batch, move_actor: bool) -> dict[str, float]:
        """Learn from one batch, and return figures to log.

        The actor changes only if `move_actor`.
        """
        raise NotImplementedError

    def explore(self, features: Array) -> Array:
        """Return `try_out`'s residuals within the scheduled bound, and zero where they are off."""
        reach = self.factor("bound")
        residual = clip(self.try_out(features), -reach, reach)
        share = self.factor("residual_on")
        if share < 1:
            residual *= self.random.random((len(residual), 1)) < share
        return residual

    def start_episodes(self, mask: Array) -> None:
        """Renew the exploration noise, as the simulations in `mask` begin new episodes."""
        if self.perturbed_actor is not None:
            self.perturbed_actor.renew()

    @property
    def explores_by_row(self) -> bool:
        """Parameter noise is one for the whole batch, and adapts to all of it."""
        return self.perturbed_actor is None

    def add_target(self, name: str) -> Any:
        """Return a slow copy of a network. It shares the original's statistics."""
        online: Any = self.networks[name]
        target = copy.deepcopy(online).requires_grad_(False)
        for shared in {"normalizer", "popart", "reach"} & set(dir(online)):
            setattr(target, shared, getattr(online, shared))
        self.networks[f"target_{name}"] = target
        self._online += online.parameters()
        self._targets += target.parameters()
        return target

    @torch.no_grad()
    def move_targets(self) -> None:
        """Move each target network `target_rate` of the way to its online network."""
        for target, online in zip(self._targets, self._online, strict=True):
            target.lerp_(online, self.settings.target_rate)

    def fit_critics(
        self, batch: Batch, values_of: Callable[[], Tensor], targets: Tensor
    ) -> dict[str, float]:
        """Take a step that brings `values_of()`, (critics, batch), to `targets`.

        Return the loss.
        """
        errors = self.value_errors(values_of, targets)
        loss = (batch.importance * errors.square()).mean()
        self.descend("critic", loss)
        if self.settings.priority_exponent:
            self._errors.append(errors.detach().abs().mean(dim=0)[self._shown_in_batch :])
        return {"critic_loss": loss.item()}

    def store(
        self, replay: Replay, episodes: Episodes, reward_of: Callable[[Array], Array]
    ) -> None:
        """Add episodes to a replay, with hindsight copies whose rewards `reward_of` gives."""
        replay.add(episodes)
        if self.copies:
            replay.add(
                relabel(episodes, self.copies, self.inputs.controller_spec, reward_of, self.random)
            )

    def earned_updates(self, steps: int) -> int:
        """Return the whole updates that these steps pay for. The rest carries over."""
        whole, self.updates_due = divmod(
            self.updates_due + steps * self.settings.updates_per_step, 1
        )
        return int(whole)

    def learn_from(self, replay: Replay, updates: int, move_actor: bool) -> dict[str, float]:
        """Update on this many batches from the replay, and return the newest figures."""
        exponent = self.settings.priority_exponent
        losses: dict[str, float] = {}
        together = _PRIORITIZED_TOGETHER if exponent else _SAMPLED_TOGETHER
        together = 1 if self.inputs.controller_spec.image else together
        for done in range(0, updates, together):
            for batch in self.batches(replay, min(updates - done, together)):
                losses |= self.update(batch, move_actor)
            if exponent:
                replay.prioritize(torch.cat(self._errors).cpu().numpy(), exponent)
                self._errors.clear()
        return losses

    @property
    def _shown_in_batch(self) -> int:
        """How many rows, at the start of each batch, are from demonstrations."""
        return (
            int(self.settings.demo_share * self.settings.batch_size) if self.demonstrations else 0
        )

    def batches(self, replay: Replay, count: int) -> list[Batch]:
        """Sample batches in which an equal share lies under each element of the symmetry group."""
        settings: OffPolicySettings = self.settings
        size = settings.batch_size
        shown = self._shown_in_batch
        drawing = settings.n_step, settings.discount, self.random
        sample = replay.sample(count * (size - shown), *drawing)
        # The correction for sampling by priority becomes whole as the run ends.
        correction = 1 - (1 - settings.importance_exponent) * max(1 - self.progress, 0.0)
        importance = (sample.chances / sample.chances.min()) ** -correction
        if self.demonstrations and shown:
            given = self.demonstrations.sample(count * shown, *drawing)
            pairs = zip(vars(given).values(), vars(sample).values(), strict=True)
            sample = Sample(*(_in_each_batch(count, *pair) for pair in pairs))
            importance = _in_each_batch(count, given.chances, importance)
        rewards = settings.reward_scale * sample.rewards
        states, residuals, *rest, following = map(
            self.tensor,
            (sample.states, sample.residuals, rewards, sample.weights, sample.next_states),
        )
        self.inputs.spread_over_transforms(states, residuals)
        self.inputs.spread_over_transforms(following)
        whole = (states, residuals, *rest, following, self.tensor(importance))
        parts = (column.split(size) for column in whole)
        return [Batch(*columns) for columns in zip(*parts, strict=True)]

    def new_replay(self, penalties: Penalties) -> Replay:
        """Return an empty replay of `replay_size`, whose rewards bear these penalties."""
        settings = self.settings
        inputs = self.inputs
        prioritized = settings.priority_exponent > 0
        return Replay(settings.replay_size, inputs.controller_spec, inputs, penalties, prioritized)


def _in_each_batch(count: int, first: Array, rest: Array) -> Array:
    parts = [rows.reshape(count, -1, *rows.shape[1:]) for rows in (first, rest)]
    return np.concatenate(parts, axis=1).reshape(-1, *rest.shape[1:])


class OffPolicyLoop:
    """Alternates collecting and learning. With `running`, the normalizers follow the new data."""

    def __init__(
        self, learner: OffPolicyLearner, collector: Collector, penalties: Penalties, running: bool
    ) -> None:
        settings: OffPolicySettings = learner.settings
        controller_spec = collector.controller.controller_spec
        env = collector.env
        least = settings.envs * (env.spec.episode_steps + 1) * (learner.copies + 1)
        if settings.replay_size < least:
            raise UserError(
                f"algo.replay_size must hold an episode of every simulation: at least {least}"
            )
        self.learner = learner
        self.collector = collector
        self.replay = learner.new_replay(penalties)
        self._shown = learner.demonstrations = Replay(
            MAX_SHOWN_STEPS * (learner.copies + 2), controller_spec, learner.inputs, penalties
        )
        self._recorder = Recorder(controller_spec, collector.count, env.parameter_layout.size)
        self._running_normalizer = running

    def add_demonstrations(self, episodes: Sequence[Episodes], lasting: bool) -> None:
        """Store episodes in the demonstrations' own replay."""
        for episode in episodes:
            self.learner.store(self._shown, episode, self.collector.env.reward)

    def iterate(self, most_steps: int) -> dict[str, float]:
        """Collect about `most_steps` steps at most, make the updates due, and return losses."""
        learner = self.learner
        settings: OffPolicySettings = learner.settings
        length = min(_BURST_STEPS, -(-most_steps // settings.envs))
        self._collect(length)
        if not len(self.replay):
            return {}
        warm = self.collector.steps > settings.critic_warmup_steps
        return learner.learn_from(self.replay, learner.earned_updates(length * settings.envs), warm)

    def _collect(self, length: int) -> None:
        learner = self.learner
        collector = self.collector
        steps = collector.collect(length)
        for _, episodes in self._recorder.add(steps):
            learner.store(self.replay, episodes, collector.env.reward)
        if self._running_normalizer:
            learner.observe(np.concatenate(learner.inputs.states_at(steps.before)))

    def state(self) -> State:
        """Return the replays and the unfinished episodes, for a checkpoint."""
        return {
            "replay": self.replay.state(),
            "shown": self._shown.state(),
            "recorder": self._recorder.state(),
            "updates_due": self.learner.updates_due,
        }

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        self.replay.load_state(state["replay"])
        if "shown" in state:
            self._shown.load_state(state["shown"])
        self._recorder.load_state(state["recorder"])
        self.learner.updates_due = state["updates_due"]
