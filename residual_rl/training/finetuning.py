"""The plan of `finetune`: watch the incumbent, then let each stage's challenger try to beat it.

The plan is a function of the logs. So a resumed run goes through it from the top, and finds each
episode and each challenger that it already has.
"""

import dataclasses
import itertools
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.analysis.statistics import PairedTest
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.core.measures import SUCCESS, Measure
from residual_rl.core.progress import say
from residual_rl.storage.files import write_json
from residual_rl.storage.metrics import write_metrics
from residual_rl.task.randomization import Randomization
from residual_rl.training.on_robot import refit
from residual_rl.training.on_robot.driving import Driving
from residual_rl.training.on_robot.exploring import EXPLORING, explore
from residual_rl.training.on_robot.ledger import Slot
from residual_rl.training.on_robot.policies import Policy
from residual_rl.training.on_robot.predictor_update import with_updated_predictor
from residual_rl.training.on_robot.residual_update import ResidualUpdate, learner_config
from residual_rl.training.on_robot.settings import FinetuneSettings
from residual_rl.training.on_robot.trial import Trial, can_be_shown, challenge, chance_for

RESULT_VERSION = 2
START = "policies/start"
# The incumbent is watched until there is motion enough for a fit, and then until it has failed
# often enough for a gain to be worth seeking. Each has a share of the time at most.
_EPISODES_FOR_A_FIT = 40
_SHARE_FOR_A_FIT = 0.12
_FAILURES_TO_SEE = 4
_SHARE_FOR_FAILURES = 0.4
_EXPLORING_SHARE = 0.5  # of the time that is left
_EPISODES_A_ROW = 25


class Finetuning:
    """One run on a robot, in the folder `out`, whose `policies/start` is the first incumbent.

    Args:
        settings: the caller's.
        driving: the robot.
        earlier: recordings from before this run.
    """

    def __init__(
        self, settings: FinetuneSettings, driving: Driving, out: Path, earlier: Sequence[Recording]
    ) -> None:
        self._settings = settings
        self._driving = driving
        self._out = out
        self._earlier = earlier
        self._start = self._incumbent = Policy(out / START)
        self._spec = self._start.run.config.experiment.spec
        self._watched: list[bool] = []  # the incumbent's successes
        self._challenges = 0

    def run(self) -> dict[str, Any]:
        """Go through the plan, and return the figures of result.json."""
        out = self._out
        driving = self._driving
        began = time.monotonic()
        stopped = None
        (out / "result.json").unlink(missing_ok=True)  # it marks a run as finished
        if not Policy.exists(out):
            self._ship()
        try:
            self._watch()
            makers = {
                "refit": self._refit,
                "predictor": self._predictor,
                "residual": self._residual,
            }
            stages = [self._stage(name, make) for name, make in makers.items()]
            self._ship()
        except BaseException as error:
            stopped = str(error) or type(error).__name__
            raise
        finally:
            driving.write_result(stopped)
            write_metrics(out / "metrics.csv", self._metrics())
        result = {
            "format_version": RESULT_VERSION,
            "improved": self._incumbent is not self._start,
            "shipped": self._incumbent.name,
            "stages": stages,
            "steps": driving.steps,
            "robot_episodes": len(driving.played),
            "robot_minutes": round(self._minutes(driving.steps), 2),
            "seconds": round(time.monotonic() - began, 1),
        }
        write_json(out / "result.json", result)
        return result

    def _watch(self) -> None:
        driving = self._driving
        policy = self._incumbent
        with driving.session(policy):
            driving.ramp(policy)
            while not driving.played or (driving.episodes_left and self._needs_watching()):
                slot = Slot("watch", policy.name, len(self._watched))
                self._watched.append(driving.episode(slot).success)

    def _needs_watching(self) -> bool:
        used = self._driving.steps / self._driving.budget_steps
        watched = self._watched
        if len(watched) < _EPISODES_FOR_A_FIT and used < _SHARE_FOR_A_FIT:
            return True
        fails_rarely = self._spec.objective == SUCCESS and watched.count(False) < _FAILURES_TO_SEE
        return fails_rarely and used < _SHARE_FOR_FAILURES and not self._why_no_gain()

    def _why_no_gain(self) -> str | None:
        """Return why not even a flawless challenger could win in the time left, if it could not."""
        pairs = self._driving.episodes_left // 2
        watched = self._watched
        failures = watched.count(False)
        rate = (failures + np.sqrt(failures) + 1) / (len(watched) + 1)
        chance = chance_for(self._challenges + 1)
        if not can_be_shown(1.0, 0.0, PairedTest(0, 0, 0), pairs, chance):
            return "too little of the robot's time is left for a trial"
        is_by_success = self._spec.objective == SUCCESS
        if is_by_success and not can_be_shown(rate, 0.0, PairedTest(0, 0, 0), pairs, chance):
            return (
                f"the {pairs} pairs that time allows could show no gain over a policy that "
                f"failed {failures} of {len(watched)} episodes"
            )
        return None

    def _stage(self, name: str, make: Callable[[Path], Policy]) -> dict[str, Any]:
        """Make a challenger and try it. Return the stage's entry in result.json."""
        driving = self._driving
        began = time.monotonic()
        steps = self._driving.steps
        trial = Trial()
        is_on = getattr(self._settings.stages, name)
        skipped = self._why_no_gain() if is_on else f"stages.{name} is false"
        if not skipped:
            try:
                challenger = make(self._out / "policies" / name)
            except _NoChallenger as reason:
                skipped = str(reason)
            else:
                self._challenges += 1
                chance = chance_for(self._challenges)
                trial = challenge(driving, self._incumbent, challenger, chance, self._spec)
                self._take_note(trial, challenger)
        if is_on:
            say(_stage_line(name, skipped, trial, self._spec.objective))
        spent = {"steps": driving.steps - steps, "seconds": round(time.monotonic() - began, 1)}
        return {"name": name, **spent, "skipped": skipped, **dataclasses.asdict(trial)}

    def _take_note(self, trial: Trial, challenger: Policy) -> None:
        if trial.kept:
            self._incumbent = challenger
            self._watched = []
            self._ship()
        self._watched += [
            attempts[-1].success
            for slot, attempts in self._driving.ledger.attempts.items()
            if (slot.purpose, slot.policy) == (f"trial of {challenger.name}", self._incumbent.name)
            and slot.number < trial.pairs
        ]

    def _refit(self, folder: Path) -> Policy:
        settings = self._settings
        seed = self._driving.seed
        try:
            terms = self._fitted()
        except UserError as error:
            raise _NoChallenger(f"the simulator cannot be fitted: {error}") from None
        challenger = refit.retrained(
            folder, self._start.run, terms, settings.steps, seed, settings.threads
        )
        if refit.is_worse_in_simulation(challenger, self._incumbent, settings.threads):
            raise _NoChallenger("the new policy is the worse one even in the fitted simulator")
        return challenger

    def _predictor(self, folder: Path) -> Policy:
        if Policy.exists(folder):
            return Policy(folder)
        incumbent = self._incumbent
        try:
            config = with_updated_predictor(incumbent.run.config, self._terms(), self._recordings())
        except UserError as error:
            raise _NoChallenger(str(error)) from None
        return Policy.written(folder, config, incumbent.checkpoint)

    def _residual(self, folder: Path) -> Policy:
        driving = self._driving
        incumbent = self._incumbent
        if Policy.exists(folder):
            driving.recall(EXPLORING)
            return Policy(folder)
        episodes = int(_EXPLORING_SHARE * driving.episodes_left)
        steps = episodes * driving.steps // len(driving.played)
        config = learner_config(incumbent.run, self._settings.algo, self._terms())
        learner = ResidualUpdate(incumbent.run, config, steps, driving.seed)
        for recording in self._earlier:
            learner.learn(recording, None, explored=False)
        for played in driving.played:
            for recording in driving.ledger.recording(played):
                learner.learn(recording, played.verdict, explored=False)
        checkpoint = learner.checkpoint(incumbent.checkpoint)
        explorer = Policy.written(folder.with_name(EXPLORING), config, checkpoint)
        usual = (sum(self._watched) + 1) / (len(self._watched) + 2)  # Laplace's rule
        explore(driving, explorer, learner, episodes, usual)
        return Policy.written(folder, config, learner.checkpoint(incumbent.checkpoint))

    def _fitted(self) -> Randomization:
        config = self._start.run.config
        threads = self._settings.threads
        return refit.fitted_randomization(self._out / "fit", config, self._recordings(), threads)

    def _terms(self) -> Randomization:
        """Return the randomization that best describes the robot."""
        try:
            return self._fitted()
        except UserError:
            return self._start.run.config.experiment.randomization

    def _recordings(self) -> list[Recording]:
        logged = map(self._driving.ledger.recording, self._driving.played)
        return [*self._earlier, *itertools.chain.from_iterable(logged)]

    def _ship(self) -> None:
        self._incumbent.ship(self._out, str(self._settings.run))

    def _minutes(self, steps: int) -> float:
        return steps * self._start.run.config.experiment.task.spec.control_period_s / 60

    def _metrics(self) -> list[dict[str, float]]:
        played = self._driving.ledger.in_order()
        rows = [{"steps": 0.0, "seconds": 0.0}]
        steps = 0
        for first in range(0, len(played), _EPISODES_A_ROW):
            group = played[first : first + _EPISODES_A_ROW]
            steps += sum(one.steps for one in group)
            row = {"steps": steps, "seconds": 60 * self._minutes(steps)}
            scores = [one.score for one in group if one.score is not None]
            if scores:
                for name, key in (("train_success", "success"), ("train_return", "returns")):
                    row[name] = float(np.mean([score[key] for score in scores]))
            rows.append(row)
        return rows


class _NoChallenger(Exception):
    """A stage has nothing to offer. The message says why."""


def _stage_line(name: str, skipped: str | None, trial: Trial, objective: Measure) -> str:
    if trial.before is None or trial.after is None:
        return f"On the robot, {name}: skipped, as {skipped or 'no time was left for its trial'}."
    return (
        f"On the robot, {name}: {'kept' if trial.kept else 'not shown to be better'}; "
        f"{objective.label} {objective.show(trial.before)} to {objective.show(trial.after)} "
        f"on {trial.pairs} pairs of episodes."
    )
