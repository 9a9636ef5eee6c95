"""An off-policy learner that starts from a trained run, and learns from a robot's episode logs."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from residual_rl.config.run import Run
from residual_rl.config.run_config import RunConfig
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.core.layout import Layout
from residual_rl.data.formats.episode_logs import from_log
from residual_rl.learn.actor_critic import ActorCritic
from residual_rl.learn.algorithms import learner_type
from residual_rl.learn.buffers.recorded import as_episode
from residual_rl.learn.inputs import Inputs
from residual_rl.learn.learner import to_arrays
from residual_rl.learn.networks.actors_and_critics import ActorNetwork
from residual_rl.storage.checkpoint import save_checkpoint
from residual_rl.storage.metrics import write_metrics

_EPISODES_A_CHECKPOINT = 25


class Finetuning:
    """`steps` counts the robot's. Nothing in here runs while the robot moves, except `explore`."""

    def __init__(
        self,
        source: Run,
        checkpoint: str | int,
        algo: Mapping[str, Any],
        minutes: float,
        seed: int,
        out: Path,
    ) -> None:
        self._controller_spec, network, _ = source.network(checkpoint)
        trained, kind = source.config, learner_type(algo["name"])
        if not issubclass(kind, ActorCritic):
            raise UserError(f"algo={algo['name']} cannot take over an actor; use sac, td3 or ddpg")
        if (
            type(network) is not ActorNetwork
            or self._controller_spec.memory
            or self._controller_spec.image
        ):
            raise UserError(
                f"the actor of {source.path} cannot be fine-tuned: fine-tuning does not support "
                "random, recurrent, image or discrete policies. Start from a plain one"
            )
        config = RunConfig.from_config(
            {
                **trained.to_config(),
                "algo": {
                    **algo,
                    **{key: getattr(trained.algo, key) for key in ("hidden", "layer_norm")},
                    "envs": 1,
                    "critic_layer_norm": True,
                },
                "steps": round(60 * minutes / self._controller_spec.spec.control_period_s),
                "seed": seed,
                "device": "cpu",
                "privileged_critic": False,
                "normalization": "fixed",
                "adr": {},
                **dict.fromkeys(("logs", "demos", "agent_demos")),
                "cloning": {},
                "finetuned_from": str(source.path),
            },
            source.path,
        )
        torch.set_num_threads(1)
        self.run, settings = Run(out, config), config.settings
        inputs = Inputs(
            self._controller_spec, Layout([]), privileged=False, symmetric=settings.symmetry
        )
        self._learner = kind(config.algo, inputs, settings.normalization_floor, seed)
        self._learner.start_from(network)
        self._replay = self._learner.new_replay(settings.penalties)
        self.steps = self._stored = 0
        self._recent: list[Mapping[str, float]] = []
        self._metrics: list[dict[str, float]] = []
        self._losses: dict[str, float] = {}
        self._started = time.monotonic()

    def explore(self, features: Array) -> Array:
        """Return residuals with the learner's exploration, shape (batch, residual entries)."""
        return self._learner.explore(features)

    def learn(self, recording: Recording) -> int:
        """Store an episode, make the updates that it pays for, and return its steps."""
        learner, settings = self._learner, self._learner.settings
        experiment = self.run.config.experiment
        episode = as_episode(recording, self._controller_spec, experiment.task)
        steps = int(episode.length[0])
        repeat = experiment.settings.action_repeat
        learner.store(
            self._replay, episode, lambda truth: repeat * experiment.task.reward_of(truth)
        )
        self._stored += steps
        learner.anneal(self.steps / max(self.run.config.steps, 1))
        warm = self._stored > settings.critic_warmup_steps
        try:
            self._losses |= learner.learn_from(self._replay, learner.earned_updates(steps), warm)
        except FloatingPointError as error:
            raise UserError(f"learning stopped because {error}; lower the learning rates") from None
        learner.start_episodes(np.ones(1, dtype=bool))
        return steps

    def after_episode(self, log: Path, end: Mapping[str, float]) -> bool:
        """Learn from an episode's log and the figures at its `end`, and say if time allows more."""
        for recording in from_log(log, self.run.config.experiment.task.spec):
            self.steps += self.learn(recording)
        self._recent.append(end)
        goes_on = self.steps < self.run.config.steps
        if len(self._recent) == _EPISODES_A_CHECKPOINT or not goes_on:
            self.save()
        return goes_on

    def save(self) -> None:
        """A robot has no episodes to spare for choosing a checkpoint, so the last is the best."""
        if self._recent or not self._metrics:
            row = {"steps": self.steps, "seconds": time.monotonic() - self._started, **self._losses}
            for name, key in (("train_success", "success"), ("train_return", "returns")):
                if self._recent:
                    row[name] = float(np.mean([end[key] for end in self._recent]))
            self._metrics, self._recent = [*self._metrics, row], []
        actor = to_arrays(self._learner.actor.state_dict())
        policy = {"steps": self.steps, "actor": actor, "metrics": self._metrics}
        (self.run.path / "checkpoints").mkdir(exist_ok=True)
        for which in (self.steps, "latest", "best"):
            save_checkpoint(self.run.checkpoint_path(which), policy)
        write_metrics(self.run.path / "metrics.csv", self._metrics)
