"""Runs the stages before the residual: retune, predictor, retune again, and trim."""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from residual_rl.analysis.scoring import Contender, score
from residual_rl.analysis.tuning import LARGEST_GENERATION, ParameterSpace, SearchSpace, Tuner
from residual_rl.config.recipe import EARLY_STAGES, Stage, StageRecord
from residual_rl.config.run_config import RunConfig
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Actor
from residual_rl.core.environment import Environment
from residual_rl.core.episode import Trace
from residual_rl.core.measures import SUCCESS
from residual_rl.core.progress import progress_bar
from residual_rl.core.seeds import Purpose, episode_seeds
from residual_rl.learn.predictor_fitting import PredictorFitting
from residual_rl.training.recipe.budget import Budget
from residual_rl.training.recipe.choice import Choice, Trial
from residual_rl.training.recipe.probing import Probe
from residual_rl.training.recipe.traces import Tracing, command_delays
from residual_rl.training.recipe.trim_space import TrimSpace

# The first retuning and the trim stop sooner if they stop moving.
_MOST_FIRST_ROUNDS, _SECOND_ROUNDS, _MOST_TRIM_ROUNDS = 3, 3, 8
_EPISODES_TO_SEE_A_SLOW_DRIFT = 5000  # a trim has many entries, each of little effect
# The searches start narrower than `tune`, and the second narrower again, as shares of its spread.
_FIRST_SPREAD, _SECOND_SPREAD = 0.8, 0.6
# The predictor is fitted again at these points of the second search, on that search's episodes.
_REFITS = (0.25, 0.6)
_COMMAND_NOISE = 0.2  # of the bound, in half of the predictor's first episodes
_HISTORY_PAST_DELAY = 3
_GLANCE = 0.25  # the share of the choice's episodes on which a figure is merely reported
_NO_PARAMETERS = "the base declares no parameters"


class Stages:
    """The early stages of one run, and the choice between what they make.

    Args:
        config: the run. Stages that its record holds are not run again.
        on_stage: gets the record, and the stages new to it, whenever one ends.
    """

    def __init__(
        self, config: RunConfig, on_stage: Callable[[StageRecord, list[Stage]], object]
    ) -> None:
        self._config, self._on_stage, self._budget = config, on_stage, Budget.of(config)
        self._settings, self._seed = config.settings.stages, config.settings.seed
        # The actor's inputs do not matter here, and cameras would be slow.
        self._given = config.experiment.controller_spec(history=0)
        self._symmetry = self._given.spec.symmetry if config.settings.symmetry else ()
        self._spread = config.experiment.settings.default_search.spread
        self.record = config.record or StageRecord(self._given.adaptation)
        self._since = (0, time.monotonic())

    def run(self) -> StageRecord:
        """Run what is left, and return the complete record."""
        self._since = (0, time.monotonic())
        if reason := self._config.why_no_stages() or self._why_too_short():
            left = EARLY_STAGES[len(self.record.stages) :]
            self._finish([Stage(name, skipped=reason) for name in left], **self._standing())
            return self.record
        for name, stage in (
            ("retune", self._retune),
            ("predictor", self._predict_and_retune),
            ("trim", self._trim),
        ):
            if len(self.record.stages) == EARLY_STAGES.index(name):
                stage()
        return self.record

    def why_enough(self, success_rate: float) -> str | None:
        """Return why no further stage is worth its time, if none is."""
        if self._given.spec.objective != SUCCESS or success_rate <= self._settings.enough:
            return None
        return (
            f"{success_rate:.1%} of episodes succeed already, which is above "
            f"stages.enough={self._settings.enough:g}"
        )

    def judge_residual(self, policies: dict[int, Contender]) -> tuple[int, Trial, int]:
        """Challenge the best policy so far with checkpoints, given by their steps, in turn.

        Returns:
            The winner's steps or 0, its trial or else the first, and the control steps spent.
        """
        before = self._env.steps
        trials = {steps: self._choice.challenge(policy) for steps, policy in policies.items()}
        winners = [steps for steps, trial in trials.items() if trial.kept]
        trial = trials[winners[0] if winners else next(iter(trials))]
        return winners[-1] if winners else 0, trial, self._env.steps - before

    def _why_too_short(self) -> str | None:
        if self._budget.allows_search:
            return None
        return f"steps={self._config.steps} leaves too few episodes for a search"

    def _retune(self) -> None:
        if not self._given.base.tunables:
            return self._finish([Stage("retune", skipped=_NO_PARAMETERS)])
        if not self._settings.retune:
            skipped = "the parameters were given with base_params=, or stages.retune is false"
            return self._finish([Stage("retune", skipped=skipped)])
        tuner, again = self._base_tuner(), self._why_no_predictor() is None
        most = _MOST_FIRST_ROUNDS if again else _MOST_FIRST_ROUNDS + _SECOND_ROUNDS
        self._search(tuner, "retuning", most, lambda _: self._is_still(tuner, rounds=1))
        midpoint, episodes = tuner.best.state()["base_params"], tuner.episodes
        if again:  # the rival gets as many episodes as both of the recipe's searches
            self._search(tuner, "retuning the rival further", _SECOND_ROUNDS)
        trial, rival = self._judge_rival(tuner)
        stage = self._stage("retune", trial)
        return self._finish([stage], midpoint=midpoint, tuning_episodes=episodes, **rival)

    def _judge_rival(self, tuner: Tuner) -> tuple[Trial, dict[str, Any]]:
        trial = self._challenge(tuner.best)
        is_ahead = self._given.spec.objective.sign * (trial.after - trial.before) > 0
        rival = tuner.best if trial.kept or is_ahead else self._given.adaptation
        return trial, {"rival": rival.state()["base_params"], "rival_episodes": tuner.episodes}

    def _predict_and_retune(self) -> None:
        """These two are judged together: gains that were lowered for a delay may need raising."""
        if reason := self._why_no_predictor():
            again = Stage("retune_again", skipped="there is no predictor")
            return self._finish([Stage("predictor", skipped=reason), again])
        start = Adaptation(self.record.midpoint or self._given.base_params)
        fitting, start = self._first_predictor(start)
        if not self._given.base.tunables:
            self._gather(start, first_episode=self._budget.generations * self._budget.batch)
            self._env.listener = None
            start = dataclasses.replace(start, predictor=fitting.fit(self._budget.updates))
            stage = self._stage("predictor", self._challenge(start))
            return self._finish([stage, Stage("retune_again", skipped=_NO_PARAMETERS)])

        self._env.listener = None
        alone = self._choice.look_at(self._contender(start), int(_GLANCE * self._budget.choice) + 1)
        predictor = self._stage("predictor", alone)
        tuner, rival_won = self._second_search(start, fitting), False
        rival: dict[str, Any] = {}
        if self.record.rival is None:
            self._search(unaided := self._base_tuner(), "retuning the rival", _SECOND_ROUNDS)
            trial, rival = self._judge_rival(unaided)
            rival_won = trial.kept
        trial = self._challenge(tuner.best)
        refitted = dataclasses.replace(start, predictor=tuner.best.predictor)
        kept = trial.kept or self._challenge(refitted).kept
        again = self._stage("retune_again", trial)
        stages = [
            dataclasses.replace(predictor, kept=kept),
            dataclasses.replace(again, kept=trial.kept or (rival_won and not kept)),
        ]
        episodes = self.record.tuning_episodes + tuner.episodes
        return self._finish(stages, tuning_episodes=episodes, **rival)

    def _first_predictor(self, start: Adaptation) -> tuple[PredictorFitting, Adaptation]:
        probe, given = self._probe, self._given
        predicted = probe.late_or_wrong()
        seen = np.union1d(given.features.visible, probe.read)
        history = self._config.longest_delay() + _HISTORY_PAST_DELAY
        fitting = PredictorFitting(given.spec, seen, predicted, history, self._symmetry, self._seed)
        usual = [probe.usual]

        def learn_from(trace: Trace) -> None:
            fitting.add(trace)
            usual.append(trace.extremes())

        self._env.listener = learn_from
        self._gather(start, first_episode=0)
        predictor = fitting.fit(self._budget.updates)
        return fitting, dataclasses.replace(start, predictor=predictor, usual=self._widest(usual))

    def _gather(self, adaptation: Adaptation, first_episode: int) -> None:
        """Play half a round for the predictor, with noise on the commands and on any parameters."""
        env, given = self._env, self._given
        waves = -(-self._budget.generations * self._budget.batch // (2 * env.count))
        random = np.random.default_rng([self._seed, first_episode])
        noise = _COMMAND_NOISE * (np.arange(env.count) % 2)[:, None]

        def actor(features: Array) -> Array:
            return noise * random.standard_normal((env.count, given.residual_size))

        with progress_bar("gathering for the predictor", waves * env.count, "episode") as bar:
            for wave in range(1, waves + 1):  # the probe has the first
                varied = adaptation
                if given.base.tunables:
                    space = ParameterSpace(given)
                    point, spread = space.point(adaptation), _SECOND_SPREAD * self._spread
                    points = random.normal(point, spread, (env.count, len(point)))
                    varied = space.applied(adaptation, np.clip(points, *space.limits))
                self._play(varied, actor, first_episode + wave * env.count)
                bar.update(env.count)

    def _second_search(self, start: Adaptation, fitting: PredictorFitting) -> Tuner:
        tuner = self._tuner(
            start, ParameterSpace(self._given), _SECOND_SPREAD * self._spread, "retune"
        )
        refits = {round(share * _SECOND_ROUNDS * self._budget.generations) for share in _REFITS}
        self._env.listener = fitting.add

        def refit(generation: int) -> None:
            if generation in refits:
                renewed = dataclasses.replace(start, predictor=fitting.fit(self._budget.updates))
                tuner.controller_spec = self._given.adapted(renewed)
            if generation == max(refits):
                self._env.listener = None

        self._search(tuner, "retuning with the predictor", _SECOND_ROUNDS, after_each=refit)
        return tuner

    def _trim(self) -> None:
        standing = self._standing()
        if not self._settings.trim:
            return self._finish([Stage("trim", skipped="stages.trim is false")], **standing)
        if reason := self.why_enough(standing["success_rate"]):
            return self._finish([self._stage("trim", None, reason)], **standing)
        start = self.record.adaptation
        probe = self._probed(Adaptation(start.base_params))
        usual = [probe.usual] if start.usual is None else [probe.usual, start.usual]
        start = dataclasses.replace(start, usual=self._widest(usual))
        tuner = self._tuner(start, TrimSpace(self._given, probe, self._symmetry), 1.0, "trim")

        def is_done(objective: float) -> bool:
            can_tell = tuner.episodes >= _EPISODES_TO_SEE_A_SLOW_DRIFT
            return bool(self.why_enough(objective)) or (
                can_tell and self._is_still(tuner, rounds=2)
            )

        self._search(tuner, "trimming", _MOST_TRIM_ROUNDS, is_done)
        trial = self._challenge(tuner.best)
        standing = self._standing()
        return self._finish([self._stage("trim", trial)], **standing)

    def _standing(self) -> dict[str, float]:
        """Return what the residual stage needs to know of the best policy so far."""
        if self._config.why_no_stages():
            return {}
        scores = self._choice.scores(max(self._budget.choice // 2, 1))
        # If all returns are nearly equal, their spread is no scale.
        scale = max(scores.returns.std(), 0.05 * abs(scores.returns.mean()), 1e-6)
        return {"success_rate": float(scores.success.mean()), "return_scale": float(scale)}

    def _why_no_predictor(self) -> str | None:
        if not self._settings.predictor:
            return "stages.predictor is false"
        if not len(self._probe.late_or_wrong()):
            return "nothing that the base reads is delayed, noisy or biased"
        return None

    def _search(
        self,
        tuner: Tuner,
        label: str,
        rounds: int,
        is_done: Callable[[float], bool] = lambda objective: False,
        after_each: Callable[[int], object] = lambda generation: None,
    ) -> None:
        """Search for `rounds`, or until `is_done` accepts a round's late mean objective."""
        generations, objective, values = self._budget.generations, self._given.spec.objective, []
        with progress_bar(label, rounds * generations, "generation") as bar:
            for generation in range(1, rounds * generations + 1):
                values.append(tuner.step(cast(Environment, self._env)))
                after_each(generation)
                bar.set_postfix_str(f"{objective.label} {objective.show(values[-1])}", False)
                bar.update()
                late = float(np.mean(values[-generations // 2 :]))
                if generation % generations == 0 and is_done(late):
                    bar.total = generation
                    break

    def _is_still(self, tuner: Tuner, rounds: int) -> bool:
        generations = rounds * self._budget.generations
        has_run = tuner.episodes >= generations * self._budget.batch
        return has_run and not tuner.strategy.is_drifting(generations)

    def _base_tuner(self) -> Tuner:
        space = ParameterSpace(self._given)
        return self._tuner(self._given.adaptation, space, _FIRST_SPREAD * self._spread, "tune")

    def _tuner(
        self, start: Adaptation, space: SearchSpace, spread: float, purpose: Purpose
    ) -> Tuner:
        controller_spec = self._given.adapted(start)
        return Tuner(controller_spec, space, self._budget.batch, spread, purpose, self._seed)

    def _widest(self, ranges: list[Array]) -> Array:
        """Join (2, entries) ranges and what the symmetry makes of them."""
        ends = np.concatenate(ranges)
        maps = [one.on(self._given.spec.observation) for one in self._symmetry]
        ends = np.concatenate([ends, *(one(ends) for one in maps)])
        return np.array([ends.min(axis=0), ends.max(axis=0)])

    def _play(self, adaptation: Adaptation, actor: Actor | None, first_episode: int) -> None:
        seeds = episode_seeds("predict", self._seed, first_episode + np.arange(self._env.count))
        score(cast(Environment, self._env), self._given.adapted(adaptation), actor, seeds)

    def _probed(self, adaptation: Adaptation) -> Probe:
        traces: list[Trace] = []
        self._env.listener = traces.append
        self._play(adaptation, None, first_episode=0)
        self._env.listener = None
        return Probe(self._given.adapted(adaptation), traces[0])

    def _contender(self, adaptation: Adaptation) -> Contender:
        return Contender("", self._given.adapted(adaptation))

    def _challenge(self, adaptation: Adaptation) -> Trial:
        trial = self._choice.challenge(self._contender(adaptation))
        if trial.kept:
            self.record = dataclasses.replace(self.record, adaptation=adaptation)
        return trial

    def _stage(self, name: str, trial: Trial | None, skipped: str | None = None) -> Stage:
        """Return a stage's entry, with the steps and the time since the last one."""
        (steps, began), self._since = self._since, (self._env.steps, time.monotonic())
        figures = {} if trial is None else dataclasses.asdict(trial)
        spent = self._since[0] - steps, round(self._since[1] - began, 1)
        return Stage(name, *spent, skipped=skipped, **figures)

    def _finish(self, stages: list[Stage], **changes: Any) -> None:
        done = (*self.record.stages, *stages)
        self.record = dataclasses.replace(self.record, stages=done, **changes)
        self._on_stage(self.record, stages)

    @functools.cached_property
    def _probe(self) -> Probe:
        return self._probed(self._given.adaptation)

    @functools.cached_property
    def _choice(self) -> Choice:
        incumbent = self._contender(self.record.adaptation)
        return Choice(cast(Environment, self._env), incumbent, self._budget.choice, self._seed)

    @functools.cached_property
    def _env(self) -> Tracing:
        experiment, settings, budget = self._config.experiment, self._config.settings, self._budget
        count = budget.batch if budget.allows_search else min(budget.choice, LARGEST_GENERATION)
        env = experiment.simulate_up_to(count, settings.engine, settings.threads)
        terms, repeat = experiment.randomization, experiment.settings.action_repeat
        return Tracing(
            env, lambda drawn: command_delays(terms, env.parameter_layout, drawn, repeat)
        )
