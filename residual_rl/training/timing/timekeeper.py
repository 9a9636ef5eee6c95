"""Takes a run's decisions that depend on time, and stores each in its plan."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from residual_rl.analysis.playing import Player
from residual_rl.config.run import Run
from residual_rl.core.progress import clock_time, one_bar, say, warn
from residual_rl.training.placement import Placement
from residual_rl.training.timing import planning
from residual_rl.training.timing.course import Course
from residual_rl.training.timing.pace import Pace, Pilot

_LATEST_FOR_EARLY_STAGES = 0.9  # of the time, with the run's closing; the residual has the rest
_TOLERANCE = 1.1


class Timekeeper:
    """Without `minutes`, or with a plan that is final, it never looks at the time.

    Args:
        run: whose config gets the plan.
        elapsed: gives the seconds that the run has taken, over all its sittings.
    """

    def __init__(self, run: Run, elapsed: Callable[[], float]) -> None:
        self._run = run
        self._elapsed = elapsed
        self._limit_s = 60 * (run.config.settings.minutes or 0.0)
        self._pace: Pace | None = None
        self._slowness = 1.0  # the time of the latest episodes, over what `_pace` gives for them
        self._last_slowness = 1.0

    @contextlib.contextmanager
    def keeping_time(self, placement: Placement, typed: Sequence[str]) -> Iterator[None]:
        """Measure the pace, make a plan if there is none, and show one bar during the block."""
        config = self._run.config
        if not self._limit_s or (config.plan and config.plan.is_final):
            yield
            return
        pilot = Pilot(config, placement, self._limit_s)
        plan = config.plan or planning.plan_for(config, pilot.pace, self._left_s, typed)
        if planning.is_shrunk(config, plan):
            pilot.call_workers()
            plan = config.plan or planning.plan_for(config, pilot.pace, self._left_s, typed)
        self._pace = pilot.pace
        self._run.config = config = dataclasses.replace(config, plan=plan)
        say("\n".join(planning.plan_lines(config, pilot.pace, self._left_s)))
        least_s = self._elapsed() + planning.least_seconds(config, pilot.pace)
        if least_s > _TOLERANCE * self._limit_s:
            warn(
                f"Even at its smallest this run needs about {clock_time(least_s)}, "
                "so it will be late and learn little. Give more minutes."
            )
        with one_bar(self._limit_s, self._elapsed):
            yield

    def note_evaluation(self, episodes: int, wave: int, seconds: float) -> None:
        """Correct the pace by how long an evaluation took, in waves of at most `wave`.

        A slow one counts only if the next is slow too. It may have paid for a worker's start.
        """
        if self._pace is not None:
            slowness = seconds / self._pace.seconds(episodes, wave)
            self._slowness = min(slowness, self._last_slowness)
            self._last_slowness = slowness

    def has_time(self, stage: str, player: Player) -> bool:
        """Return whether an early stage may begin. `player` has played those before it.

        The first word of `stage` is its kind, and any more tell it from others of that kind.
        """
        config = self._run.config
        if config.plan is None:
            return True
        if self._pace is not None and stage not in config.plan.skipped:
            if player.episodes:
                self._slowness = player.seconds / self._pace.seconds(player.episodes, player.count)
                self._last_slowness = self._slowness
            needed_s = planning.stage_seconds(config, self._pace, stage.split()[0])
            needed_s += planning.closing_seconds(config, self._pace)
            ends_s = self._elapsed() + self._slowness * needed_s
            if ends_s <= _LATEST_FOR_EARLY_STAGES * self._limit_s:
                return True
            self._amend(skipped=(*config.plan.skipped, stage))
            return False
        return stage not in config.plan.skipped

    def course(self, total: int) -> Course:
        """Return the course of a residual of `total` steps, as the plan now has it."""
        config = self._run.config
        return Course(total, config.evaluation.times, config.plan)

    def cut_if_due(self, course: Course, steps: int, began_s: float, iteration_s: float) -> None:
        """End the legs whose share of the residual's time is over.

        Args:
            course, steps: where training stands.
            began_s: when the residual began, by `elapsed`.
            iteration_s: how long the learner's last rollout and updates took.
        """
        plan = course.plan
        # A resumed run first retraces the cuts that came after its checkpoint.
        if self._pace is None or plan is None or steps <= max(plan.cuts, default=0):
            return
        closing_s = self._slowness * planning.closing_seconds(self._run.config, self._pace)
        window_s = self._limit_s - closing_s - began_s
        used_s = self._elapsed() + iteration_s / 2 - began_s
        due = course.legs if used_s >= window_s else int(course.legs * used_s / window_s)
        behind = due - course.legs_done(steps)
        if behind > 0:
            self._amend(cuts=(*plan.cuts, *[steps] * behind))

    def close(self) -> None:
        """Note that the plan is whole."""
        if self._pace is not None:
            self._amend(is_final=True)

    @property
    def _left_s(self) -> float:
        return self._limit_s - self._elapsed()

    def _amend(self, **changes: Any) -> None:
        run = self._run
        assert run.config.plan is not None
        plan = dataclasses.replace(run.config.plan, **changes)
        run.config = dataclasses.replace(run.config, plan=plan)
        plan.save(run.path)
