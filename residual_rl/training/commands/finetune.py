"""The work of `residual_rl.finetune` and `api.finetune`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from residual_rl.config.request import Outcome, Request, next_command
from residual_rl.config.subject import changed_for_a_robot
from residual_rl.core.errors import UserError
from residual_rl.core.progress import warn
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.deploy.commands.rollout import chosen_driver
from residual_rl.storage.files import read_json
from residual_rl.storage.outputs import dated, empty, holding, refuse_if_used
from residual_rl.training.on_robot.settings import parsed, resumed, store


def finetune(request: Request) -> Outcome:
    """Do what the settings of conf/finetune.yaml ask for, and return what was done."""
    settings, rollout = parsed(request)
    chosen_driver(request, rollout.robot)
    if settings.run is None and settings.resume is None:
        raise UserError("name the run to start from with run=DIR")
    import torch

    from residual_rl.config.run import Run
    from residual_rl.training.finetuning import START, Finetuning
    from residual_rl.training.on_robot.driving import Driving
    from residual_rl.training.on_robot.ledger import Ledger
    from residual_rl.training.on_robot.policies import Policy
    from residual_rl.training.on_robot.residual_update import learner_config

    torch.set_num_threads(1)
    is_new = settings.resume is None
    if is_new:
        source = Run.open(settings.run or "")
        source.network(settings.checkpoint)  # it must open before anything is written
        source.require_finished()
        name = f"{source.config.experiment.settings.name}_finetuned"
        out = dated("runs", name) if settings.out is None else Path(settings.out).expanduser()
        refuse_if_used(out, ", or continue it with resume=")
        request = replace(request, config={**request.config, "run": str(source.path.absolute())})
    else:
        out = Path(settings.resume or "").expanduser()
        request = resumed(request, out)
        source = Run.open(out / START)
    source.require_unedited()
    settings, rollout = parsed(request)
    trained = source.config.experiment
    experiment = changed_for_a_robot(trained, source.path, request)
    if settings.stages.residual:
        learner_config(source, settings.algo, trained.randomization)
    earlier = read_recordings(settings.logs, trained.task, {}) if settings.logs else []

    with holding(out):
        if is_new:
            refuse_if_used(out)
            Policy.written(out / START, source.config, source.checkpoint(settings.checkpoint))
        store(request, out)
        (logs := out / "rollout").mkdir(exist_ok=True)
        try:
            ledger = Ledger(logs, experiment.task.spec)
            driving = Driving(request, rollout, experiment, ledger, settings.minutes)
            result = Finetuning(settings, driving, out, earlier).run()
        except BaseException as error:
            if is_new and isinstance(error, UserError) and not any(logs.glob("*.jsonl")):
                empty(out)
            else:
                warn(f"Nothing is lost. To go on: {_resuming(request, out)}")
            raise
    figures = read_json(logs / "result.json") | result
    return Outcome(out, figures, _summary(result), next_command("export", run=out))


def _resuming(request: Request, out: Path) -> str:
    robot = "" if request.config["robot"]["name"] == "sim" else ", with the robot's settings"
    return next_command("finetune", resume=out) + robot


def _summary(result: dict[str, Any]) -> str:
    spent = f"{result['robot_minutes']:g} minutes of driving ({result['robot_episodes']} episodes)"
    if not result["improved"]:
        return f"Nothing was shown to be better in {spent}, so the run ships its first policy."
    kept = " and ".join(stage["name"] for stage in result["stages"] if stage["kept"])
    return f"The policy is better on the robot, by its {kept}, after {spent}."
