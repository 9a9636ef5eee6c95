"""What a run does before its first step: read logs and demonstrations, normalize, and clone."""

import copy
from typing import Any

import numpy as np

from residual_rl.config.run_config import RunConfig
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Episodes
from residual_rl.core.errors import UserError
from residual_rl.core.progress import say
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.learn.buffers.recorded import BoundCheck, as_episode
from residual_rl.learn.buffers.trajectories import trajectories
from residual_rl.learn.cloning import clone
from residual_rl.learn.collector import Collector
from residual_rl.training.demo_feed import DemoFeed

_NORMALIZER_STEPS = 10_000
_STEPS_AT_ONCE = 25  # of each simulation; a rollout holds more than its states


class Pretraining:
    """Building one reads the files, so that a bad one is refused before anything is written."""

    def __init__(self, config: RunConfig, loop: Any, feed: DemoFeed) -> None:
        self._config = config
        self._learner = loop.learner
        self._collector = loop.collector
        self._controller_spec = self._learner.inputs.controller_spec
        self._shown: list[Episodes] = []
        if config.settings.logs is not None:
            self._store_logs(config.settings.logs, loop)
        if config.settings.has_demos:
            self._shown = feed.give_to(loop, strict=True)
            self._describe_demos()

    def _store_logs(self, logs: str, loop: Any) -> None:
        task = self._config.experiment.task
        env = self._collector.env
        if self._learner.family != "off_policy":
            raise UserError(f"algo={self._config.algo.name} cannot learn from logs; use algo=td3")
        for recording in read_recordings(logs, task, {}):
            episode = as_episode(recording, self._controller_spec, task, env.parameter_layout.size)
            self._learner.store(loop.replay, episode, env.reward)

    def _describe_demos(self) -> None:
        settings = self._config.settings
        bound = BoundCheck(self._controller_spec)
        if not self._shown and (settings.cloning.updates or self._learner.imitates != "rewards"):
            folder = settings.demos or settings.agent_demos
            raise UserError(f"{folder} holds no demonstrations; record some with residual_rl.demos")
        for episode in self._shown:
            bound.add(episode)
        say(f"Demonstrations: {len(self._shown):,}. {bound.sentence()}")

    def prepare(self) -> dict[str, float]:
        """Fit the normalizers, and clone. Return the cloning's errors."""
        settings = self._config.settings
        learner = self._learner
        normalized = settings.normalization != "none"
        inputs = learner.inputs
        shown = [t for one in self._shown for t in trajectories(one, inputs, settings.penalties)]
        if shown and normalized:
            learner.observe(np.concatenate([one.states for one in shown]))
        figures = clone(learner, shown, settings.cloning) if settings.cloning.updates else {}
        if normalized and "steps" not in learner.lacks:
            self._fit_normalizers()
            if figures:  # the statistics have moved under it
                figures = clone(learner, shown, settings.cloning)
        return figures

    def _fit_normalizers(self) -> None:
        """Take the statistics of rollouts of the first policy, with the learner's exploration."""
        learner = self._learner
        collector = self._collector
        before = collector.state()
        adr = copy.deepcopy(collector.adr)
        rollouts = Collector(collector.samplers, "normalize", self._config.settings.seed, adr)
        wanted = min(_NORMALIZER_STEPS, self._config.steps)  # a short run stays short
        length = max(wanted // collector.count, min(collector.env.spec.episode_steps, 200))
        seen: list[Array] = []
        for done in range(0, length, _STEPS_AT_ONCE):
            steps = rollouts.collect(min(length - done, _STEPS_AT_ONCE))
            seen.extend(learner.inputs.states_at(steps.before))
        for states in seen:  # afterwards, or they would change what a cloned actor does
            learner.observe(states)
        collector.load_state(before)
