"""Let a trained residual go on learning on the robot, behind the guards of a rollout.

Examples:
  python -m residual_rl.finetune run=runs/push robot=ros2 minutes=30 out=runs/push_real
  python -m residual_rl.finetune run=runs/push robot=sim robot.engine=bullet logs=rollouts/ab
"""

import gc
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from residual_rl.cli.arguments import next_command
from residual_rl.cli.launch import launch
from residual_rl.cli.subject import chosen_bundle, chosen_driver, typed_keys
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import MAX_EPISODES
from residual_rl.core.settings import parse, within
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.deploy.operator import Operator
from residual_rl.deploy.robots import make_robot
from residual_rl.deploy.runtime import Runtime
from residual_rl.deploy.timing import Interrupts
from residual_rl.deploy.trials import RolloutSettings, Trials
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


def _finetune(config: dict[str, Any]) -> None:
    driving = {key: config.pop(key) for key in _AS_IN_ROLLOUT}
    fixed = {"bundle": None, "mode": "ramp", "episodes": MAX_EPISODES, "out": None}
    rollout = parse(RolloutSettings, driving | fixed)
    changes: dict[str, Any] = {
        key: config.pop(key) for key in ("env", "randomization") if key in config
    }
    settings, driver = parse(_Settings, config), chosen_driver(rollout.robot)
    if settings.run is None:
        raise UserError("name the run to start from with run=DIR")
    for key in set(_FROM_THE_RUN) & set(typed_keys()):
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
    if not trained.spec.can_relabel and "algo.hindsight_goals" not in typed_keys():
        algo["hindsight_goals"] = 0
    work = Finetuning(source, settings.checkpoint, algo, settings.minutes, rollout.seed, out)
    # The guards keep to what the simulated policy met and did.
    with tempfile.TemporaryDirectory() as folder:
        trained.keep_files_in(Path(folder))
        write_bundle(Path(folder), *build_bundle(source, settings.checkpoint, _EXPORT_EPISODES, 1))
        bundle, experiment = chosen_bundle({"bundle": folder, **changes})
    experiment = replace(experiment, files=trained.files)  # the folder's copies are gone
    for recording in read_recordings(settings.logs, trained.task, {}) if settings.logs else ():
        work.learn(recording)

    with (
        make_robot(driver, bundle.manifest, experiment.plant().to_config()) as robot,
        Interrupts() as interrupts,
    ):
        runtime = Runtime(robot, bundle, experiment.task, rollout.guards, interrupts, work.explore)
        operator = Operator(interrupts) if rollout.attended else None
        trials = Trials(rollout, bundle, runtime, operator, "finetune")
        with holding(out):
            refuse_if_used(out)
            work.run.write_config()
            work.save()
            (out / "rollout").mkdir()
            print(f"Pre-flight passed. Learning on the robot, into {out}", flush=True)
            gc.freeze()
            try:
                trials.run(out / "rollout", work.after_episode)
            finally:
                work.save()
    print(f"{trials.summary()}, while exploring. It may now be worse: judge it with mode=ab")
    print(f"Next: {next_command('export', run=out)}")


if __name__ == "__main__":
    launch("finetune", _finetune, __doc__)
