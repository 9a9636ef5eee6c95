"""One HTML file that plots episodes. It holds BokehJS, its data and its video."""

import base64
import importlib.metadata
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.analysis.playback.track import Track
from residual_rl.analysis.report import render
from residual_rl.core.arrays import Array
from residual_rl.core.layout import Layout
from residual_rl.core.spec import ACHIEVED_GOAL, DESIRED_GOAL
from residual_rl.task.randomization import Randomization

_BOKEH_FILES = ("bokeh.min.js", "bokeh-api.min.js")


@dataclass(frozen=True)
class Episode:
    """Tracks that had the same start and draws.

    Attributes:
        number: as `compare` counts, from 1. A log has none.
        drawn: what `drawn_rows` gives.
        command: the command line that shows more of it.
    """

    number: int | None
    tracks: Sequence[Track]
    drawn: Sequence[Mapping[str, Any]] = ()
    command: str = ""


@dataclass(frozen=True)
class Page:
    """What a page shows.

    Attributes:
        period_s: of a control step.
        observation_units, command_units: by entry.
        gaps: how a simulation differs from a log, from `Overlay.gaps`.
        video, frame_s: a video of the only episode, and the time from one frame to the next.
    """

    subject: str
    period_s: float
    observation_units: Mapping[str, str]
    command_units: Mapping[str, str]
    episodes: Sequence[Episode]
    notes: Sequence[str] = ()
    gaps: Sequence[Mapping[str, Any]] = field(default_factory=list)
    video: Path | None = None
    frame_s: float = 0.0

    def html(self) -> str:
        """Return the whole file."""
        data = {
            "period_s": self.period_s,
            "frame_s": self.frame_s,
            "observation": list(self.observation_units.items()),
            "command": list(self.command_units.items()),
            "episodes": [self._episode(one) for one in self.episodes],
        }
        video = self.video and base64.b64encode(self.video.read_bytes()).decode()
        return render("replay.html", page=self, data=data, video_data=video, libraries=_bokeh())

    def _episode(self, episode: Episode) -> dict[str, Any]:
        last = episode.tracks[-1]
        values = last.readings.get("true", last.readings["read"])
        goal_of = self._goal_entries(values)
        return {
            "goal_of": goal_of,
            "number": episode.number,
            "drawn": episode.drawn,
            "command": episode.command,
            "first_entry": self._telling_entry(last, values, goal_of),
            "first_command": _busiest(last.commands["sent"]),
            "tracks": [
                {
                    "label": track.label,
                    "ending": track.ending,
                    "success": track.success,
                    "steps": len(track.phases),
                    "readings": {name: _packed(one) for name, one in track.readings.items()},
                    "commands": {name: _packed(one) for name, one in track.commands.items()},
                    "bounds": None if track.bounds is None else track.bounds.tolist(),
                    "phases": _spans([[phase] for phase in track.phases]),
                    "guards": _spans(track.guards),
                }
                for track in episode.tracks
            ],
        }

    def _goal_entries(self, values: Array) -> dict[int, int]:
        """Return the goal's entry for each entry of the achieved goal, and for any copy of one."""
        names = list(self.observation_units)
        goal_of: dict[int, int] = {}
        for index, name in enumerate(names):
            desired = name.replace(ACHIEVED_GOAL, DESIRED_GOAL)
            if name.startswith(ACHIEVED_GOAL) and desired in names:
                (copies,) = np.nonzero((values == values[:, [index]]).all(axis=0))
                moves = np.ptp(values[:, index]) > 0  # any two constants may be equal by chance
                goal_of |= dict.fromkeys(
                    copies.tolist() if moves else [index], names.index(desired)
                )
        return goal_of

    def _telling_entry(self, track: Track, values: Array, goal_of: Mapping[int, int]) -> int:
        """Return the entry to show first: the one that ends furthest from its goal, or moves most.

        Over a simulation it is the first position to part from it, as speeds always differ sooner.
        """
        for gap in self.gaps:
            if "/" not in gap["unit"]:
                return list(self.observation_units).index(gap["entry"])
        final = np.nan_to_num(values[-1])
        is_predicted = np.isfinite(track.readings.get("predicted", values)[0])
        if goal_of:
            return max(goal_of, key=lambda i: (abs(final[i] - final[goal_of[i]]), is_predicted[i]))
        is_position = [unit in ("m", "rad") for unit in self.observation_units.values()]
        return int((_motion(values) * (is_position if any(is_position) else 1)).argmax())


def drawn_rows(layout: Layout, values: Array, terms: Randomization) -> list[dict[str, Any]]:
    """Return each of an episode's draws, with the range that it came from."""
    return [
        {"name": entry, "value": float(value), "unit": one.unit, "range": terms[one.name].support}
        for one in layout.fields
        for entry, value in zip(one.entries, values[layout[one.name]], strict=True)
    ]


def _motion(values: Array) -> Array:
    return np.abs(np.nan_to_num(np.diff(values, axis=0))).sum(axis=0)


def _busiest(values: Array) -> int:
    """Return the entry that crosses its own range most often. A gripper does so only once."""
    return int((_motion(values) / (np.ptp(np.nan_to_num(values), axis=0) + 1e-12)).argmax())


def _packed(values: Array) -> str:
    """Return (steps, entries) values as base64 of float32, one entry after another."""
    with np.errstate(over="ignore"):
        return base64.b64encode(values.T.astype("<f4").tobytes()).decode()


def _spans(names_by_step: Sequence[Sequence[str]]) -> list[tuple[str, int, int]]:
    """Return each stretch of steps that has a name: the name, its first step, and the one after."""
    spans = []
    for name in dict.fromkeys(itertools.chain(*names_by_step)):
        holds = np.array([False, *(name in names for names in names_by_step), False])
        edges = np.flatnonzero(np.diff(holds)).reshape(-1, 2).tolist()
        spans += [(name, first, after) for first, after in edges]
    return spans


def _bokeh() -> list[str]:
    """Read the scripts from Bokeh's package. Its Python side is slow to import, and not needed."""
    package = importlib.metadata.distribution("bokeh")
    files = (package.locate_file(f"bokeh/server/static/js/{name}") for name in _BOKEH_FILES)
    return [Path(str(file)).read_text(encoding="utf-8") for file in files]
