"""The work of `residual_rl.demos` and `api.demos`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from residual_rl.config.base_params import apply_base_params
from residual_rl.config.experiment import Experiment, open_bundle
from residual_rl.config.request import Outcome, Request, next_command
from residual_rl.config.subject import changed_experiment, chosen_experiment
from residual_rl.core.controller import Actor, ControllerSpec
from residual_rl.core.errors import UserError
from residual_rl.core.progress import warn
from residual_rl.core.seeds import MAX_EPISODES
from residual_rl.core.settings import parse, within
from residual_rl.data.demonstration import Demonstration
from residual_rl.data.demonstrations.fitting import as_native, as_recording, fitted, from_recording
from residual_rl.data.demonstrations.sources import read_demonstrations
from residual_rl.data.demonstrations.summary import Summary
from residual_rl.data.formats.episode_logs import write_logs
from residual_rl.data.formats.minari import write_minari
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.learn.buffers.recorded import BoundCheck, as_episode
from residual_rl.storage.bundle import is_bundle
from residual_rl.storage.files import write_json
from residual_rl.storage.outputs import dated, empty, holding, output_file, refuse_if_used
from residual_rl.storage.yaml_files import read_yaml

_PEOPLE = ("keyboard", "gamepad")
_ONLY_FOR = {
    "record": ("episodes", "only_successes", "images", "seed", "engine", "speed", "keys", "axes"),
    "convert": ("columns",),
    "inspect": ("overwrite",),
}


@dataclass(frozen=True, kw_only=True)
class _Settings:
    inspect: str | None
    convert: str | None
    record: str | None
    format: Literal["logs", "minari"]
    columns: dict[str, Any] | str | None
    out: str | None
    overwrite: bool
    episodes: int = within(1, MAX_EPISODES)
    only_successes: bool
    images: bool
    base: Literal["scripted", "none"]
    base_params: str | None
    seed: int = within(0)
    engine: str | None
    threads: int = within(0, 4096)
    speed: float = within(0.01, 100.0)
    keys: tuple[str, ...]
    axes: tuple[int, ...]


def demos(request: Request) -> Outcome:
    """Do what the settings of conf/demos.yaml ask for, and return what was done."""
    settings = parse(_Settings, request.own_settings())
    typed = request.typed
    jobs = [job for job in _ONLY_FOR if getattr(settings, job) is not None]
    if len(jobs) != 1:
        raise UserError("give exactly one of inspect=PATH, convert=PATH and record=SOURCE")
    for job, keys in _ONLY_FOR.items():
        for key in set(keys) & set(typed) if job not in jobs else ():
            raise UserError(f"{key} applies only with {job}=; leave it out")
    if settings.record not in (None, "base", *_PEOPLE):
        experiment, controller_spec, actor, engine = _stored_policy(str(settings.record), request)
        settings = replace(settings, engine=settings.engine or engine)
        episodes = _recorded(settings, experiment, controller_spec, actor)
        return _write(request, settings, experiment, episodes)
    needs_task = settings.record or settings.columns is not None or settings.base_params
    if not (needs_task or any(key.startswith(("env", "randomization", "base")) for key in typed)):
        return _read(request, settings, None)
    experiment = chosen_experiment(request, None, ", or record=RUN" if settings.record else "")
    experiment = apply_base_params(experiment, settings.base_params)
    if settings.base == "none":
        bounded = any(key.startswith("env.bounds") for key in typed)
        experiment = (experiment if bounded else experiment.with_every_action()).from_scratch()
    if settings.record is None:
        return _read(request, settings, experiment)
    if settings.record in _PEOPLE:
        controller_spec = experiment.controller_spec(0)
    else:
        controller_spec = experiment.base_controller_spec()
    episodes = _recorded(settings, experiment, controller_spec, None)
    return _write(request, settings, experiment, episodes)


def _stored_policy(folder: str, request: Request) -> tuple[Experiment, ControllerSpec, Actor, str]:
    """Return a run's or a bundle's, and the engine that it was trained on."""
    for key in {"base", "base_params"} & set(request.typed):
        raise UserError(f"a run or bundle keeps the base that it was trained on; leave out {key}=")
    if not Path(folder).expanduser().exists():
        raise UserError(
            f"record={folder} is not base, keyboard, gamepad, or a run or bundle folder"
        )
    if is_bundle(folder):
        bundle, experiment = open_bundle(folder)
        experiment = changed_experiment(experiment, bundle.path, request)
        return experiment, bundle.controller_spec, bundle.actor, bundle.manifest.engine
    from residual_rl.config.run import Run  # imports torch

    run = Run.open(folder)
    return chosen_experiment(request, run), *run.policy()[:2], run.config.settings.engine


def _recorded(
    settings: _Settings,
    experiment: Experiment,
    controller_spec: ControllerSpec,
    actor: Actor | None,
) -> Iterator[Demonstration]:
    from residual_rl.training.demo_recording import from_person, from_policy

    engine = settings.engine or experiment.task.engines[0]
    wanted = settings.episodes, settings.only_successes, settings.seed, settings.images
    if settings.images:
        experiment.camera_settings()
        if settings.format != "logs":
            raise UserError("images=true applies only to format=logs; leave one of them out")
    if settings.record in _PEOPLE:
        axes = settings.axes if settings.record == "gamepad" else ()
        env = experiment.simulate(1, engine, 1)
        return from_person(env, controller_spec, *wanted, settings.speed, settings.keys, axes)
    env = experiment.simulate_for_scoring(settings.episodes, engine, settings.threads)
    return from_policy(env, controller_spec, actor, *wanted)


def _read(request: Request, settings: _Settings, experiment: Experiment | None) -> Outcome:
    path = Path(settings.inspect or settings.convert or "").expanduser()
    if experiment is not None and settings.columns is not None:
        episodes = _by_columns(path, experiment, settings.columns)
    else:
        episodes = read_demonstrations(path, warn)
    if settings.inspect is not None:
        return _inspect(request, settings, experiment, episodes)
    if experiment is not None:
        task = experiment.task
        repeat = experiment.settings.action_repeat
        episodes = (fitted(one, task, repeat) for one in episodes)
    return _write(request, settings, experiment, episodes)


def _by_columns(path: Path, experiment: Experiment, rules: Any) -> Iterator[Demonstration]:
    rules = read_yaml(Path(rules).expanduser()) if isinstance(rules, str) else rules
    for one in read_recordings(path, experiment.task, rules):
        yield from_recording(one, experiment.task)


def _inspect(
    request: Request,
    settings: _Settings,
    experiment: Experiment | None,
    episodes: Iterator[Demonstration],
) -> Outcome:
    if "format" in request.typed:
        raise UserError("format applies only with convert= or record=; leave it out")
    out = settings.out and output_file(settings.out, settings.overwrite)
    summary = Summary()
    controller_spec = experiment and experiment.controller_spec(0)
    bound = controller_spec and BoundCheck(controller_spec)
    for episode in summary.watch(episodes):
        if experiment and controller_spec and bound:
            recording = as_recording(
                fitted(episode, experiment.task, experiment.settings.action_repeat)
            )
            bound.add(as_episode(recording, controller_spec, experiment.task))
    text = summary.text() + (f"\n{bound.sentence()}" if bound else "")
    figures = summary.figures() | {"outside_bound": bound.share if bound else None}
    if not out:
        return Outcome(None, figures, text)
    out.parent.mkdir(parents=True, exist_ok=True)
    write_json(out, figures)
    return Outcome(out, figures, f"{text}\nWrote {out}")


def _write(
    request: Request,
    settings: _Settings,
    experiment: Experiment | None,
    episodes: Iterator[Demonstration],
) -> Outcome:
    name = experiment.settings.name if experiment else "converted"
    out = dated("demos", name) if settings.out is None else Path(settings.out).expanduser()
    refuse_if_used(out)
    spec = experiment.task.spec if experiment else None
    summary = Summary()
    episodes = map(_observed, summary.watch(episodes))
    with holding(out):
        refuse_if_used(out)
        try:
            if settings.format == "minari":
                write_minari(out, (as_native(e, spec) if spec else e for e in episodes), spec)
            else:
                write_logs(
                    out, episodes, spec, {"env": experiment and name, "policy": settings.record}
                )
        except BaseException:
            if settings.record not in _PEOPLE:  # half a data set could pass for the whole
                empty(out)
            raise
    if "env" in request.typed:
        # A clone of the base is of use only without it.
        base = "none" if settings.record == "base" else settings.base
        following = request.same_task_command("train", algo="bc", base=base, demos=out)
    else:
        following = next_command("demos", inspect=out)
    return Outcome(out, summary.figures(), f"{summary.text()}\nWrote {out}", following)


def _observed(episode: Demonstration) -> Demonstration:
    if not episode.observation:
        raise UserError(f"{episode.name} holds only images, which are not read; record states too")
    return episode
