"""One function for each command. docs/python.md is the guide.

    run = api.train(env="push", out="runs/push")
    api.compare(run=run).verdict["tuned_base"]

A function takes its command's settings as keyword arguments, and nested ones as dictionaries.
`python -m residual_rl.NAME --help` lists them. Each function also takes:

    project: the folder of your own tasks and controllers. By default it is that of a result that
        you pass in, else RESIDUAL_RL_PROJECT, else the current folder if that is a project.
    objects: the Python objects that a stored run was trained with, as a list or by name.
    progress: whether to show progress bars and messages. By default nothing is printed.

Bad input raises `residual_rl.UserError`, and a robot's failure `RobotFault`. The positional
`request` is for the command line, which composes the settings itself.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import residual_rl
from residual_rl.api.calls import Folder, Objects, call, project_of
from residual_rl.api.results import (
    CheckResult,
    CompareResult,
    EvaluateResult,
    ExportResult,
    IdentifyResult,
    Record,
    Result,
    Score,
    TrainResult,
    TuneResult,
)
from residual_rl.config.request import Request
from residual_rl.core.errors import RobotFault, UserError
from residual_rl.core.policy import Policy

__all__ = [
    "CheckResult",
    "CompareResult",
    "EvaluateResult",
    "ExportResult",
    "IdentifyResult",
    "Record",
    "Result",
    "RobotFault",
    "Score",
    "TrainResult",
    "TuneResult",
    "check",
    "compare",
    "demos",
    "evaluate",
    "export",
    "finetune",
    "identify",
    "load",
    "new",
    "replay",
    "rollout",
    "see",
    "stand_in",
    "train",
    "tune",
]

# Each function imports its own work, so that a robot's computer needs only what `rollout` does.


def train(
    request: Request | None = None,
    /,
    *,
    callback: Callable[[Record], object] | None = None,
    **settings: Any,
) -> TrainResult:
    """Retune a task's controller and learn a bounded correction to it, or resume a run.

    Args:
        callback: called after each evaluation of the residual, with its row of metrics.csv,
            which has `steps` and `success_rate`. If it returns False, training stops, and the run
            can be resumed.
        **settings: `env` names the task, or is a Gymnasium factory or a `ModelTask` subclass.
            `base` may be a function or a class. Others are `algo`, `steps`, `seed`, `out` and
            `resume`.

    Returns:
        The run's result.json: `base`, `tuned_base` and `residual` are scores on the same
        held-out episodes, and `stages` says what each stage did.
    """
    from residual_rl.training.commands.train import train as work

    if callback is not None and not callable(callback):
        raise UserError(f"callback must be a function of one argument, not {callback!r}")

    def goes_on(row: dict[str, Any]) -> bool:
        answer = callback(Record(row)) if callback else None
        return answer is None or bool(answer)  # NumPy's False stops it too

    return call("train", functools.partial(work, callback=goes_on), TrainResult, request, settings)


def evaluate(request: Request | None = None, /, **settings: Any) -> EvaluateResult:
    """Score a trained run, or a task's base, on held-out episodes.

    Args:
        **settings: `run` or `env`; `policy`, `episodes`, `engine`, `randomization`, `out`.

    Returns:
        The score file, with `success_rate` from 0 to 1 and `mean_return`.
    """
    from residual_rl.analysis.commands.evaluate import evaluate as work

    return call("evaluate", work, EvaluateResult, request, settings)


def tune(request: Request | None = None, /, **settings: Any) -> TuneResult:
    """Retune a task's controller under its randomization.

    Args:
        **settings: `env`; `search`, `episodes`, `seed`, `out`.

    Returns:
        The parameter file, and the scores `before` and `after`. It serves as `base_params`.
        `changes` has what each change earns. The patch is `path` with the suffix `.patch`.
    """
    from residual_rl.analysis.commands.tune import tune as work

    return call("tune", work, TuneResult, request, settings)


def compare(request: Request | None = None, /, **settings: Any) -> CompareResult:
    """Judge a policy against its base and against that base retuned, on the same episodes.

    Args:
        **settings: `run`, `runs` or `env`; `episodes`, `engine`, `video`, `require`, `out`.

    Returns:
        verdict.json. `passed` is false if `require` was not met.
    """
    from residual_rl.analysis.commands.compare import compare as work

    return call("compare", work, CompareResult, request, settings)


def replay(request: Request | None = None, /, **settings: Any) -> Result:
    """Play one episode of a run, or one log from a robot, and plot all that happened in it.

    Args:
        **settings: `run`, `bundle` or `env`; `episode` or `log`; `view`, `camera`, `out`.

    Returns:
        The `tracks` with how each ended, what was `drawn`, and a simulation's `gaps` from a log.
        `path` is the folder of replay.html.
    """
    from residual_rl.analysis.commands.replay import replay as work

    return call("replay", work, Result, request, settings)


def export(request: Request | None = None, /, **settings: Any) -> ExportResult:
    """Pack a trained run into a bundle, which runs with NumPy and onnxruntime alone.

    Args:
        **settings: `run`; `checkpoint`, `episodes`, `out`.

    Returns:
        The bundle's manifest.json. It serves as `bundle`.
    """
    from residual_rl.deploy.commands.export import export as work

    return call("export", work, ExportResult, request, settings)


def rollout(request: Request | None = None, /, **settings: Any) -> Result:
    """Run a bundle on a robot, real or simulated, behind the guards. Call it in the main thread.

    Args:
        **settings: `bundle`; `robot`, which may be a `residual_rl.Robot` or its class;
            `mode`, `episodes`, `guards`, `out`.

    Returns:
        The keys of result.json, and for `mode="ab"` of verdict.json. It serves as `logs`.
    """
    from residual_rl.deploy.commands.rollout import rollout as work

    return call("rollout", work, Result, request, settings)


def identify(request: Request | None = None, /, **settings: Any) -> IdentifyResult:
    """Fit a task's physical parameters and latency to recordings of the real robot.

    Args:
        **settings: `env` and `logs`; `columns`, `fit`, `out`.

    Returns:
        fit.json.
    """
    from residual_rl.analysis.commands.identify import identify as work

    return call("identify", work, IdentifyResult, request, settings)


def finetune(request: Request | None = None, /, **settings: Any) -> Result:
    """Improve a run from the robot's own episodes. Call it in the main thread.

    Args:
        **settings: `run` or `resume`; `robot`, `minutes`, `stages`, `logs`, `guards`, `out`.

    Returns:
        The figures of the new run, with `improved`. It serves as `run`.
    """
    from residual_rl.training.commands.finetune import finetune as work

    return call("finetune", work, Result, request, settings)


def check(request: Request | None = None, /, **settings: Any) -> CheckResult:
    """Find what would waste a training run.

    Args:
        **settings: `env`; `episodes`, `engine`, `base_params`.

    Returns:
        The findings. `passed` is false if one is a fault.
    """
    from residual_rl.analysis.commands.check import check as work

    return call("check", work, CheckResult, request, settings)


def new(request: Request | None = None, /, **settings: Any) -> Result:
    """Start a project for your own robot: a task, a controller and a test.

    Args:
        **settings: `out`, the new folder, and `model`, a URDF or MJCF file; `scene`,
            `template`, `tip`, `grasp`.

    Returns:
        The task's name as `env`, its `template`, and the model's `repairs`. It serves as `project`.
    """
    from residual_rl.analysis.commands.new import new as work

    return call("new", work, Result, request, settings)


def demos(request: Request | None = None, /, **settings: Any) -> Result:
    """Record demonstrations, sum them up, or convert them.

    Args:
        **settings: one of `record`, `inspect` and `convert`; `env`, `episodes`, `format`, `out`.

    Returns:
        The summary of the episodes. If they were written, it serves as `demos`.
    """
    from residual_rl.training.commands.demos import demos as work

    return call("demos", work, Result, request, settings)


def see(request: Request | None = None, /, **settings: Any) -> Result:
    """Train a network that reads part of the observation from cameras.

    Args:
        **settings: `env`; `count`, `updates`, `images`, `out`.

    Returns:
        result.json, whose errors are in the estimated entries' units.
    """
    from residual_rl.training.commands.see import see as work

    return call("see", work, Result, request, settings)


def stand_in(request: Request | None = None, /, **settings: Any) -> Result:
    """Simulate a bundle's task in real time behind a driver's protocol, until `seconds` pass.

    Args:
        **settings: `bundle` and `robot`; `engine`, `seconds`, `faults`, `record`.

    Returns:
        The `engine`, and the randomized terms that were `left_out`.
    """
    from residual_rl.deploy.commands.stand_in import stand_in as work

    return call("stand_in", work, Result, request, settings)


def load(
    path: Folder,
    checkpoint: str | int = "best",
    *,
    project: Folder | None = None,
    objects: Objects = (),
) -> Policy:
    """Return the policy of a run or a bundle, as `residual_rl.load` does, within a project.

    Args:
        path: its folder, or the result of `train` or `export`.
        checkpoint: for a run, "best", "latest" or a step.
        project: the folder of the code that it names.
        objects: the Python objects that it was trained with.
    """
    with project_of(project, objects, [path]).active():
        return residual_rl.load(Path(path), checkpoint)
