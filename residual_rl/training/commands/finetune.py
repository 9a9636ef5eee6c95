"""The work of `residual_rl.finetune` and `api.finetune`."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from residual_rl.config.request import Outcome, Request, next_command
from residual_rl.config.subject import chosen_bundle
from residual_rl.core.errors import UserError
from residual_rl.core.progress import say
from residual_rl.core.seeds import MAX_EPISODES
from residual_rl.core.settings import parse, within
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.deploy.commands.rollout import chosen_driver, describe_guards, frozen_heap
from residual_rl.deploy.robots import make_robot
from residual_rl.deploy.runtime import Runtime
from residual_rl.deploy.session import supervised
from residual_rl.deploy.trials import RolloutSettings, Trials
from residual_rl.storage.files import read_json
from residual_rl.storage.outputs import dated, holding, refuse_if_used

_AS_IN_ROLLOUT = ("robot", "seed", "ramp_seconds", "goal", "operator", "guards")
_EXPORT_EPISODES = 128
_FROM_THE_RUN = ("algo.hidden", "algo.layer_norm", "algo.envs")


@dataclass(frozen=True, kw_only=True)
class _Settings:
    run: str | None
    checkpoint: str | int
    minutes: float = within(0.001, 10_000.0)
    logs: str | None
    algo: dict[str, Any]
    out: str | None


def finetune(request: Request) -> Outcome:
    """Do what the settings of conf/finetune.yaml ask for, and return what was done."""
    config = dict(request.config)
    driving = {key: config.pop(key) for key in _AS_IN_ROLLOUT}
    fixed = {"bundle": None, "mode": "ramp", "episodes": MAX_EPISODES, "out": None}
    rollout = parse(RolloutSettings, driving | fixed)
    changes: dict[str, Any] = {
        key: config.pop(key) for key in ("env", "randomization") if key in config
    }
    settings, driver = parse(_Settings, config), chosen_driver(request, rollout.robot)
    if settings.run is None:
        raise UserError("name the run to start from with run=DIR")
    for key in set(_FROM_THE_RUN) & set(request.typed):
        raise UserError(f"{key} does not apply to fine-tuning; leave it out")
    from residual_rl.config.run import Run
    from residual_rl.deploy.exporting import build_bundle, write_bundle
    from residual_rl.training.finetuning import Finetuning

    source = Run.open(settings.run)
    trained = source.config.experiment
    name = f"{trained.settings.name}_finetuned"
    out = dated("runs", name) if settings.out is None else Path(settings.out).expanduser()
    refuse_if_used(out)
    algo = dict(settings.algo)
    if not trained.spec.can_relabel and "algo.hindsight_goals" not in request.typed:
        algo["hindsight_goals"] = 0
    work = Finetuning(source, settings.checkpoint, algo, settings.minutes, rollout.seed, out)
    # The guards keep to what the simulated policy met and did.
    with tempfile.TemporaryDirectory() as folder:
        trained.keep_files_in(Path(folder))
        write_bundle(Path(folder), *build_bundle(source, settings.checkpoint, _EXPORT_EPISODES, 1))
        bundle, experiment = chosen_bundle(replace(request, config={"bundle": folder, **changes}))
    experiment = replace(experiment, files=trained.files)  # the folder's copies are gone
    for recording in read_recordings(settings.logs, trained.task, {}) if settings.logs else ():
        work.learn(recording)

    robot = make_robot(driver, bundle.manifest, experiment.plant().to_config())
    with supervised(robot, bundle, experiment.task, rollout.guards) as supervisor:
        runtime = Runtime(supervisor, bundle, work.explore)
        if not runtime.has_fallback:  # there is nothing to ramp from
            rollout = replace(rollout, mode="full")
        trials = Trials(rollout, bundle, runtime, "finetune")
        with holding(out):
            refuse_if_used(out)
            work.run.write_config()
            work.save()
            (out / "rollout").mkdir()
            say(f"Pre-flight passed. Learning on the robot, into {out}")
            describe_guards(supervisor, request)
            try:
                with frozen_heap():
                    trials.run(out / "rollout", work.after_episode)
            finally:
                work.save()
    figures: dict[str, Any] = {}
    for file in filter(Path.exists, (out / "rollout/result.json", out / "result.json")):
        figures |= read_json(file)
    summary = f"{trials.summary()}, while exploring. It may now be worse: judge it with mode=ab"
    return Outcome(out, figures, summary, next_command("export", run=out))
