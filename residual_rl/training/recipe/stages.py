"""Runs the stages before the residual: retune, predictor, retune again, and trim."""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Contender
from residual_rl.analysis.tuning.tuner import Tuner
from residual_rl.config.recipe import EARLY_STAGES, Stage, StageRecord
from residual_rl.config.run_config import RunConfig
from residual_rl.config.search import Change
from residual_rl.config.tunables import numbers_of
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Trace
from residual_rl.core.progress import say
from residual_rl.core.seeds import Purpose
from residual_rl.learn.deadline import return_scale
from residual_rl.learn.predictor_fitting import PredictorFitting
from residual_rl.training.placement import Placement
from residual_rl.training.recipe.budget import (
    FIRST_SPREAD,
    FURTHER_ROUNDS,
    MOST_FIRST_ROUNDS,
    SECOND_ROUNDS,
    SECOND_SPREAD,
)
from residual_rl.training.recipe.choice import BROKE_LIMITS, Choice, KeepingUp, RivalTrial, Trial
from residual_rl.training.recipe.probing import Probe
from residual_rl.training.recipe.simulations import Simulations
from residual_rl.training.recipe.trim_space import TrimSpace

_EPISODES_TO_SEE_A_SLOW_DRIFT = 5000  # a trim has many entries, each of little effect
# The predictor is fitted again at these points of the second search, on that search's episodes.
_REFITS = (0.25, 0.6)
_HISTORY_PAST_DELAY = 3
_MOST_CURES = 2
_GLANCE = 0.25  # the share of the choice's episodes for a look that keeps nothing
# These number the trials against the rival. A checkpoint's comes after the last, by its steps.
_RETUNED_TRIAL, _PREDICTOR_TRIAL, _TRIM_TRIAL, _RESIDUAL_TRIALS = range(4)
_RIVAL_TRIAL = _RESIDUAL_TRIALS  # no checkpoint is tried at step 0


class Stages:
    """The early stages of one run, and the choice between what they make.

    Args:
        config: the run. Stages that its record holds are not run again.
        on_stage: gets the record, and the stages new to it, whenever one ends.
        placement: where the episodes are played; by default in this process.
        has_time: says whether a stage may begin, given its name and the player so far. The
            retuning always may, since no later gain means anything without its rival.
    """

    def __init__(
        self,
        config: RunConfig,
        on_stage: Callable[[StageRecord, list[Stage]], object],
        placement: Placement | None = None,
        has_time: Callable[[str, Player], bool] = lambda stage, player: True,
    ) -> None:
        self._has_time = has_time
        self._config = config
        self._on_stage = on_stage
        self._settings = config.settings.stages
        self._simulations = Simulations(config, placement)
        self._given = self._simulations.given
        self._budget = self._simulations.budget
        self._symmetry = self._given.spec.symmetry if config.settings.symmetry else ()
        self._spread = config.experiment.settings.default_search.spread
        self.record = config.record or StageRecord(config.controller_spec().adaptation)
        self._since = (0, time.monotonic())
        self._latest_choice: tuple[Player, Choice] | None = None

    def run(self) -> StageRecord:
        """Run what is left, and return the complete record."""
        self._since = (0, time.monotonic())
        reason = self._config.why_no_stages() or self._why_too_short()
        if reason:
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

    def judge_residual(self, policies: dict[int, Contender]) -> tuple[int, Trial, int]:
        """Challenge the best policy so far with checkpoints, given by their steps, in turn.

        Returns:
            The last winner's steps, or 0; the trial of that winner, or else the first, against
            the early stages' policy; and the control steps spent.
        """
        began = self._simulations.player.steps
        choice = self._choice
        start = choice.incumbent
        trials = {
            steps: choice.challenge(policy, self._rival(_RESIDUAL_TRIALS + steps))
            for steps, policy in policies.items()
        }
        winners = [steps for steps, trial in trials.items() if trial.kept]
        trial = trials[winners[-1] if winners else next(iter(trials))]
        if len(winners) > 1:
            trial = dataclasses.replace(trial, before=choice.look_at(start, trial.episodes).after)
        return winners[-1] if winners else 0, trial, self._simulations.player.steps - began

    def _retune(self) -> None:
        if not self._given.base.tunables:
            return self._finish([Stage("retune", skipped=self._given.base.why_no_tunables)])
        if not self._settings.retune:
            skipped = "the parameters were given with base_params=, or stages.retune is false"
            return self._finish([Stage("retune", skipped=skipped)])
        reason = self._why_nothing_to_tune()
        if reason:
            return self._finish([Stage("retune", skipped=reason)])
        numbers = numbers_of(self._given.base)
        if numbers is not None and numbers.reach.trouble:
            say(f"Some numbers of the controller cannot be retuned, as {numbers.reach.trouble}.")
        simulations = self._simulations
        tuner = self._base_tuner("tune")
        generations = self._budget.generations
        again = self._settings.retune_again and self._why_no_predictor() is None
        rounds = self._budget.retune_rounds
        most = min(rounds, MOST_FIRST_ROUNDS) if again else rounds
        simulations.search(tuner, "retuning", most, lambda _: tuner.has_settled(generations))
        midpoint = tuner.best.state()["base_params"]
        episodes = tuner.episodes
        if rounds > most:  # the rival gets as many episodes as both of the recipe's searches
            simulations.search(tuner, "retuning the rival further", rounds - most)
        trial = self._judge_rival(tuner)
        if self._was_too_short(trial) and not self._why_no_time("retune further"):
            trial = self._retune_further(tuner)
            midpoint = tuner.best.state()["base_params"]
            episodes = tuner.episodes
        stage = self._stage("retune", trial)
        return self._finish(
            [stage], midpoint=midpoint, tuning_episodes=episodes, rival_episodes=tuner.episodes
        )

    def _was_too_short(self, trial: Trial) -> bool:
        """Whether a search that a time limit shrank has shown no gain."""
        showed_a_gain = trial.kept or trial.relied_on or trial.refused
        return self._budget.time_share < 1 and not showed_a_gain

    def _retune_further(self, tuner: Tuner) -> Trial:
        """A plan allows for each stage's longest, so there is often time to search on."""
        say("The shortened retuning showed no gain, and there is time for it to go on.")
        self._simulations.search(tuner, "retuning further", self._budget.retune_rounds)
        return self._judge_rival(tuner)

    def _judge_rival(self, tuner: Tuner) -> Trial:
        """The winner is the retuned base, so every later stage must beat exactly that."""
        # A search under errors must not leave the rival weaker without them.
        number = _RIVAL_TRIAL if self._simulations.defence.findings else None
        trial, changes = self._judge_search(tuner, number)
        self.record = dataclasses.replace(
            self.record,
            rival=self.record.adaptation.state()["base_params"],
            changes=tuple(changes) if trial.kept else self.record.changes,
        )
        return trial

    def _judge_search(
        self, tuner: Tuner, number: int | None, is_retuning: bool = True
    ) -> tuple[Trial, list[Change]]:
        """Challenge with a search's result, and with its cure if it fell to an error.

        With the `number` of a trial, it must also beat the retuned base.
        """
        simulations = self._simulations
        for cures in range(_MOST_CURES + 1):
            best, changes = simulations.pared(tuner, cures > 0) if is_retuning else (tuner.best, [])
            trial = self._challenge(best, None if number is None else self._rival(number))
            # A plan notes what had no time by its name, so each cure has one of its own.
            cure = f"cure {len(self.record.stages)}.{number}.{cures}"
            for attempt in range(_MOST_CURES if is_retuning else 0):
                if trial.refused != BROKE_LIMITS or self._why_no_time(f"{cure} limits {attempt}"):
                    break
                best, changes = simulations.within_limits(tuner, self.record.adaptation, attempt)
                trial = self._challenge(best, None if number is None else self._rival(number))
            if not trial.relied_on or cures == _MOST_CURES:
                break
            if self._why_no_time(cure):
                say("No time is left to cure that. Give more minutes= to try.")
                break
            cured = simulations.cured(tuner, self.record.adaptation)
            if cured is None:
                break
            tuner = cured
        return trial, changes

    def _predict_and_retune(self) -> None:
        """These two are judged together: gains that were lowered for a delay may need raising."""
        reason = self._why_no_predictor() or self._why_no_time("predictor")
        if reason:
            again = Stage("retune_again", skipped="there is no predictor")
            return self._finish([Stage("predictor", skipped=reason), again])
        if not self._settings.retune_again:
            return self._predict_alone("stages.retune_again is false")
        reason = self._why_nothing_to_tune()
        if reason:
            return self._predict_alone(reason)
        start = Adaptation(self.record.midpoint or self._given.base_params)
        fitting, start = self._first_predictor(start)
        predictor = self._stage("predictor", self._glance(start))
        tuner = self._second_search(start, fitting)
        rivals_trial = None
        episodes = self.record.tuning_episodes + tuner.episodes
        rival_episodes = self.record.rival_episodes
        owed = episodes - rival_episodes
        if owed > 0:
            unaided = self._base_tuner("rival")
            rounds = owed // self._budget.round_episodes
            self._simulations.search(unaided, "retuning the rival", rounds)
            rivals_trial = self._judge_rival(unaided)
            rival_episodes += unaided.episodes
        trial, _ = self._judge_search(tuner, _RETUNED_TRIAL)
        refitted = dataclasses.replace(start, predictor=tuner.best.predictor)
        kept = trial.kept or self._challenge(refitted, self._rival(_PREDICTOR_TRIAL)).kept
        if not kept and rivals_trial is not None and rivals_trial.kept:
            trial = rivals_trial  # the further search helped, but without the predictor
        stages = [dataclasses.replace(predictor, kept=kept), self._stage("retune_again", trial)]
        return self._finish(stages, tuning_episodes=episodes, rival_episodes=rival_episodes)

    def _predict_alone(self, reason: str) -> None:
        fitting, start = self._first_predictor(self.record.adaptation)
        self._simulations.gather(start, SECOND_SPREAD * self._spread, 1, fitting.add)
        start = dataclasses.replace(start, predictor=fitting.fit(self._budget.updates))
        stage = self._stage("predictor", self._challenge(start, self._rival(_PREDICTOR_TRIAL)))
        self._finish([stage, Stage("retune_again", skipped=reason)])

    def _first_predictor(self, start: Adaptation) -> tuple[PredictorFitting, Adaptation]:
        probe = self._probe
        given = self._given
        seed = self._config.settings.seed
        predicted = probe.late_or_wrong()
        seen = np.union1d(given.features.visible, probe.read)
        history = self._config.longest_delay() + _HISTORY_PAST_DELAY
        fitting = PredictorFitting(given.spec, seen, predicted, history, self._symmetry, seed)
        usual = [probe.usual]

        def learn_from(trace: Trace) -> None:
            fitting.add(trace)
            usual.append(trace.extremes())

        self._simulations.gather(start, SECOND_SPREAD * self._spread, 0, learn_from)
        predictor = fitting.fit(self._budget.updates)
        return fitting, dataclasses.replace(start, predictor=predictor, usual=self._widest(usual))

    def _second_search(self, start: Adaptation, fitting: PredictorFitting) -> Tuner:
        simulations = self._simulations
        tuner = simulations.tuner(start, simulations.space, SECOND_SPREAD * self._spread, "retune")
        refits = {round(share * SECOND_ROUNDS * self._budget.generations) for share in _REFITS}
        simulations.player.listener = fitting.add

        def refit(generation: int) -> None:
            if generation in refits:
                renewed = dataclasses.replace(start, predictor=fitting.fit(self._budget.updates))
                tuner.controller_spec = self._given.adapted(renewed)
            if generation == max(refits):
                simulations.player.listener = None

        simulations.search(tuner, "retuning with the predictor", SECOND_ROUNDS, after_each=refit)
        glance = self._glance(tuner.best)
        is_ahead = self._given.spec.objective.sign * (glance.after - glance.before) > 0
        if is_ahead and not self._why_enough(glance.after):
            simulations.search(tuner, "retuning with the predictor further", FURTHER_ROUNDS)
        return tuner

    def _trim(self) -> None:
        if not self._settings.trim:
            return self._finish_last(None, "stages.trim is false")
        reason = self._why_enough(self._standing()["success_rate"]) or self._why_no_time("trim")
        if reason:
            return self._finish_last(None, reason)
        simulations = self._simulations
        start = self.record.adaptation
        probe = simulations.probe(Adaptation(start.base_params))
        usual = [probe.usual] if start.usual is None else [probe.usual, start.usual]
        start = dataclasses.replace(start, usual=self._widest(usual))
        tuner = simulations.tuner(start, TrimSpace(self._given, probe, self._symmetry), 1.0, "trim")

        def is_done(objective: float) -> bool:
            if self._why_enough(objective):
                return True
            can_tell = tuner.episodes >= _EPISODES_TO_SEE_A_SLOW_DRIFT
            return can_tell and simulations.is_still(tuner, rounds=2)

        simulations.search(tuner, "trimming", self._budget.trim_rounds, is_done)
        trial, _ = self._judge_search(tuner, _TRIM_TRIAL, is_retuning=False)
        return self._finish_last(trial)

    def _finish_last(self, trim: Trial | None, skipped: str | None = None) -> None:
        """Record the trim, and make ready for the residual."""
        success_rate = self._standing()["success_rate"]
        if self._why_enough(success_rate):
            self._simulations.defence.find_failures(self._choice.incumbent, success_rate)
        standing = self._standing()
        self._finish([self._stage("trim", trim, skipped)], **standing)

    def _standing(self) -> dict[str, float]:
        """Return what the residual stage needs to know of the best policy so far."""
        if self._config.why_no_stages():
            return {}
        scores = self._choice.scores(max(self._budget.choice // 2, 1))
        scale = return_scale(scores.returns)
        return {"success_rate": float(scores.success.mean()), "return_scale": scale}

    def _why_enough(self, success_rate: float) -> str | None:
        """Return why no further stage is worth its time, if none is."""
        if not self._given.spec.by_success or success_rate <= self._settings.enough:
            return None
        return (
            f"{success_rate:.1%} of episodes succeed already, which is above "
            f"stages.enough={self._settings.enough:g}"
        )

    def _why_too_short(self) -> str | None:
        if self._budget.allows_search:
            return None
        return f"steps={self._config.steps} and env.default_search leave too few episodes to search"

    def _why_no_time(self, stage: str) -> str | None:
        return None if self._has_time(stage, self._simulations.player) else "no time is left for it"

    def _why_nothing_to_tune(self) -> str | None:
        if not self._given.base.tunables:
            return self._given.base.why_no_tunables
        if not self._simulations.space.names:
            return "no number of the base that may change has an effect on its commands"
        return None

    def _why_no_predictor(self) -> str | None:
        if not self._settings.predictor:
            return "stages.predictor is false"
        if not len(self._probe.late_or_wrong()):
            return "nothing that the base reads is delayed, noisy or biased"
        return None

    def _base_tuner(self, purpose: Purpose) -> Tuner:
        """Return a search with no predictor, from the best parameters so far."""
        share = FIRST_SPREAD if self.record.rival is None else SECOND_SPREAD
        space = self._simulations.space
        start = self.record.adaptation
        return self._simulations.tuner(start, space, share * self._spread, purpose)

    def _widest(self, ranges: list[Array]) -> Array:
        """Join (2, entries) ranges and what the symmetry makes of them."""
        ends = np.concatenate(ranges)
        maps = [one.on(self._given.spec.observation) for one in self._symmetry]
        ends = np.concatenate([ends, *(one(ends) for one in maps)])
        return np.array([ends.min(axis=0), ends.max(axis=0)])

    def _contender(self, adaptation: Adaptation) -> Contender:
        return Contender("", self._given.adapted(adaptation))

    def _glance(self, adaptation: Adaptation) -> Trial:
        episodes = int(_GLANCE * self._budget.choice) + 1
        return self._choice.look_at(self._contender(adaptation), episodes)

    def _rival(self, trial: int) -> Choice:
        """Return the retuned base, or else the base, on the fresh episodes of this trial.

        They have none of the errors that have joined. A winner under those need only keep up here.
        """
        player = self._simulations.player
        rival = self._contender(Adaptation(self.record.rival or self._given.base_params))
        episodes = self._budget.confirmation
        most = max(episodes, self._budget.longest_choice)
        seed = self._config.settings.seed
        if self._simulations.defence.findings:
            return KeepingUp(player, rival, most, seed, trial)
        return RivalTrial(player, rival, episodes, seed, trial, most)

    def _challenge(self, adaptation: Adaptation, rival: Choice | None) -> Trial:
        trial = self._choice.challenge(self._contender(adaptation), rival)
        if trial.kept:
            self.record = dataclasses.replace(self.record, adaptation=adaptation)
        return trial

    def _stage(self, name: str, trial: Trial | None, skipped: str | None = None) -> Stage:
        """Return a stage's entry, with the steps and the time since the last one."""
        steps, began = self._since
        self._since = self._simulations.player.steps, time.monotonic()
        figures = {} if trial is None else dataclasses.asdict(trial)
        spent = self._since[0] - steps, round(self._since[1] - began, 1)
        return Stage(name, *spent, skipped=skipped, **figures)

    def _finish(self, stages: list[Stage], **changes: Any) -> None:
        done = (*self.record.stages, *stages)
        changes["findings"] = self._simulations.defence.findings
        self.record = dataclasses.replace(self.record, stages=done, **changes)
        self._on_stage(self.record, stages)

    @functools.cached_property
    def _probe(self) -> Probe:
        return self._simulations.probe(self._given.adaptation)

    @property
    def _choice(self) -> Choice:
        """The choice begins anew whenever an error joins the randomization."""
        simulations = self._simulations
        player = simulations.searcher
        if self._latest_choice is None or self._latest_choice[0] is not player:
            incumbent = self._contender(self.record.adaptation)
            budget = self._budget
            seed = self._config.settings.seed
            reliance = simulations.defence.reliance
            choice = Choice(player, incumbent, budget.choice, seed, reliance, budget.longest_choice)
            self._latest_choice = player, choice
        return self._latest_choice[1]
