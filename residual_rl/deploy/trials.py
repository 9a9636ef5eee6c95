"""A rollout's episodes: who drives each, its log, and the results."""

import itertools
import sys
from collections.abc import Iterator, Mapping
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
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.player import Player, playable_seeds
from residual_rl.deploy.runtime import Runtime, Statistics
from residual_rl.storage.bundle import Bundle
from residual_rl.storage.files import write_json, write_text
from residual_rl.storage.log import log_path

RESULT_VERSION = 1
_EPISODES, _AB_EPISODES = 5, 200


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
    guards: GuardSettings
    out: str | None

    @property
    def stage(self) -> str:
        """The mode, with its default filled in."""
        return self.mode or ("full" if self.robot["name"] == "sim" else "shadow")

    @property
    def attended(self) -> bool:
        """Whether an operator is asked."""
        at_a_terminal = sys.stdin is not None and sys.stdin.isatty()
        usually = self.robot["name"] != "sim" and at_a_terminal
        return usually if self.operator is None else self.operator

    @property
    def most_episodes(self) -> int:
        """How many episodes are played, unless a verdict comes first."""
        return self.episodes or (_AB_EPISODES if self.stage == "ab" else _EPISODES)


class Trials:
    """A rollout's episodes. Building one checks the mode and the goal, and moves nothing."""

    def __init__(self, settings: RolloutSettings, bundle: Bundle, runtime: Runtime) -> None:
        self._settings, self._bundle, self._runtime = settings, bundle, runtime
        self._player = Player(bundle, runtime, settings.goal, settings.attended, self._abandon)
        self._spec = self._player.spec
        self._played: dict[str, list[dict[str, Array]]] = {"base": [], "residual": []}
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
        self._out, stopped = out, None
        try:
            for number, (seed, policy) in enumerate(self._schedule(), start=1):
                self._episode(number, seed, policy)
        except BaseException as error:
            stopped = str(error) or type(error).__name__
            raise
        finally:
            self._write_results(stopped)

    def summary(self) -> str:
        """Return the results so far in one sentence."""
        if figures := self._judged():
            return figures["sentence"]
        if not (scores := self._scores()):
            return "No episode was finished."
        policy, one = list(scores.items())[-1]
        shown = ", ".join(f"{m.label} {m.show(one.of(m).mean())}" for m in self._spec.reported)
        return f"With the {policy} driving: {shown} over {len(one.success)} episodes"

    def _schedule(self) -> Iterator[tuple[int, str]]:
        settings, count = self._settings, self._settings.most_episodes
        if settings.stage != "ab":
            policy = "base" if settings.stage == "shadow" else "residual"
            yield from ((seed, policy) for seed in itertools.islice(self._seeds, count))
            return
        random = np.random.default_rng(settings.seed)
        for seed in itertools.islice(self._seeds, count // 2):
            yield from (
                (seed, policy) for policy in random.permutation(list(self._played)).tolist()
            )
            if self._judged()["verdict"]["base"] != "undecided":
                return

    def _episode(self, number: int, seed: int, policy: str) -> None:
        log, about = log_path(self._out, number), {**self._about(), "policy": policy}
        columns = self._player.play(log, number, seed, lambda: self._share(policy), about)
        self._played[policy].append(columns)
        say(f"Episode {number}, {policy}: {'success' if columns['success'][0] else 'failure'}")

    def _abandon(self, fault: RobotFault) -> None:
        self._write_results(str(fault))

    def _share(self, policy: str) -> float:
        ramping = self._settings.stage == "ramp"
        return min(next(self._ramp), 1.0) if ramping else float(policy == "residual")

    def _about(self) -> dict[str, Any]:
        robot, stage = self._settings.robot["name"], self._settings.stage
        return {"env": self._bundle.manifest.env["name"], "robot": robot, "mode": stage}

    def _scores(self) -> dict[str, Scores]:
        """In an A/B test, only whole pairs count."""
        pairs = min(map(len, self._played.values())) if self._settings.stage == "ab" else None
        played = {policy: episodes[:pairs] for policy, episodes in self._played.items()}
        return {
            policy: gathered(episodes, self._spec)
            for policy, episodes in played.items()
            if episodes
        }

    def _judged(self) -> dict[str, Any]:
        if len(scores := self._scores()) < 2:
            return {}
        figures = verdict.judge(scores, self._spec.objective)
        return {**figures, "sentence": verdict.sentence(figures, self._spec.objective)}

    def _write_results(self, stopped: str | None) -> None:
        out, about = self._out, self._about()
        write_result(out, about, self._scores(), self._runtime.statistics, stopped)
        if figures := self._judged():
            self._write_report(out, {"format_version": verdict.FORMAT_VERSION, **about, **figures})

    def _write_report(self, out: Path, figures: Mapping[str, Any]) -> None:
        from residual_rl.analysis.report import comparison_page

        write_json(out / "verdict.json", dict(figures))
        labels = {"base": verdict.RIVALS["base"], "residual": "residual"}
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
