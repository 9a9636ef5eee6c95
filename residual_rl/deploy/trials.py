"""A rollout's episodes: who drives each, its log, and the results."""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from residual_rl.analysis import verdict
from residual_rl.analysis.scoring import Scores, gathered
from residual_rl.core.arrays import Array
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.core.progress import say
from residual_rl.core.seeds import MAX_EPISODES
from residual_rl.core.settings import within
from residual_rl.deploy.consent import Consent, NoConsent
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.player import Episode, Player, playable_seeds
from residual_rl.deploy.runtime import Runtime, Statistics
from residual_rl.deploy.starts import BadStart
from residual_rl.storage.bundle import Bundle
from residual_rl.storage.files import write_json, write_text
from residual_rl.storage.log import log_path

RESULT_VERSION = 1
_EPISODES = 5
_AB_EPISODES = 200
_MOST_BROKEN_PAIRS = 3  # in a row

# Files keep the whole policy under the key "residual", whether or not it has a network.
_SPOKEN = {"base": "base", "residual": "policy"}


@dataclass(frozen=True, kw_only=True)
class RolloutSettings:
    """conf/rollout.yaml has the values and meanings."""

    bundle: str | None
    robot: dict[str, Any]
    mode: Literal["shadow", "ramp", "full", "ab"] | None
    episodes: int | None = within(1, MAX_EPISODES)
    seed: int = within(0)
    ramp_seconds: float = within(0.01)
    goal: tuple[float, ...] | None
    operator: bool | None
    accept: tuple[str, ...]
    guards: GuardSettings
    out: str | None

    @property
    def stage(self) -> str:
        """The mode, with its default filled in."""
        return self.mode or ("full" if self.robot["name"] == "sim" else "shadow")

    @functools.cached_property
    def consent(self) -> Consent:
        """What the user has allowed, in these settings and at the prompts since."""
        return Consent(self.robot["name"], self.operator, self.accept)

    @property
    def most_episodes(self) -> int:
        """How many episodes are played, unless a verdict comes first."""
        return self.episodes or (_AB_EPISODES if self.stage == "ab" else _EPISODES)


class Trials:
    """A rollout's episodes. Building one checks the mode and the goal, and moves nothing."""

    def __init__(self, settings: RolloutSettings, bundle: Bundle, runtime: Runtime) -> None:
        self._settings = settings
        self._bundle = bundle
        self._runtime = runtime
        self._player = Player(bundle, runtime, settings.goal, settings.consent, self._abandon)
        self._spec = self._player.spec
        self._played: dict[str, list[dict[str, Array]]] = {"base": [], "residual": []}
        self._count = 0
        self._ramp = itertools.count(0.0, self._spec.control_period_s / settings.ramp_seconds)
        if settings.stage != "full" and not runtime.has_fallback:
            raise UserError(
                f"mode={settings.stage} needs a base, and this torque policy has none: without its "
                "network the robot would fall. Rehearse on a stand-in, then use mode=full"
            )
        self._seeds = playable_seeds(runtime.supervisor, "test", settings.seed, settings.goal)
        self._seeds = itertools.chain([next(self._seeds)], self._seeds)

    def run(self, out: Path) -> None:
        """Play the episodes. However they end, the robot stops and the results are written."""
        self._out = out
        try:
            if self._settings.stage == "ab":
                self._play_pairs()
            else:
                self._play_singly()
        except BaseException as error:
            if self._count or not isinstance(error, NoConsent):  # or the folder stays free
                self._write_results(str(error) or type(error).__name__)
            raise
        self._write_results(None)

    def summary(self) -> str:
        """Return the results so far in one sentence."""
        figures = self._judged()
        if figures:
            return figures["sentence"]
        scores = self._scores()
        if not scores:
            return "No episode was finished."
        policy, one = list(scores.items())[-1]
        shown = ", ".join(f"{m.label} {m.show(one.of(m).mean())}" for m in self._spec.reported)
        return f"With the {_SPOKEN[policy]} driving: {shown} over {len(one.success)} episodes"

    def _play_singly(self) -> None:
        policy = "base" if self._settings.stage == "shadow" else "residual"
        for _ in range(self._settings.most_episodes):
            self._played[policy].append(self._episode(policy).score)

    def _play_pairs(self) -> None:
        """Only whole pairs count, and only those whose two episodes began alike."""
        random = np.random.default_rng(self._settings.seed)
        broken = 0
        while self._count + 2 <= self._settings.most_episodes:
            one, other = random.permutation(list(self._played)).tolist()
            first = self._episode(one)
            try:
                second = self._episode(other, first)
            except BadStart:
                broken += 1
                is_last = self._count + 2 > self._settings.most_episodes
                if broken == _MOST_BROKEN_PAIRS or (is_last and not self._scores()):
                    raise
                say(f"Episode {self._count} has no pair, and is not scored")
                continue
            broken = 0
            self._played[one].append(first.score)
            self._played[other].append(second.score)
            if self._judged()["verdict"]["base"] != "undecided":
                return

    def _episode(self, policy: str, twin: Episode | None = None) -> Episode:
        number = self._count + 1
        log = log_path(self._out, number)
        about = {**self._about(), "policy": policy}
        share = functools.partial(self._share, policy)
        episode = self._player.play(log, number, self._seeds, share, about, twin)
        self._count = number
        outcome = "success" if episode.score["success"][0] else "failure"
        say(f"Episode {number}, {_SPOKEN[policy]}: {outcome}")
        return episode

    def _abandon(self, fault: RobotFault) -> None:
        self._write_results(str(fault))

    def _share(self, policy: str) -> float:
        ramping = self._settings.stage == "ramp"
        return min(next(self._ramp), 1.0) if ramping else float(policy == "residual")

    def _about(self) -> dict[str, Any]:
        robot = self._settings.robot["name"]
        stage = self._settings.stage
        return {"env": self._bundle.manifest.env["name"], "robot": robot, "mode": stage}

    def _scores(self) -> dict[str, Scores]:
        return {
            policy: gathered(episodes, self._spec)
            for policy, episodes in self._played.items()
            if episodes
        }

    def _judged(self) -> dict[str, Any]:
        scores = self._scores()
        if len(scores) < 2:
            return {}
        figures = verdict.judge(scores, self._spec.objective)
        return {**figures, "sentence": verdict.sentence(figures, self._spec.objective)}

    def _write_results(self, stopped: str | None) -> None:
        out = self._out
        about = self._about()
        write_result(out, about, self._scores(), self._runtime.statistics, stopped)
        figures = self._judged()
        if figures:
            self._write_report(out, {"format_version": verdict.FORMAT_VERSION, **about, **figures})

    def _write_report(self, out: Path, figures: Mapping[str, Any]) -> None:
        from residual_rl.analysis.report import comparison_page

        write_json(out / "verdict.json", dict(figures))
        labels = {"base": verdict.RIVALS["base"], "residual": "policy"}
        page = comparison_page(figures, self._spec, labels, None, "A rollout is not filmed.")
        write_text(out / "report.html", page)


def write_result(
    out: Path,
    about: Mapping[str, Any],
    scores: Mapping[str, Scores],
    statistics: Statistics,
    stopped: str | None,
) -> None:
    """Write a rollout folder's result.json, with the score of the last policy in `scores`."""
    policy = list(scores)[-1] if scores else None
    nothing = {"episodes": 0, "success_rate": None, "mean_return": None}
    write_json(
        out / "result.json",
        {
            "format_version": RESULT_VERSION,
            **about,
            "policy": policy,
            **(scores[policy].summary() if policy else nothing),
            "stopped": stopped,
            "guards": dict(statistics.guards.most_common()),
            "controller_ms": _quantiles(statistics.controller_s),
            "step_ms": _quantiles(statistics.step_s),
            "jitter_ms": _quantiles(statistics.late_s),
        },
    )


def _quantiles(seconds: list[float]) -> dict[str, float] | None:
    if not seconds:
        return None
    values = (1000 * np.quantile(seconds, [0.5, 0.99, 1.0])).round(3).tolist()
    return dict(zip(("median", "p99", "max"), values, strict=True))
