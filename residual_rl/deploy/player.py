"""One episode on a robot: its set-up, its driving, its verdict and its log."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from residual_rl.analysis.playing import tally
from residual_rl.core.arrays import Array
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.core.phases import NO_PHASE
from residual_rl.core.progress import say
from residual_rl.core.seeds import Purpose, episode_seeds
from residual_rl.deploy.consent import Consent
from residual_rl.deploy.operator import ABORTED
from residual_rl.deploy.runtime import Runtime
from residual_rl.deploy.starts import BadStart, Starts
from residual_rl.deploy.supervisor import Supervisor
from residual_rl.storage.bundle import Bundle
from residual_rl.storage.log import LogWriter, log_path

_MOST_SKIPPED = 50  # episodes in a row that the user's workspace excludes
_MOST_AT_GOAL = 20  # episodes in a row
_TRIES_AT_A_SET_UP = 3
_UNSCORED = "unscored"  # the folder for the logs of episodes that were not driven


def playable_seeds(
    supervisor: Supervisor,
    purpose: Purpose,
    seed: int,
    goal: Sequence[float] | None,
    first: int = 0,
) -> Iterator[int]:
    """Yield the seeds of a sequence of episodes from `first` on, but for any out of bounds."""
    skipped = 0
    for number in itertools.count(first):
        drawn = episode_seeds(purpose, seed, np.array([number])).item()
        complaint = supervisor.plan(drawn, goal)
        if not complaint:
            skipped = 0
            yield drawn
        elif (skipped := skipped + 1) < _MOST_SKIPPED:
            say(f"An episode is skipped: {complaint}")
        else:
            raise UserError(f"{complaint}, as for {skipped} episodes in a row. Widen it")


class Episode(NamedTuple):
    """score: its columns of `Scores`, each of shape (1,). start: its first observation."""

    seed: int
    start: Array
    score: dict[str, Array]


def logged_score(end: Mapping[str, Any]) -> dict[str, Array]:
    """Return the `score` that `Player.play` gave, from the `end` of that episode's log."""
    score = {"last_phase": NO_PHASE} | end["score"]
    columns = {name: np.array([value]) for name, value in score.items()}
    return columns | {"parameters": np.zeros((1, 0))}


class Player:
    """Plays one policy's episodes.

    Args:
        bundle, runtime: the policy, and the loop that runs it.
        goal: a place to use for each episode's own.
        consent: whether the robot may move, and whether an operator is asked.
        on_abandon: gets the fault, if the watchdog has to end the process.

    Attributes:
        spec: the task, with the limits that judge it.
    """

    def __init__(
        self,
        bundle: Bundle,
        runtime: Runtime,
        goal: Sequence[float] | None,
        consent: Consent,
        on_abandon: Callable[[RobotFault], None],
    ) -> None:
        self._bundle = bundle
        self._runtime = runtime
        self._supervisor = runtime.supervisor
        self._goal = goal
        self._on_abandon = on_abandon
        self._wiring = self._supervisor.wiring
        self._consent = consent
        self._operator = consent.operator_for(self._supervisor)
        self._starts = Starts(self._wiring, bundle.manifest)
        self.spec = dataclasses.replace(self._wiring.spec, limits=runtime.limits)
        self._voiced = 0

    def play(
        self,
        path: Path,
        number: int,
        seeds: Iterator[int],
        share: Callable[[], float],
        about: Mapping[str, Any],
        twin: Episode | None = None,
    ) -> Episode:
        """Play the first episode of `seeds` that does not begin at its goal, or `twin`'s again.

        Raise `BadStart` if there is none, or if the scene is not as it was at `twin`'s start.

        Args:
            path: the new log.
            number: what the operator is told that the episode is called.
            seeds: each draws a start and a goal.
            share: as for `Runtime.play`.
            about: more keys for the log's header.
            twin: the first episode of the pair, if this is the second.
        """
        if twin is None:
            tries = itertools.islice(seeds, _MOST_AT_GOAL)
        else:  # only a person can set the scene up better than it is
            tries = itertools.islice(
                itertools.repeat(twin.seed), _TRIES_AT_A_SET_UP if self._operator else 1
            )
        for seed in tries:
            try:
                return self._play(path, number, seed, share, about, twin)
            except BadStart as error:
                refusal = error
            _set_aside(path)
            self._runtime.statistics.guards[refusal.kind] += 1
            say(f"An episode is not played: {refusal}")
        advice = "Have an operator or the driver's reset set up each episode"
        if twin is None:
            cause = f"{_MOST_AT_GOAL} episodes in a row began at their goal, and none is scored"
            raise BadStart(refusal.kind, f"{cause}. {advice}, away from its goal")
        raise BadStart(refusal.kind, f"a pair's starts differ: {refusal}. {advice}")

    def _play(
        self,
        path: Path,
        number: int,
        seed: int,
        share: Callable[[], float],
        about: Mapping[str, Any],
        twin: Episode | None,
    ) -> Episode:
        supervisor = self._supervisor
        operator = self._operator
        placed = supervisor.begin(seed, self._goal)
        with contextlib.ExitStack() as stack:
            if operator:
                stack.enter_context(operator.listening())
            self._consent.before_moving(supervisor, operator, placed)
            log = stack.enter_context(self._logging(path, {**about, **self._header(seed)}))
            if operator and not placed:
                operator.confirm(f"Episode {number}: the robot will let go and move to its start.")
            if operator:
                supervisor.go_to_start()
                abort = " The space bar aborts." if operator.has_keys else ""
                operator.confirm(f"Set up {self._set_up()}.{abort}")
                supervisor.why_end = operator.aborts
            if not supervisor.simulated:  # which plays the very episodes that `evaluate` does
                like = None if twin is None else twin.start
                supervisor.on_start = lambda observation: self._starts.check(observation, like)
            steps = self._runtime.play(share, log.add)
            truth = supervisor.outcome()
            supervisor.stop()
            columns = tally(((np.ones(1, dtype=bool), *step) for step in steps), self.spec, 1)
            columns["last_phase"] = np.array([self._runtime.phase_name])
            if not supervisor.ended:
                columns |= {name: np.array([value]) for name, value in truth.items()}
            if operator and supervisor.ended != ABORTED:
                columns["success"][0] = operator.judge(bool(columns["success"][0]))
            log.add({"end": self._end(columns)})
        self._tell_of_guards()
        return Episode(seed, steps[0][0].observation[0], columns)

    def _end(self, columns: Mapping[str, Array]) -> dict[str, Any]:
        score = {name: column.item() for name, column in columns.items() if column.size}
        names = ("success", "returns", *(measure.name for measure in self.spec.measures))
        ended = self._supervisor.ended
        cut_short = {"cut_short": ended} if ended else {}
        return {**{name: score[name] for name in names}, **cut_short, "score": score}

    def _tell_of_guards(self) -> None:
        ended = self._supervisor.ended
        if ended:
            guard = "aborted" if ended == ABORTED else "object left the workspace"
            self._runtime.statistics.guards[guard] += 1
            say(f"  The robot stopped early: {ended}")
        complaints = list(self._runtime.out_of_distribution.complaints.values())
        for complaint in complaints[self._voiced :]:
            say(f"  The correction faded out: {complaint}")
        self._voiced = len(complaints)

    @contextlib.contextmanager
    def _logging(self, path: Path, header: Mapping[str, Any]) -> Iterator[LogWriter]:
        """Open an episode's log. An error stops the robot first, and then ends the log."""
        supervisor = self._supervisor

        def end(error: BaseException) -> None:
            with contextlib.suppress(OSError):
                log.add({"end": {"stopped": str(error) or type(error).__name__}})

        def abandon(fault: RobotFault) -> None:
            end(fault)
            if self._operator:
                self._operator.leave()
            self._on_abandon(fault)

        with contextlib.closing(LogWriter(path, header)) as log:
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
                supervisor.why_end = lambda: ""
                supervisor.on_start = lambda observation: None
                supervisor.on_abandon = self._on_abandon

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

    def _header(self, seed: int) -> dict[str, Any]:
        manifest = self._bundle.manifest
        controller_spec = self._bundle.controller_spec
        return {
            "seed": seed,
            "started": time.strftime("%Y-%m-%dT%H:%M:%S%z"),
            "network_sha256": manifest.network_sha256,
            "control_period_s": self.spec.control_period_s,
            "observation_units": manifest.interface["observation"],
            "command_units": self.spec.action.units,
            "sensor_units": self._wiring.inputs,
            "sent_units": self._wiring.outputs,
            "residual_entries": manifest.interface["network_output"],
            "phases": controller_spec.features.phases.entries,
        }


def _set_aside(log: Path) -> None:
    """Move the log of an episode that was not driven. It may still hold a way to the start."""
    folder = log.parent / _UNSCORED
    folder.mkdir(exist_ok=True)
    free = (log_path(folder, number) for number in itertools.count(1))
    log.replace(next(path for path in free if not path.exists()))
