"""Brings demonstrations into a run, at its start and whenever new files appear."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from residual_rl.config.experiment import Experiment
from residual_rl.config.run_config import RunConfig
from residual_rl.core.arrays import State
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.episode import MAX_SHOWN_STEPS, Episodes
from residual_rl.core.errors import UserError
from residual_rl.data.demonstration import FLAT, Demonstration
from residual_rl.data.demonstrations.fitting import as_recording, fitted, stated
from residual_rl.data.demonstrations.sources import find_sources, read_source
from residual_rl.data.formats.episode_logs import Unfinished, write_logs
from residual_rl.learn.algorithms import learner_type
from residual_rl.learn.buffers.recorded import as_episode

LOOK_EVERY_S = 2.0


class DemoFeed:
    """Each file is taken once, and whole or not at all."""

    def __init__(self, config: RunConfig, controller_spec: ControllerSpec, parameters: int) -> None:
        self._experiment = config.experiment
        self._controller_spec = controller_spec
        self._parameters = parameters
        self._settings = config.settings
        self._imitates = learner_type(config.algo.name).imitates
        self._taken: dict[str, int] = {}
        self._refused: dict[Path, list[tuple[int, int]]] = {}
        self._looked = time.monotonic()

    def look_again(self, loop: Any) -> None:
        """Give the loop any new demonstrations, at most once in `LOOK_EVERY_S` seconds."""
        due = self._imitates != "never" and time.monotonic() - self._looked > LOOK_EVERY_S
        if due and (new := self.give_to(loop, strict=False)):
            tqdm.write(f"New demonstrations: {len(new)}")

    def give_to(self, loop: Any, strict: bool) -> list[Episodes]:
        """Read any new demonstrations, add them to the loop if it imitates, and return them."""
        taken = []
        for root, lasting in ((self._settings.demos, True), (self._settings.agent_demos, False)):
            taken += (episodes := self._new_in(root, strict))
            if episodes and self._imitates != "never":
                loop.add_demonstrations(episodes, lasting)
        return taken

    def _new_in(self, root: str | None, strict: bool) -> list[Episodes]:
        """Unless `strict`, a bad file gets a note, and another try when it has changed."""
        episodes: list[Episodes] = []
        try:
            sources = [] if root is None else find_sources(Path(root))
        except (UserError, OSError):
            if strict:
                raise
            sources = []
        for source in (source for source in sources if str(source) not in self._taken):
            stamp = None
            try:
                if self._refused.get(source) != (stamp := _stamp(source)):
                    episodes += self._take(source)
            except (UserError, OSError) as error:
                if strict and (source == Path(str(root)) or not isinstance(error, Unfinished)):
                    raise
                self._refused[source] = stamp or []
                tqdm.write(f"Left out until it changes: {error}")
        self._looked = time.monotonic()
        return episodes

    def _take(self, source: Path) -> list[Episodes]:
        experiment = self._experiment
        episodes = []
        steps = 0
        room = MAX_SHOWN_STEPS - sum(self._taken.values())
        for shown in read_source(source):
            steps = steps + shown.steps
            if steps > room:
                raise UserError(
                    f"with {source}, the demonstrations pass the limit of {MAX_SHOWN_STEPS:,} "
                    "steps; give fewer"
                )
            own = fitted(shown, experiment.task, experiment.settings.action_repeat)
            if self._imitates == "rewards" and experiment.spec.codec and own.reward is None:
                raise UserError(
                    f"{shown.name} has no rewards, which this learner needs; use algo=bc"
                )
            episodes.append(
                as_episode(
                    as_recording(own), self._controller_spec, experiment.task, self._parameters
                )
            )
        self._taken[str(source)] = steps
        return episodes

    def state(self) -> State:
        """Return which files have been taken, for a checkpoint."""
        return {"taken": list(self._taken.items())}

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        self._taken = dict(state["taken"])


def _stamp(source: Path) -> list[tuple[int, int]]:
    files = sorted(source.rglob("*")) if source.is_dir() else [source]
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, files)]


def save_episodes(folder: Path, episodes: Sequence[Episodes], experiment: Experiment) -> None:
    """Write a learner's episodes into `folder`, as logs that can serve as demonstrations."""
    if episodes:
        folder.mkdir(exist_ok=True)
    shown = (_as_demonstration(str(n), one, experiment) for n, one in enumerate(episodes, start=1))
    about = {"env": experiment.settings.name, "policy": "residual"}
    write_logs(folder, shown, experiment.task.spec, about)


def _as_demonstration(name: str, episode: Episodes, experiment: Experiment) -> Demonstration:
    steps = episode.length[0]
    return Demonstration(
        name=name,
        observation={FLAT: episode.observation[0, : steps + 1]},
        action=episode.command[0, :steps],
        reward=episode.reward[0, :steps],
        terminated=bool(episode.terminated[0]),
        success=bool(experiment.task.succeeded(episode.truth[:, steps])[0]),
        **stated(experiment.task.spec, experiment.settings.action_repeat),
    )
