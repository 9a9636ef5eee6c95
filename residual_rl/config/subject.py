"""What a scoring command looks at: a stored run or a shipped task, with the caller's changes."""

from pathlib import Path
from typing import TYPE_CHECKING

from residual_rl.config import catalog
from residual_rl.config.experiment import POLICY_KEYS, Experiment, open_bundle
from residual_rl.config.request import Request
from residual_rl.core.errors import UserError
from residual_rl.storage.bundle import Bundle

if TYPE_CHECKING:
    from residual_rl.config.run import Run


def chosen_experiment(request: Request, run: "Run | None", alternative: str = "") -> Experiment:
    """Return the experiment that the run, `env` and `randomization` describe together.

    Args:
        request: the caller's settings.
        run: the stored run to start from, if there is one.
        alternative: what else the caller could give, for the message if no task is named.
    """
    if run is None:
        if "env" not in request.typed:
            tasks = ", ".join(catalog.choices("env"))
            raise UserError(f"choose a task with +env=NAME{alternative}. Tasks: {tasks}")
        return Experiment.from_config(
            request.config.get("env", {}), request.config.get("randomization", {})
        )

    return changed_experiment(run.config.experiment, run.path, request)


def chosen_bundle(request: Request) -> tuple[Bundle, Experiment]:
    """Return the bundle, and its experiment as it is scored, with the caller's changes."""
    if request.config["bundle"] is None:
        raise UserError("name a bundle with bundle=DIR. Make one with residual_rl.export")
    bundle, trained = open_bundle(request.config["bundle"])
    return bundle, changed_for_a_robot(trained, bundle.path, request)


def changed_for_a_robot(trained: Experiment, source: Path, request: Request) -> Experiment:
    """Return `changed_experiment` as it is scored, unless a change concerns the robot's rig."""
    experiment = changed_experiment(trained, source, request).for_scoring()
    for name in experiment.task.rig_options:
        if getattr(experiment.task, name) != getattr(trained.task, name):
            raise UserError(
                f"env.{name} is part of the bundle; train and export again to change it"
            )
    return experiment


def changed_experiment(experiment: Experiment, source: Path, request: Request) -> Experiment:
    """Return the experiment stored in `source`, with the changes that its policy can bear."""
    typed = request.typed
    stored = experiment.to_config()
    env = request.config.get("env", {})
    randomization = request.config.get("randomization", {})
    if "env" in typed:
        if env["name"] != stored["env"]["name"]:
            raise UserError(
                f"{source} was trained on {stored['env']['name']}, not {env['name']}; "
                "leave out +env"
            )
        if any(key.startswith(("env.", "randomization.")) for key in typed):
            raise UserError("a run brings its own task; leave out +env to change its settings")
        env = {}
        randomization = randomization if "randomization" in typed else {}
    for key in POLICY_KEYS:
        if key in env:
            raise UserError(f"env.{key} is part of the trained policy; train again to change it")
    if "randomization" not in typed:
        randomization = catalog.merged(stored["randomization"], randomization)
    if "estimator" in env.get("vision", {}):
        raise UserError("env.vision.estimator is part of the trained policy; train again with it")
    changed = Experiment.from_config(catalog.merged(stored["env"], env), randomization, source)
    if changed.spec.interface != experiment.spec.interface:
        raise UserError(
            f"the policy in {source} was trained with other observations, commands or timing than "
            f"{', '.join(f'env.{key}' for key in env)} gives; train again to change that"
        )
    return changed
