"""The on-policy loop: collect a rollout, learn from it, throw it away."""

from dataclasses import dataclass

import numpy as np
import torch

from residual_rl.core.arrays import Array, State
from residual_rl.core.settings import within
from residual_rl.learn.collector import Collector, Penalties
from residual_rl.learn.learner import Learner, LearnerSettings
from residual_rl.learn.returns import advantages


@dataclass(frozen=True, kw_only=True)
class OnPolicySettings(LearnerSettings):
    rollout_steps: int = within(1, 100_000)
    gae_lambda: float = within(0.0, 1.0)


@dataclass(frozen=True)
class Rollout:
    """Samples in any order. `residuals` are as sampled, before their bound was enforced."""

    states: Array
    residuals: Array
    advantages: Array
    returns: Array


class OnPolicyLearner(Learner):
    family = "on_policy"

    def critic_shape(self) -> tuple[int, int]:
        return 0, 1

    @torch.no_grad()
    def value(self, states: Array) -> Array:
        return self.critics(self.tensor(states))[0].cpu().numpy()

    def update(self, rollout: Rollout, move_actor: bool) -> dict[str, float]:
        raise NotImplementedError


class OnPolicyLoop:
    def __init__(
        self, learner: OnPolicyLearner, collector: Collector, penalties: Penalties, running: bool
    ) -> None:
        self.learner = learner
        self.collector = collector
        self._penalties = penalties
        self._running_normalizer = running

    def iterate(self, most_steps: int) -> dict[str, float]:
        settings: OnPolicySettings = self.learner.settings
        warm = self.collector.steps >= settings.critic_warmup_steps
        rollout = self.collect(min(settings.rollout_steps, -(-most_steps // settings.envs)))
        losses = self.learner.update(rollout, move_actor=warm)
        # Only after the update, which must see the policy that collected the rollout.
        if self._running_normalizer:
            self.learner.observe(rollout.states)
        return losses

    def collect(self, length: int) -> Rollout:
        learner, env, inputs = self.learner, self.collector.env, self.learner.inputs
        settings: OnPolicySettings = learner.settings
        states = np.empty((length + 1, env.count, inputs.state_size), dtype=np.float32)
        residuals = np.empty((length, env.count, inputs.residual_size))
        rewards, final_values = np.zeros((2, length, env.count))
        ended = np.zeros((length, env.count), dtype=bool)
        for t in range(length):
            step = self.collector.step()
            decision, outcome = step.decision, step.outcome
            states[t] = inputs.state(decision.features, step.truth, step.parameters)
            residuals[t], ended[t] = decision.residual, outcome.ended
            rewards[t] = outcome.reward - self._penalties.cost(decision.residual, decision.jerk)
            if step.final is not None:
                final = inputs.state(step.final[0], step.next_truth, step.parameters)
                final_values[t] = outcome.truncated * learner.value(final)
        upcoming = self.collector.controller.preview(env.observation)[0]
        states[length] = inputs.state(upcoming, env.truth, env.parameters)

        values = learner.value(states.reshape(-1, inputs.state_size)).reshape(length + 1, -1)
        gains = advantages(
            settings.reward_scale * rewards,
            values[:-1],
            np.where(ended, final_values, values[1:]),
            ended,
            settings.discount,
            settings.gae_lambda,
        )
        return Rollout(
            states[:-1].reshape(-1, inputs.state_size),
            residuals.reshape(-1, inputs.residual_size),
            gains.ravel(),
            (gains + values[:-1]).ravel(),
        )

    def state(self) -> State:
        return {}

    def load_state(self, state: State) -> None:
        """Nothing outlives an iteration."""
