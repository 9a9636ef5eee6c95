"""A robot's logged episode as a track, and a simulation of the same commands to lay over it."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.analysis.identification.replays import Replays, steady
from residual_rl.analysis.playback.track import Track, at_bound, bounds_of, predictions
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.errors import UserError
from residual_rl.core.phases import NO_PHASE
from residual_rl.data.formats.episode_logs import from_log
from residual_rl.storage.log import read_log

_PARTED = 0.1  # of how far a field moves in the log


@dataclass(frozen=True)
class LoggedEpisode:
    """`task` is the name in the log's header. The units are by entry."""

    path: Path
    task: str | None
    period_s: float
    observation_units: dict[str, str]
    command_units: dict[str, str]
    track: Track

    @classmethod
    def read(cls, path: Path) -> "LoggedEpisode":
        """Raise `UserError` for a damaged log. One that was cut short gives its whole steps."""
        log = read_log(path)
        try:
            seen_units, sent_units = [
                {name: str(unit) for name, unit in log[f"{kind}_units"].items()}
                for kind in ("observation", "command")
            ]
            seen = [step for step in log["steps"] if "observation" in step]
            if len(seen) < 2:
                raise UserError(f"{path} ends before its episode began; choose another log")
            period_s = float(log["control_period_s"])
            if not 0 < period_s < np.inf:
                raise ValueError
            track = _track(log, seen)
        except UserError:
            raise
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError):
            raise UserError(f"{path} has a damaged header or step; copy it again") from None
        task = log.get("env")
        named = task if isinstance(task, str) else None
        return cls(path, named, period_s, seen_units, sent_units, track)

    def with_policy(self, controller_spec: ControllerSpec, repeat: int) -> "LoggedEpisode":
        """Return it with the policy's bounds and predictions. It decides every `repeat` steps."""
        track = self.track
        read = track.readings["read"]
        predicted = predictions(controller_spec, read[::repeat], track.commands["sent"][::repeat])
        held = {name: one.repeat(repeat, axis=0)[: len(read)] for name, one in predicted.items()}
        bounds = bounds_of(controller_spec)
        track = dataclasses.replace(track, readings=track.readings | held, bounds=bounds)
        return dataclasses.replace(self, track=track)


def _track(log: Mapping[str, Any], seen: list[dict[str, Any]]) -> Track:
    acted = seen[:-1]

    def rows(steps: list[dict[str, Any]], kind: str, *keys: str) -> Array:
        """Older logs and demonstrations lack some keys, and the next one stands in."""
        key = next((key for key in keys if key in steps[0]), kind)
        values = np.array([step[key] for step in steps], dtype=float)
        if values.shape != (len(steps), len(log[f"{kind}_units"])):
            raise ValueError
        return values

    def phase(step: Mapping[str, Any]) -> str:
        return str(step.get("phase_name") or log.get("phases", [NO_PHASE])[step.get("phase", 0)])

    def guards(step: Mapping[str, Any]) -> list[str]:
        used = np.array(step.get("correction", []), dtype=float) * step.get("residual_share", 1.0)
        return at_bound(used) + [str(name) for name in step.get("guards", [])]

    end = log["end"] or {"stopped": "the log is cut short"}
    success = None if end.get("success") is None else bool(end["success"])
    ending = {True: "success", False: "failure", None: "not judged"}[success]
    cause = end.get("stopped") or end.get("cut_short")
    return Track(
        label="robot" + (f", mode={log['mode']}" if "mode" in log else ""),
        ending=f"{ending}: {cause}" if cause else ending,
        success=success,
        readings={"read": rows(seen, "observation")},
        commands={
            "base": rows(acted, "command", "base_action"),
            "asked": rows(acted, "command", "asked"),
            "sent": rows(acted, "command"),
        },
        phases=list(map(phase, acted)),
        guards=list(map(guards, acted)),
    )


class Overlay:
    """The robot alone, with each randomized term at its median and no error in its sensors.

    Raises:
        UserError: if the log is of another task.
    """

    def __init__(self, logged: LoggedEpisode, experiment: Experiment, engine: str) -> None:
        (self._recording,) = from_log(logged.path, experiment.task.spec)
        terms = steady(experiment.randomization)
        self.terms = {name: term.fixed_at(term.middle) for name, term in terms.items()}
        self.env = Replays(experiment, engine, threads=1).simulate(self.terms, 1)
        self.can_place = experiment.task.can_place

    def simulate(self, on_state: Callable[[], object]) -> Array:
        """Send the log's commands from its first state. Return the (steps + 1, entries) readings.

        They are NaN from where the simulation diverges or, if it cannot go on, ends.
        """
        env = self.env
        recording = self._recording
        readings = np.full_like(recording.observation, np.nan)
        self._begin()
        readings[0] = env.observation[0]
        on_state()
        for step, command in enumerate(recording.command, start=1):
            env.running |= self.can_place  # a robot's episode goes on where this one has ended
            if not env.running[0] or env.step(command[None]).diverged[0]:
                break
            readings[step] = env.observation[0]
            on_state()
        return readings

    def pose(self, on_state: Callable[[], object]) -> None:
        """Put the model in each logged state in turn. It needs `can_place`."""
        self._begin()
        for observation in self._recording.observation:
            self.env.place(observation[None])
            on_state()

    def _begin(self) -> None:
        self.env.reset(np.ones(1, dtype=bool), np.array([self._recording.seed or 0], np.uint64))
        if self.can_place:
            self.env.place(self._recording.observation[:1])

    def gaps(self, simulated: Array) -> list[dict[str, Any]]:
        """Return how each field that moves differs from the log. The first to part comes first."""
        layout = self.env.spec.observation
        read = self._recording.observation
        gaps = []
        for field in layout.fields:
            part = layout[field.name]
            motion = np.ptp(read[:, part], axis=0).max()
            errors = np.abs(simulated - read)[:, part]
            if not motion or field.name in (*self.env.task.unobservable, "tip_jacobian"):
                continue
            (parted,) = np.nonzero(errors.max(axis=1) > _PARTED * motion)
            worst = int(np.nanmax(errors, axis=0).argmax())
            gaps.append(
                {
                    "entry": field.entries[worst],
                    "unit": field.unit,
                    "motion": float(motion),
                    "mean_gap": float(np.nanmean(errors[:, worst])),
                    "largest_gap": float(np.nanmax(errors)),
                    "parts_at_s": None if not len(parted) else self._seconds(parted[0]),
                }
            )
        return sorted(gaps, key=lambda one: (one["parts_at_s"] is None, one["parts_at_s"]))

    def _seconds(self, step: int) -> float:
        return round(float(step * self.env.spec.control_period_s), 6)
