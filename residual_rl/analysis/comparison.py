"""Compares one run, or a task's base alone, and writes the video, the report and the verdict."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from residual_rl.analysis import gait, verdict
from residual_rl.analysis.ceilings.diagnosis import diagnose
from residual_rl.analysis.ceilings.search import find_ceilings
from residual_rl.analysis.comparison_video import VIDEO_FILE, ComparisonVideo
from residual_rl.analysis.failure_conditions import failure_conditions
from residual_rl.analysis.judging import CompareSettings, rival_contenders
from residual_rl.analysis.kept_scores import Scored, recall_scores
from residual_rl.analysis.margins.figures import margin_figures
from residual_rl.analysis.playback.failures import FAILURES_PAGE, failures_page
from residual_rl.analysis.repeatability import require_repeatable
from residual_rl.analysis.report import comparison_page
from residual_rl.analysis.scoring import Contender, Scores, once_each, score_each
from residual_rl.analysis.shipped import learned_parts, retuning_reliance, shipped_figures
from residual_rl.analysis.sweeps import sweep, sweep_values, terms_to_sweep
from residual_rl.analysis.tuning.changes import change_figures
from residual_rl.analysis.workers.pool import Pool
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.config.base_params import write_base_params
from residual_rl.config.experiment import Experiment
from residual_rl.core.base_policy import NoBase
from residual_rl.core.progress import progress_bar, say, warn
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.sim.rendering import choose_camera
from residual_rl.storage.files import write_json, write_text

if TYPE_CHECKING:
    from residual_rl.config.run import Run

# The shares of the time after the verdict by which each part ends. The video has the rest.
_CEILINGS_SHARE = 0.3
_SWEEPS_SHARE = 0.7
# With no time limit, all the sweeps together play this share of the verdict's episodes, or so many
# for each point.
_SWEPT_SHARE = 0.3
_USUAL_SWEEP_EPISODES = 20
_FEWEST_SWEEP_EPISODES = 10
# If the verdict's episodes take this long, the rest of the work outlasts a worker's start.
_WORTH_FILMING_APART_S = 2.0


def headline(figures: Mapping[str, Any]) -> str:
    """Return the lines that give the verdict, after any reason to doubt it."""
    home = figures["training_engine"]
    verdicts = [figures["sentence"]]
    if home:
        verdicts = [f"engine={one['engine']}: {one['sentence']}" for one in (home, figures)]
    lines = [figures["edited"], figures["unfinished"], *verdicts, figures["success_rule"]]
    return "\n".join(filter(None, lines))


class Comparison:
    """Building one checks the settings and writes nothing.

    `replay_command` gives the command that replays the episode of a number.
    """

    def __init__(
        self,
        settings: CompareSettings,
        experiment: Experiment,
        run: "Run | None",
        pool: Pool,
        replay_command: Callable[[int], str],
    ) -> None:
        self._settings = settings
        self._experiment = experiment
        self._run = run
        training_engine = experiment.task.engines[0] if run is None else run.config.settings.engine
        self._seeds = settings.test_seeds(experiment)
        self._spec = experiment.spec
        self._pool = pool
        self._replay_command = replay_command
        self._episode_s = 0.0  # that the verdict's episodes took, for all the policies together
        self._players = {
            engine: SharedPlayer.for_scoring(
                experiment.for_scoring(), len(self._seeds), engine, settings.threads, pool
            )
            for engine in settings.engines(training_engine)
        }
        self._engine = next(iter(self._players))
        self._env = cast(BatchEnv, self._players[self._engine].env)
        choose_camera(self._env, settings.camera)
        require_repeatable(experiment, self._engine)
        self._about: dict[str, Any] = {
            "format_version": verdict.FORMAT_VERSION,
            "env": experiment.settings.name,
            "note": experiment.settings.note,
            "seed": settings.seed,
            "run": None,
            "checkpoint_steps": None,
            "unfinished": (run and run.unfinished_note()) or None,
            "edited": (run and run.edited_note()) or None,
            "success_rule": experiment.task.success_rule or None,
            "learning": None,
            "shipped": None,
            "base_params": experiment.settings.base_params,
        }
        learned = None
        self._subject = ""
        if run is not None:
            controller_spec, actor, steps = run.policy(settings.checkpoint)
            is_from_scratch = controller_spec.base is NoBase
            label = "policy from scratch" if is_from_scratch else "policy"
            parts = learned_parts(run, controller_spec, steps)
            self._subject = label if is_from_scratch else parts and f"base with {parts}"
            learned = Contender(label, controller_spec, actor)
            learning = verdict.learning_figures(run.curve(), self._spec.objective)
            self._about["shipped"] = shipped_figures(run, controller_spec)
            self._about |= {"run": str(run.path), "checkpoint_steps": steps, "learning": learning}
        self._tuned = None
        if run is not None or settings.base_params is not None:
            found = settings.retuned(experiment, training_engine, [run] if run else [], pool)
            self._tuned = experiment.with_base_params(found.params)
            self._about |= change_figures(
                experiment, self._tuned.settings.base_params, found.changes
            )
        self._contenders = rival_contenders(experiment, self._tuned)
        if learned is not None:
            self._contenders["residual"] = learned
        self._can_retune = bool(experiment.base.tunables)
        # Without parameters the retuned base is the base, and no picture needs it twice.
        self._shown = {
            key: one
            for key, one in self._contenders.items()
            if key != "tuned_base" or self._can_retune
        }

    def write(self, out: Path) -> dict[str, Any]:
        """Write the files, and return the figures of verdict.json."""
        (scores, judged), *at_home = map(self._judge, self._players)
        figures = {
            **self._about,
            "tuned_params": self._tuned and self._tuned.settings.base_params,
            **judged,
            "training_engine": at_home[0][1] if at_home else None,
        }
        say(headline(figures))

        began = time.monotonic()
        extras_s = self._settings.extras_seconds(self._experiment)
        finish_video = self._begin_video(out, scores, began + extras_s)
        last = list(scores.values())[-1]
        figures |= self._ceilings(last, _CEILINGS_SHARE * extras_s)
        replays = []
        if figures["diagnosis"] and time.monotonic() < began + _SWEEPS_SHARE * extras_s:
            replays = self._write_failures(out, last)
        figures |= {
            "failed_episodes": (np.flatnonzero(~last.success) + 1).tolist(),
            "failure_conditions": failure_conditions(
                self._env.parameter_layout, last.parameters, last.success
            ),
            **self._margins(began + _SWEEPS_SHARE * extras_s),
            "sweeps": self._sweeps(began + _SWEEPS_SHARE * extras_s),
            "gait": self._gaits(),
        }
        write_json(out / "verdict.json", figures)
        if self._tuned is not None:
            write_base_params(
                out / "tuned_base.yaml", self._tuned, "The retuned base of report.html"
            )
        no_video = finish_video()
        movie = None if no_video else out / VIDEO_FILE
        labels = {key: one.label for key, one in self._shown.items()}
        page = comparison_page(figures, self._spec, labels, movie, no_video, replays)
        write_text(out / "report.html", page)
        return figures

    def _judge(self, engine: str) -> tuple[dict[str, Scores], dict[str, Any]]:
        scored = self._recalled(engine) or self._scored(engine)
        if engine == self._engine:
            self._episode_s = scored.seconds / len(self._seeds)
        scores = scored.scores
        objective = self._spec.objective
        figures = verdict.judge(scores, objective, self._can_retune)
        sentence = verdict.sentence(
            figures,
            objective,
            self._subject or "base with retuned parameters",
            self._rival_shipped(),
            retuning_reliance(self._about["shipped"]),
        )
        return scores, {"engine": engine, "sentence": sentence, **figures}

    def _recalled(self, engine: str) -> Scored | None:
        run = self._run
        if not run or self._settings.checkpoint != "best" or engine != run.config.settings.engine:
            return None
        player = self._players[engine]
        return recall_scores(run, self._experiment, player, self._contenders, self._seeds)

    def _scored(self, engine: str) -> Scored:
        player = self._players[engine]
        contenders = self._contenders
        before_s = player.seconds
        with progress_bar("scoring", len(contenders) * len(self._seeds), "episode") as bar:
            scores = score_each(player, contenders, self._seeds, bar.update)
        return Scored(scores, player.seconds - before_s)

    def _ceilings(self, scores: Scores, seconds: float) -> dict[str, Any]:
        """Return the figures of what limits the last contender, whose `scores` these are."""
        if not self._settings.ceilings:
            return {"ceilings": [], "diagnosis": None}
        policy = list(self._contenders.values())[-1]
        experiment = self._experiment.for_scoring()
        threads = self._settings.threads
        found = find_ceilings(
            experiment, policy, self._seeds, scores, self._engine, threads, seconds
        )
        if found.untried:
            warn(f"No time was left to try {', '.join(found.untried)}; give more minutes=.")
        for name, error in found.errors.items():
            warn(f"The task cannot be played with {name} ({error}), so that ceiling is left out.")
        diagnosis = diagnose(found)
        return {
            "ceilings": [one.summary() for one in found.tried],
            "diagnosis": diagnosis and dataclasses.asdict(diagnosis),
        }

    def _write_failures(self, out: Path, scores: Scores) -> list[int]:
        """Write the last contender's failures beside the base, and return their numbers."""
        keys = dict.fromkeys(["base", list(self._contenders)[-1]])
        page = failures_page(
            self._env,
            [self._contenders[key] for key in keys],
            self._seeds,
            scores,
            self._experiment.randomization,
            f"{self._experiment.settings.name}, with engine={self._engine}: failed episodes",
            self._replay_command,
        )
        if page is None:
            return []
        write_text(out / FAILURES_PAGE, page.html())
        return [cast(int, one.number) for one in page.episodes]

    def _rival_shipped(self) -> str:
        """Return the key of the rival that the run's policy is, if it has nothing learned."""
        policy = self._contenders.get("residual")
        if policy is None or self._subject:
            return ""
        params = policy.controller_spec.base_params
        rivals = {key: one for key, one in self._shown.items() if one is not policy}
        return next(
            (k for k, one in rivals.items() if one.controller_spec.base_params == params), ""
        )

    def _simulate(self, experiment: Experiment, episodes: int) -> SharedPlayer:
        threads = self._settings.threads
        return SharedPlayer.for_scoring(experiment, episodes, self._engine, threads, self._pool)

    def _gaits(self) -> dict[str, Any]:
        seeds = self._seeds[: min(gait.EPISODES, self._env.count)]
        shown = self._shown if self._spec.gait else {}
        return once_each(shown, lambda one: gait.gait_figures(self._env, one, seeds))

    def _sweep_episodes(self) -> int:
        count = self._settings.sweep_episodes
        default = self._experiment.settings.default_episodes
        return min(default.sweep if count is None else count, len(self._seeds))

    def _swept_terms(self) -> list[str]:
        terms = self._experiment.randomization if self._sweep_episodes() else {}
        return terms_to_sweep(terms, with_the_link=self._settings.sweep_episodes is not None)

    def _margins(self, deadline: float) -> Mapping[str, Any]:
        return margin_figures(
            self._experiment,
            self._engine,
            self._simulate,
            self._contenders.get("residual"),
            self._run.config.record if self._run else None,
            self._seeds,
            self._settings.margin_episodes,
            self._episode_s,
            deadline,
        )

    def _sweeps(self, deadline: float) -> dict[str, Any]:
        """Sweep as many terms as can be done by `deadline`, with fewer episodes if need be."""
        terms = self._experiment.randomization
        swept = self._swept_terms()
        if not swept:
            return {}
        points = {name: len(sweep_values(terms[name])) for name in swept}
        episodes = self._sweep_episodes()
        episode_s = self._episode_s
        if self._settings.sweep_episodes is None:
            fitting = (deadline - time.monotonic()) / max(episode_s * sum(points.values()), 1e-9)
            if deadline == math.inf:
                share = _SWEPT_SHARE * len(self._seeds) / sum(points.values())
                fitting = max(share, _USUAL_SWEEP_EPISODES)
            episodes = int(min(episodes, max(fitting, _FEWEST_SWEEP_EPISODES)))
        seeds = self._seeds[:episodes]
        point_s = episodes * episode_s
        trained = terms if self._run is None else self._run.config.experiment.randomization
        sweeps = {}
        with progress_bar("sweeping", len(swept), "parameter") as bar:
            for name in swept:
                began = time.monotonic()
                if began + points[name] * point_s > deadline:
                    continue
                sweeps[name] = sweep(name, self._experiment, self._simulate, self._shown, seeds)
                sweeps[name]["trained_range"] = trained[name].support if name in trained else None
                point_s = (time.monotonic() - began) / points[name]
                bar.update()
        left_out = [name for name in swept if name not in sweeps]
        if left_out:
            warn(f"No time was left to sweep {', '.join(left_out)}; give more minutes=.")
        return sweeps

    def _begin_video(
        self, out: Path, scores: Mapping[str, Scores], deadline: float
    ) -> Callable[[], str]:
        """Return what finishes the video, and then says why there is none, if there is none."""
        settings = self._settings
        shown = {key: scores[key] for key in self._shown}
        video = ComparisonVideo(settings.video, settings.camera, self._seeds, shown, out, deadline)
        is_long = self._episode_s * len(self._seeds) > _WORTH_FILMING_APART_S
        # Under a time limit, the margins and the sweeps are sized for the speed of all the workers.
        if settings.video.episodes and is_long and deadline == math.inf:
            return self._players[self._engine].begin_errand(video.write, self._shown)
        return functools.partial(video.write, self._env, self._shown)
