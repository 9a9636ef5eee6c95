"""What `replay` is asked to show: an episode that `compare` scored, or a robot's log."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from residual_rl.analysis.judging import FrameSettings
from residual_rl.analysis.playback.clips import Clip, captions, record_clips
from residual_rl.analysis.playback.filming import Film
from residual_rl.analysis.playback.logged import LoggedEpisode, Overlay
from residual_rl.analysis.playback.page import Episode, Page, drawn_rows
from residual_rl.analysis.playback.simulated import record
from residual_rl.analysis.playback.viewer import Show, ViewerSettings
from residual_rl.analysis.scoring import Contender
from residual_rl.config import catalog
from residual_rl.config.experiment import Experiment
from residual_rl.config.request import Request
from residual_rl.config.subject import changed_experiment, chosen_bundle, chosen_experiment
from residual_rl.core.errors import UserError
from residual_rl.core.progress import warn
from residual_rl.core.seeds import MAX_EPISODES, episode_seeds
from residual_rl.core.settings import within
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.sim.canvas import NoRenderer
from residual_rl.sim.rendering import choose_camera


@dataclass(frozen=True, kw_only=True)
class ReplaySettings:
    """conf/replay.yaml has the values and meanings."""

    run: str | None
    bundle: str | None
    episode: int | None
    log: str | None
    checkpoint: str | int
    episodes: int | None = within(1, MAX_EPISODES)
    seed: int = within(0)
    engine: str | None
    camera: str | None
    video: FrameSettings
    view: bool
    viewer: ViewerSettings
    out: str | None
    overwrite: bool


@dataclass(frozen=True)
class _Source:
    """A task as it is scored, with the policy that was trained on it, if there is one."""

    experiment: Experiment
    engine: str
    origin: str = ""
    policy: Contender | None = None
    notes: tuple[str, ...] = ()

    def describe(self) -> str:
        return f"{self.experiment.settings.name}{self.origin}, with engine={self.engine}"


def chosen_subject(request: Request, settings: ReplaySettings) -> "ScoredEpisode | RobotEpisode":
    """Return what the settings name, having checked them. Nothing is played yet."""
    if settings.log is None:
        return ScoredEpisode(settings, _source(request, settings))
    path = Path(settings.log).expanduser()
    if path.is_dir():
        raise UserError(f"{path} is a folder; name one of its episode_NNNN.jsonl files as log=")
    logged = LoggedEpisode.read(path)
    is_named = settings.run or settings.bundle or "env" in request.typed
    source = _source(request, settings) if is_named else _task_of(logged, request, settings)
    return RobotEpisode(settings, logged, source)


def _source(request: Request, settings: ReplaySettings) -> _Source:
    if settings.run is not None and settings.bundle is not None:
        raise UserError("give run=DIR or bundle=DIR, not both")
    if settings.bundle is not None:
        bundle, experiment = chosen_bundle(request)
        policy = Contender("policy", bundle.controller_spec, bundle.actor)
        engine = settings.engine or bundle.manifest.engine
        return _Source(experiment, engine, f", bundle {bundle.path}", policy)
    if settings.run is None:
        experiment = chosen_experiment(request, None, ", or a trained run with run=DIR")
        return _Source(experiment.for_scoring(), settings.engine or experiment.task.engines[0])
    from residual_rl.config.run import Run  # imports torch, which the base does not need

    run = Run.open(settings.run)
    controller_spec, actor, steps = run.policy(settings.checkpoint)
    return _Source(
        chosen_experiment(request, run).for_scoring(),
        settings.engine or run.config.settings.engine,
        f", run {run.path} at step {steps:,}",
        Contender("policy", controller_spec, actor),
        tuple(filter(None, [run.unfinished_note(), run.edited_note()])),
    )


def _task_of(logged: LoggedEpisode, request: Request, settings: ReplaySettings) -> _Source | None:
    """Return the task that the log names, if it is known here and has the log's entries."""
    if logged.task == "gym" or logged.task not in catalog.choices("env"):
        return None
    config = catalog.task_config(logged.task)
    stored = Experiment.from_config(config["env"], config["randomization"])
    experiment = changed_experiment(stored, logged.path, request).for_scoring()
    interface = list(logged.observation_units), list(logged.command_units), logged.period_s
    if experiment.task.spec.interface != interface:
        return None
    note = "The simulation has the task's default options. Give run= or bundle= to use its own."
    return _Source(experiment, settings.engine or experiment.task.engines[0], notes=(note,))


@contextlib.contextmanager
def _filming(
    env: BatchEnv, row: int, settings: ReplaySettings, notes: list[str]
) -> Iterator[Film | None]:
    """Yield a film, or None if none is wanted or can be made."""
    film = None
    try:
        if settings.video.seconds:
            film = Film(env, row, settings.video, settings.camera)
    except NoRenderer as error:
        notes.append(f"No video: {error}")
        warn(notes[-1])
    with contextlib.closing(film) if film else contextlib.nullcontext():
        yield film


def _take(film: Film | None, label: str) -> Callable[[], None]:
    return film.take(label) if film else lambda: None


class ScoredEpisode:
    """One of the held-out episodes, under the base and under any policy."""

    def __init__(self, settings: ReplaySettings, source: _Source) -> None:
        experiment = source.experiment
        count = settings.episodes or experiment.settings.default_episodes.scoring
        if settings.episode is None or not 1 <= settings.episode <= count:
            raise UserError(
                f"there is no episode {settings.episode}: compare numbers them from 1 to {count}. "
                "If it played more, give the same episodes= here"
            )
        self.name = f"{experiment.settings.name}_{settings.episode}"
        self._settings = settings
        self._source = source
        self._number = settings.episode
        self._seeds = episode_seeds("test", settings.seed, np.arange(count))
        self._env = experiment.simulate_for_scoring(count, source.engine, threads=1)
        self._contenders = [Contender("base", experiment.base_controller_spec())]
        self._contenders += [source.policy] if source.policy else []
        choose_camera(self._env, settings.camera)

    def simulated(self) -> Experiment:
        """Return the experiment that is simulated."""
        return self._source.experiment

    def page(self, video: Path) -> Page:
        """Play the episode, film it into `video`, and return its page."""
        env = self._env
        index = self._number - 1
        notes = list(self._source.notes)
        row = index % env.count
        with _filming(env, row, self._settings, notes) as film:
            tracks = [
                record(env, one, self._seeds, [index], _take(film, one.label))[0]
                for one in self._contenders
            ]
            if film:
                film.write(video, tracks)
        terms = self._source.experiment.randomization
        drawn = drawn_rows(env.parameter_layout, env.parameters[row], terms)
        return Page(
            self._source.describe(),
            env.spec.control_period_s,
            env.spec.observation.units,
            env.spec.action.units,
            [Episode(self._number, tracks, drawn)],
            notes,
            video=video if film else None,
            frame_s=film.frame_s if film else 0.0,
        )

    def show(self) -> Show:
        """Return it for the viewer, which can go on to the other episodes."""

        def clips_of(number: int) -> list[Clip]:
            camera = self._settings.camera
            return record_clips(self._env, self._contenders, self._seeds, number - 1, camera)

        return Show(self._env, clips_of, self._number, len(self._seeds))


class RobotEpisode:
    """A log, beside a simulation of its commands if its task is known."""

    def __init__(
        self, settings: ReplaySettings, logged: LoggedEpisode, source: _Source | None
    ) -> None:
        self.name = logged.path.stem
        self._settings = settings
        self._source = source
        self._overlay = None
        if source is not None:
            self._overlay = Overlay(logged, source.experiment, source.engine)
            choose_camera(self._overlay.env, settings.camera)
        if source is not None and source.policy is not None:
            repeat = source.experiment.settings.action_repeat
            logged = logged.with_policy(source.policy.controller_spec, repeat)
        self._logged = logged

    def simulated(self) -> Experiment:
        """Return the experiment that is simulated. Raise `UserError` if none is."""
        if self._source is None:
            raise UserError("view=true needs the log's task; give run=, bundle= or +env=")
        return self._source.experiment

    def page(self, video: Path) -> Page:
        """Simulate the log's commands, film both into `video`, and return the page."""
        logged = self._logged
        overlay = self._overlay
        source = self._source
        track = logged.track
        alone = Page(
            str(logged.path),
            logged.period_s,
            logged.observation_units,
            logged.command_units,
            [Episode(None, [track])],
            ["Give run=, bundle= or +env= for a video, and a simulation of the same commands."],
        )
        if overlay is None or source is None:
            return alone
        env = overlay.env
        notes = list(source.notes)
        with _filming(env, 0, self._settings, notes) as film:
            if film and overlay.can_place:
                overlay.pose(film.take("robot, as logged"))
            simulated = overlay.simulate(_take(film, "same commands, simulated"))
            if film:
                film.write(video, [track, None] if overlay.can_place else [None])
        track = dataclasses.replace(track, readings=track.readings | {"simulated": simulated})
        drawn = drawn_rows(env.parameter_layout, env.parameters[0], source.experiment.randomization)
        return dataclasses.replace(
            alone,
            subject=f"{logged.path}, over {source.describe()}",
            episodes=[Episode(None, [track], drawn)],
            notes=notes,
            gaps=overlay.gaps(simulated),
            video=video if film else None,
            frame_s=film.frame_s if film else 0.0,
        )

    def show(self) -> Show:
        """Return the logged motion and the simulated one for the viewer."""
        overlay = self._overlay
        camera = self._settings.camera
        assert overlay is not None
        clips = [Clip("simulated", overlay.env, 0, camera)]
        overlay.simulate(clips[0].capture)
        if overlay.can_place:
            clips.insert(0, Clip("robot", overlay.env, 0, camera))
            overlay.pose(clips[0].capture)
            clips[0].captions = captions(self._logged.track)
        return Show(overlay.env, lambda number: clips)
