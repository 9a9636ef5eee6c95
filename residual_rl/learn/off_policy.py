"""The off-policy loop: store episodes, and learn from random samples of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from residual_rl.core.arrays import State
from residual_rl.core.errors import UserError
from residual_rl.core.settings import within
from residual_rl.learn.collector import Collector, Penalties
from residual_rl.learn.hindsight import relabel
from residual_rl.learn.learner import Learner, LearnerSettings
from residual_rl.learn.networks import ActorNetwork
from residual_rl.learn.recorder import Recorder
from residual_rl.learn.replay import Replay

# Control steps between bursts of updates. Sampling for a whole burst at once is much cheaper.
_BURST_STEPS = 10
_SAMPLED_TOGETHER = 64


@dataclass(frozen=True, kw_only=True)
class OffPolicySettings(LearnerSettings):
    replay_size: int = within(1)
    batch_size: int = within(1, 65_536)
    updates_per_step: float = within(1e-6, 100.0)
    n_step: int = within(1, 100)
    hindsight_goals: int = within(0, 64)


class Batch(NamedTuple):
    """`replay.Sample` as tensors, with scaled rewards."""

    states: Tensor
    residuals: Tensor
    rewards: Tensor
    weights: Tensor
    next_states: Tensor


class OffPolicyLearner(Learner):
    family = "off_policy"

    def update(self, batch: Batch, move_actor: bool) -> dict[str, float]:
        raise NotImplementedError

    def start_from(self, trained: ActorNetwork) -> None:
        """Take over an actor. The critics, which must see what it sees, start afresh."""
        self.critics.normalizer.load_state_dict(trained.normalizer.state_dict())
        for network in self.networks.values():
            if isinstance(network, ActorNetwork):
                network.load_state_dict(trained.state_dict())

    def learn_from(self, replay: Replay, updates: int, move_actor: bool) -> dict[str, float]:
        losses: dict[str, float] = {}
        for done in range(0, updates, _SAMPLED_TOGETHER):
            for batch in self.batches(replay, min(updates - done, _SAMPLED_TOGETHER)):
                losses |= self.update(batch, move_actor)
        return losses

    def batches(self, replay: Replay, count: int) -> list[Batch]:
        """Sample batches in which an equal share lies under each element of the symmetry group."""
        inputs = self.inputs
        settings: OffPolicySettings = self.settings
        sample = replay.sample(
            count * settings.batch_size, settings.n_step, settings.discount, self.random
        )
        whole = Batch(
            self.tensor(sample.states),
            self.tensor(sample.residuals),
            self.tensor(settings.reward_scale * sample.rewards),
            self.tensor(sample.weights),
            self.tensor(sample.next_states),
        )
        for element in range(1, inputs.group_size):
            share = slice(element, None, inputs.group_size)
            whole.states[share] = inputs.state_image(whole.states[share], element)
            whole.next_states[share] = inputs.state_image(whole.next_states[share], element)
            whole.residuals[share] = inputs.residual_image(whole.residuals[share], element)
        parts = (torch.split(column, settings.batch_size) for column in whole)
        return [Batch(*columns) for columns in zip(*parts, strict=True)]


class OffPolicyLoop:
    def __init__(
        self, learner: OffPolicyLearner, collector: Collector, penalties: Penalties, running: bool
    ) -> None:
        settings: OffPolicySettings = learner.settings
        design, env = collector.controller.design, collector.env
        if settings.hindsight_goals and (env.spec.codec or not env.spec.has_goal):
            raise UserError(
                "this task has no goal that can be relabelled; set algo.hindsight_goals=0"
            )
        least = settings.envs * (env.spec.episode_steps + 1) * (settings.hindsight_goals + 1)
        if settings.replay_size < least:
            raise UserError(
                f"algo.replay_size must hold an episode of every simulation: at least {least}"
            )
        self.learner = learner
        self.collector = collector
        self.replay = Replay(settings.replay_size, design, learner.inputs, penalties)
        self._recorder = Recorder(design, env.count, env.parameter_layout.size)
        self._running_normalizer = running
        self._updates_due = 0.0

    def iterate(self, most_steps: int) -> dict[str, float]:
        learner = self.learner
        settings: OffPolicySettings = learner.settings
        length = min(_BURST_STEPS, -(-most_steps // settings.envs))
        self._collect(length)
        if not len(self.replay):
            return {}
        self._updates_due += length * settings.envs * settings.updates_per_step
        updates, self._updates_due = divmod(self._updates_due, 1)
        warm = self.collector.steps > settings.critic_warmup_steps
        return learner.learn_from(self.replay, int(updates), warm)

    def _collect(self, length: int) -> None:
        learner, collector = self.learner, self.collector
        states = []
        for _ in range(length):
            step = collector.step()
            states.append(learner.inputs.state(step.decision.features, step.truth, step.parameters))
            if (episodes := self._recorder.add(step)) is None:
                continue
            learner.start_episodes(step.outcome.ended)
            self.replay.add(episodes)
            if copies := learner.settings.hindsight_goals:
                design, reward_of = collector.controller.design, collector.env.reward
                self.replay.add(relabel(episodes, copies, design, reward_of, learner.random))
        if self._running_normalizer:
            learner.observe(np.concatenate(states))

    def state(self) -> State:
        return {
            "replay": self.replay.state(),
            "recorder": self._recorder.state(),
            "updates_due": self._updates_due,
        }

    def load_state(self, state: State) -> None:
        self.replay.load_state(state["replay"])
        self._recorder.load_state(state["recorder"])
        self._updates_due = state["updates_due"]
