"""The episodes that a robot has played. Their logs are all that a fine-tuning needs to go on."""

import collections
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.core.progress import warn
from residual_rl.core.spec import TaskSpec
from residual_rl.data.formats.episode_logs import from_log
from residual_rl.deploy.player import Episode, logged_score
from residual_rl.storage.log import log_path, read_log


class Slot(NamedTuple):
    """An episode's place in the plan: the `number`-th that a `policy` plays for a `purpose`."""

    purpose: str
    policy: str
    number: int


@dataclass(frozen=True)
class Played:
    """One log. `episode` is None if it was stopped."""

    log: Path
    steps: int
    episode: Episode | None

    @property
    def score(self) -> dict[str, Array] | None:
        """The episode's columns of `Scores`, or None if it was stopped."""
        return None if self.episode is None else self.episode.score

    @property
    def success(self) -> bool:
        """Whether it was finished, and succeeded."""
        return bool(self.verdict)

    @property
    def verdict(self) -> bool | None:
        """Whether it succeeded, or None if it was stopped."""
        return None if self.score is None else bool(self.score["success"][0])


class Ledger:
    """The logs in a folder, by their slots.

    Attributes:
        attempts: every attempt at each slot. Only the last can have been finished.
    """

    def __init__(self, folder: Path, spec: TaskSpec) -> None:
        self.folder = folder
        self._spec = spec
        self._last = 0
        self.attempts: dict[Slot, list[Played]] = collections.defaultdict(list)
        logs = folder.glob("episode_*[0-9].jsonl")
        for self._last in sorted(int(log.stem.rpartition("_")[2]) for log in logs):
            try:
                self.add(log_path(folder, self._last))
            except UserError as error:  # as when the power failed in its first line
                warn(f"{error}. That episode is left out")

    def next_log(self) -> tuple[int, Path]:
        """Return the next episode's number, and its log."""
        self._last += 1
        return self._last, log_path(self.folder, self._last)

    def add(self, path: Path) -> Played:
        """Enter the episode of a log."""
        log: dict[str, Any] = read_log(path)
        try:
            slot = Slot(*log["slot"])
            end = log["end"] or {}
            steps = [step for step in log["steps"] if step["stage"] == "run"]
            episode = None
            if "score" in end:
                episode = Episode(log["seed"], np.array(steps[0]["observation"]), logged_score(end))
            played = Played(path, len(steps), episode)
        except (KeyError, IndexError, TypeError, AttributeError):
            raise UserError(f"{path} is not a log of this fine-tuning") from None
        self.attempts[slot].append(played)
        return played

    def recording(self, played: Played) -> list[Recording]:
        """Return an episode's motion, or nothing if it never began."""
        return from_log(played.log, self._spec)

    def in_order(self) -> list[Played]:
        """Return all the episodes, in the order in which they were played."""
        played = (one for attempts in self.attempts.values() for one in attempts)
        return sorted(played, key=lambda one: (len(one.log.name), one.log.name))
