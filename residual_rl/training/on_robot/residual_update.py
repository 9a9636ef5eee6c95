"""The third challenger: off-policy updates of the residual, from the robot's own rewards.

The critics are fitted in simulation first, on what the sensors give. The simulated replay stays in
every batch, and the actor moves slowly, as arXiv 2602.20220 recommends.
"""

import copy
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import torch

from residual_rl.analysis.playing import play
from residual_rl.analysis.scoring import score
from residual_rl.config.run import Run
from residual_rl.config.run_config import RunConfig
from residual_rl.core.arrays import Array, State
from residual_rl.core.controller import Controller
from residual_rl.core.environment import Environment
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.core.layout import Layout
from residual_rl.core.progress import progress_bar
from residual_rl.core.seeds import episode_seeds
from residual_rl.learn.actor_critic import ActorCritic
from residual_rl.learn.adam import Adam
from residual_rl.learn.algorithms import learner_type
from residual_rl.learn.buffers.recorded import as_episode
from residual_rl.learn.buffers.recorder import Recorder
from residual_rl.learn.collector import Collector
from residual_rl.learn.deadline import (
    LONGEST_DEADLINE_STEPS,
    Deadline,
    return_scale,
    worth_of_success,
)
from residual_rl.learn.inputs import Inputs
from residual_rl.learn.learner import to_arrays
from residual_rl.learn.networks.actors_and_critics import ActorNetwork
from residual_rl.learn.samplers import Samplers
from residual_rl.task.randomization import Randomization

_SIMULATIONS = 128
# For each step that the robot is to explore, and at most.
_SIMULATED_STEPS = 15
_MOST_SIMULATED_STEPS = 200_000
_STEPS_AN_UPDATE = 30
_SIMULATED_NOISE = 0.3  # of the bound, at most; each simulation has its own share of this
_IMITATION_RATE = 2e-3
_IMITATION_BATCH = 256


def learner_config(incumbent: Run, algo: Mapping[str, Any], terms: Randomization) -> RunConfig:
    """Return the incumbent's run as this learner would have it, under these terms.

    Raises:
        UserError: if the learner or the policy cannot learn on a robot.
    """
    trained = incumbent.config
    if not issubclass(learner_type(algo["name"]), ActorCritic):
        raise UserError(f"algo={algo['name']} cannot learn on a robot; use sac, td3 or ddpg")
    if trained.settings.pixels:
        raise UserError("a policy that sees cannot explore on a robot; set stages.residual=false")
    shape = {key: getattr(trained.algo, key, algo[key]) for key in ("hidden", "layer_norm")}
    spec = trained.experiment.spec
    changes = {
        "randomization": {name: term.to_config() for name, term in terms.items()},
        "algo": {**algo, **shape, "envs": 1, "critic_layer_norm": True},
        "deadline": bool(trained.settings.deadline)
        or (spec.by_success and spec.episode_steps <= LONGEST_DEADLINE_STEPS),
        "device": "cpu",
        "privileged_critic": False,
        "normalization": "fixed",
        "adr": {},
        "cloning": {},
        **dict.fromkeys(("logs", "demos", "agent_demos")),
    }
    return RunConfig.from_config(trained.to_config() | changes, incumbent.path)


class ResidualUpdate:
    """A learner that starts as the incumbent. Only `explore` runs while the robot moves.

    Args:
        incumbent: the policy to start from, whichever learner made it.
        config: what `learner_config` gave.
        steps: how many the robot is to explore for.
        seed: of the simulated episodes, the critics and the exploration.

    Attributes:
        exploration: the share of the learner's noise that is used.
    """

    def __init__(self, incumbent: Run, config: RunConfig, steps: int, seed: int) -> None:
        self.config = config
        self._controller_spec = config.controller_spec()
        settings = config.settings
        inputs = Inputs(self._controller_spec, Layout([]), False, settings.symmetry)
        kind = cast(type[ActorCritic], learner_type(config.algo.name))
        self._learner = learner = kind(config.algo, inputs, settings.normalization_floor, seed)
        self._planned = max(steps, 1)
        self._driven = 0
        self.exploration = 1.0
        simulated = min(_SIMULATED_STEPS * steps, _MOST_SIMULATED_STEPS)
        count = int(np.clip(simulated // config.experiment.spec.episode_steps, 2, _SIMULATIONS))
        env = config.experiment.simulate_up_to(count, settings.engine, settings.threads)
        seeds = episode_seeds("normalize", seed, np.arange(env.count))
        learner.start_from(self._plain_actor(incumbent, env, seeds, simulated // _STEPS_AN_UPDATE))
        self._deadline = None
        if env.spec.by_success:
            scores = score(env, self._controller_spec, learner.actor.act, seeds)
            worth = worth_of_success(return_scale(scores.returns), float(scores.success.mean()))
            self._deadline = Deadline(env, worth)
        self._simulated = learner.new_replay(settings.penalties)
        self._fit_critics(cast(Environment, self._deadline or env), simulated, seed)
        learner.demonstrations = self._real = learner.new_replay(settings.penalties)

    def explore(self, features: Array) -> Array:
        """Return residuals with the learner's exploration, shape (batch, residual entries)."""
        meant = self._learner.actor.act(features)
        return meant + self.exploration * (self._learner.explore(features) - meant)

    def learn(self, recording: Recording, success: bool | None, explored: bool) -> None:
        """Store an episode of the robot. One that it `explored` pays for updates.

        `success` is the verdict on it, or None if it was stopped or comes from elsewhere.
        """
        learner = self._learner
        experiment = self.config.experiment
        episode = as_episode(recording, self._controller_spec, experiment.task)
        if self._deadline is not None:
            if success is None:
                return  # without its end, it would pass for a success
            episode = self._deadline.recorded(episode, success)
        learner.store(self._real, episode, self._reward_of)
        if explored:
            self._driven += (steps := int(episode.length[0]))
            learner.anneal(min(self._driven / self._planned, 1.0))
            is_warm = self._driven > learner.settings.critic_warmup_steps
            self._update(learner.earned_updates(steps), is_warm)
            learner.start_episodes(np.ones(1, dtype=bool))

    def checkpoint(self, incumbent: State) -> State:
        """Return the incumbent's checkpoint with the actor as it now is."""
        actor = to_arrays(self._learner.actor.state_dict())
        return {**incumbent, "steps": incumbent["steps"] + self._driven, "actor": actor}

    def _plain_actor(
        self, incumbent: Run, env: Environment, seeds: Array, updates: int
    ) -> ActorNetwork:
        """Return the incumbent's actor, or else a plain one that has learned to answer like it."""
        controller_spec, teacher, _ = incumbent.network("best")
        has_same_inputs = controller_spec.features.size == self._controller_spec.features.size
        if type(teacher) is ActorNetwork and not teacher.memory and has_same_inputs:
            return teacher
        pupil = Controller(self._controller_spec, env.count)
        rows = []
        for running, decision, _ in play(
            env, Controller(controller_spec, env.count, teacher.act), seeds
        ):
            seen = pupil(decision.observation, lambda *_, sent=decision.command: sent)
            rows.append((seen.features[running], decision.residual[running].clip(-0.98, 0.98)))
        features, answers = (
            self._learner.tensor(np.concatenate(c)) for c in zip(*rows, strict=True)
        )
        actor = copy.deepcopy(self._learner.actor)
        actor.normalizer.observe(features)
        optimizer = Adam(actor.parameters())
        for update in range(updates):
            optimizer.rate = _IMITATION_RATE * (1 - update / updates)
            chosen = torch.as_tensor(
                self._learner.random.integers(len(features), size=_IMITATION_BATCH)
            )
            optimizer.descend((actor(features[chosen]) - answers[chosen]).square().mean(), 1.0)
        return actor

    def _fit_critics(self, env: Environment, steps: int, seed: int) -> None:
        learner = self._learner
        self._reward_of = env.reward
        sizes = np.linspace(0.0, _SIMULATED_NOISE, env.count)[:, None]

        def noisy(features: Array) -> Array:
            meant = learner.actor.act(features)
            return meant + sizes * learner.random.standard_normal(meant.shape)

        collector = Collector(Samplers([env], self._controller_spec, noisy), "train", seed)
        recorder = Recorder(self._controller_spec, env.count, env.parameter_layout.size)
        while collector.steps < steps or not len(self._simulated):
            for _, episodes in recorder.add(collector.collect(1)):
                learner.store(self._simulated, episodes, env.reward)
        learner.anneal(0.0)
        updates = steps // _STEPS_AN_UPDATE
        together = 256
        with progress_bar("fitting the critics in simulation", updates, "update") as bar:
            for done in range(0, updates, together):
                self._update(min(updates - done, together), move_actor=False)
                bar.update(min(updates - done, together))

    def _update(self, count: int, move_actor: bool) -> None:
        try:
            self._learner.learn_from(self._simulated, count, move_actor)
        except FloatingPointError as error:
            raise UserError(f"learning stopped because {error}; lower the learning rates") from None
