"""A rollout's episodes: who drives each, its log, and the results."""

import contextlib
import dataclasses
import itertools
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from residual_rl.analysis import verdict
from residual_rl.analysis.scoring import Scores, gathered, tally
from residual_rl.core.arrays import Array
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.core.progress import say
from residual_rl.core.seeds import MAX_EPISODES, Purpose, episode_seeds
from residual_rl.core.settings import within
from residual_rl.deploy.guard_settings import GuardSettings
from residual_rl.deploy.operator import Operator
from residual_rl.deploy.runtime import Runtime
from residual_rl.storage.bundle import Bundle
from residual_rl.storage.files import write_json, write_text
from residual_rl.storage.log import LogWriter

RESULT_VERSION = 1
_EPISODES, _AB_EPISODES = 5, 200
_MOST_SKIPPED = 50  # episodes in a row that the user's workspace excludes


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

    def __init__(
        self, settings: RolloutSettings, bundle: Bundle, runtime: Runtime, purpose: Purpose = "test"
    ) -> None:
        self._settings, self._bundle, self._purpose = settings, bundle, purpose
        self._runtime, self._supervisor = runtime, runtime.supervisor
        self._operator = Operator(self._supervisor.interrupts) if settings.attended else None
        self._wiring = self._supervisor.wiring
        self._spec = dataclasses.replace(self._wiring.spec, limits=runtime.limits)
        self._played: dict[str, list[dict[str, Array]]] = {"base": [], "residual": []}
        self._ramp = itertools.count(0.0, self._spec.control_period_s / settings.ramp_seconds)
        self._voiced = 0
        if settings.stage != "full" and not runtime.has_fallback:
            raise UserError(
                f"mode={settings.stage} needs a base, and this torque policy has none: without its "
                "network the robot would fall. Rehearse on a stand-in, then use mode=full"
            )
        self._seeds = self._playable_seeds()
        self._seeds = itertools.chain([next(self._seeds)], self._seeds)

    def run(
        self, out: Path, goes_on: Callable[[Path, dict[str, Any]], bool] = lambda log, end: True
    ) -> None:
        """Play the episodes. However they end, the robot stops and the results are written.

        `goes_on` gets each episode's log and its last line's figures, while the robot holds still.
        """
        stopped: str | None = None
        try:
            for number, (seed, policy) in enumerate(self._schedule(), start=1):
                log = out / f"episode_{number:04}.jsonl"
                if not goes_on(log, self._episode(log, number, seed, policy)):
                    break
        except BaseException as error:
            stopped = str(error) or type(error).__name__
            raise
        finally:
            self._write_results(out, stopped)

    def summary(self) -> str:
        """Return the results so far in one sentence."""
        if figures := self._judged():
            return figures["sentence"]
        if not (scores := self._scores()):
            return "No episode was finished."
        policy, one = list(scores.items())[-1]
        shown = ", ".join(f"{m.label} {m.show(one.of(m).mean())}" for m in self._spec.reported)
        return f"With the {policy} driving: {shown} over {len(one.success)} episodes"

    def _playable_seeds(self) -> Iterator[int]:
        skipped = 0
        for number in itertools.count():
            seed = episode_seeds(self._purpose, self._settings.seed, np.array([number])).item()
            if not (complaint := self._supervisor.plan(seed, self._settings.goal)):
                skipped = 0
                yield seed
            elif (skipped := skipped + 1) < _MOST_SKIPPED:
                say(f"An episode is skipped: {complaint}")
            else:
                raise UserError(f"{complaint}, as for {skipped} episodes in a row. Widen it")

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

    def _episode(self, path: Path, number: int, seed: int, policy: str) -> dict[str, Any]:
        supervisor, operator = self._supervisor, self._operator
        placed = supervisor.begin(seed, self._settings.goal)
        with self._logging(path, seed, policy) as log:
            if operator and not placed:
                operator.confirm(f"Episode {number}: the robot will let go and move to its start.")
            if operator:
                supervisor.go_to_start()
                operator.confirm(f"Set up {self._set_up()}.")
            steps = self._runtime.play(lambda: self._share(policy), log.add)
            truth = supervisor.outcome()
            supervisor.stop()
            columns = tally(((np.ones(1, dtype=bool), *step) for step in steps), self._spec, 1)
            if not supervisor.ended:
                columns |= {name: np.array([value]) for name, value in truth.items()}
            if operator:
                columns["success"][0] = operator.judge(bool(columns["success"][0]))
            names = ("success", "returns", *(measure.name for measure in self._spec.measures))
            end = {name: columns[name].item() for name in names}
            log.add({"end": {**end, "cut_short": supervisor.ended} if supervisor.ended else end})
        self._played[policy].append(columns)
        say(f"Episode {number}, {policy}: {'success' if columns['success'][0] else 'failure'}")
        if supervisor.ended:
            self._runtime.statistics.guards["object left the workspace"] += 1
            say(f"  The robot stopped early: {supervisor.ended}")
        complaints = list(self._runtime.out_of_distribution.complaints.values())
        for complaint in complaints[self._voiced :]:
            say(f"  The residual faded out: {complaint}")
        self._voiced = len(complaints)
        return end

    @contextlib.contextmanager
    def _logging(self, path: Path, seed: int, policy: str) -> Iterator[LogWriter]:
        """Open an episode's log. An error stops the robot first, and then ends the log."""
        supervisor = self._supervisor

        def end(error: BaseException) -> None:
            with contextlib.suppress(OSError):
                log.add({"end": {"stopped": str(error) or type(error).__name__}})

        def abandon(fault: RobotFault) -> None:
            end(fault)
            self._write_results(path.parent, str(fault))

        with contextlib.closing(LogWriter(path, self._header(seed, policy))) as log:
            supervisor.record = lambda step: log.add({**step, "sent_at": supervisor.clock.now()})
            supervisor.on_abandon = abandon
            try:
                yield log
            except BaseException as error:
                with contextlib.suppress(RobotFault):  # the first fault is the one to report
                    supervisor.stop(error)
                end(error)
                raise
            finally:
                supervisor.record = lambda step: None
                supervisor.on_abandon = lambda fault: self._write_results(path.parent, str(fault))

    def _share(self, policy: str) -> float:
        ramping = self._settings.stage == "ramp"
        return min(next(self._ramp), 1.0) if ramping else float(policy == "residual")

    def _set_up(self) -> str:
        """Say where things go, and not who will drive, which could sway the operator."""
        places = {name: pose[:3] for name, pose in self._wiring.view.placements.items()}
        for name in ("goal", "hinge_side", "opens_away"):
            if name in self._wiring.memory:
                places[name] = self._wiring.memory[name].ravel().tolist()
        parts = (
            f"{name} {' '.join(f'{v:.3g}' for v in values)}" for name, values in places.items()
        )
        return ", ".join(parts) or "the scene"

    def _header(self, seed: int, policy: str) -> dict[str, Any]:
        manifest, controller_spec = self._bundle.manifest, self._bundle.controller_spec
        return {
            **self._about(),
            "policy": policy,
            "seed": seed,
            "started": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
            "network_sha256": manifest.network_sha256,
            "control_period_s": self._spec.control_period_s,
            "observation_units": manifest.interface["observation"],
            "command_units": self._spec.action.units,
            "sensor_units": self._wiring.inputs,
            "sent_units": self._wiring.outputs,
            "residual_entries": manifest.interface["network_output"],
            "phases": controller_spec.features.phases.entries,
        }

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

    def _write_results(self, out: Path, stopped: str | None) -> None:
        statistics, scores = self._runtime.statistics, self._scores()
        policy, nothing = (
            list(scores)[-1] if scores else None,
            dict.fromkeys(("success_rate", "mean_return")),
        )
        write_json(
            out / "result.json",
            {
                "format_version": RESULT_VERSION,
                **self._about(),
                "policy": policy,
                **(scores[policy].summary() if policy else {"episodes": 0, **nothing}),
                "stopped": stopped,
                "guards": dict(statistics.guards.most_common()),
                "controller_ms": _quantiles(statistics.controller_s),
                "step_ms": _quantiles(statistics.step_s),
                "jitter_ms": _quantiles(statistics.late_s),
            },
        )
        if figures := self._judged():
            self._write_report(
                out, {"format_version": verdict.FORMAT_VERSION, **self._about(), **figures}
            )

    def _write_report(self, out: Path, figures: Mapping[str, Any]) -> None:
        from residual_rl.analysis.report import comparison_page

        write_json(out / "verdict.json", dict(figures))
        labels = {"base": verdict.RIVALS["base"], "residual": "residual"}
        page = comparison_page(figures, self._spec, labels, None, "A rollout is not filmed.")
        write_text(out / "report.html", page)


def _quantiles(seconds: list[float]) -> dict[str, float] | None:
    if not seconds:
        return None
    values = (1000 * np.quantile(seconds, [0.5, 0.99, 1.0])).round(3).tolist()
    return dict(zip(("median", "p99", "max"), values, strict=True))
