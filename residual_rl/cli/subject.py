"""What a scoring command looks at: a stored run or a shipped task, with the caller's changes."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig

from residual_rl.config import catalog
from residual_rl.config.experiment import POLICY_KEYS, Experiment, open_bundle
from residual_rl.core.errors import UserError
from residual_rl.deploy.robots import robot_settings
from residual_rl.storage.bundle import Bundle

if TYPE_CHECKING:
    from residual_rl.config.run import Run

# A task's config also holds training defaults, which these commands have no use for.
_TRAINING_KEYS = (
    *("algo", "algo_defaults", "history", "penalties", "evaluation"),
    *(
        "symmetry",
        "privileged_critic",
        "normalization",
        "normalization_floor",
        "adr",
        "pixels",
    ),
)


def typed_keys() -> list[str]:
    """Return the names of the settings that the caller gave."""
    return [word.lstrip("+~").partition("=")[0] for word in HydraConfig.get().overrides.task]


def without_experiment(config: dict[str, Any]) -> dict[str, Any]:
    """Return the command's own settings: all but what the task's config brought."""
    typed = {name.partition(".")[0] for name in typed_keys()}
    brought = {"env", "randomization", *(key for key in _TRAINING_KEYS if key not in typed)}
    return {key: value for key, value in config.items() if key not in brought}


def chosen_experiment(
    config: dict[str, Any], run: "Run | None", alternative: str = ""
) -> Experiment:
    """Return the experiment that the run, `env` and `randomization` describe together."""
    if run is None:
        if "env" not in typed_keys():
            tasks = ", ".join(catalog.choices("env"))
            raise UserError(f"choose a task with +env=NAME{alternative}. Tasks: {tasks}")
        return Experiment.from_config(config.get("env", {}), config.get("randomization", {}))

    return changed_experiment(run.config.experiment, run.path, config)


def chosen_bundle(config: dict[str, Any]) -> tuple[Bundle, Experiment]:
    """Return the bundle, and its experiment as it is scored, with the caller's changes."""
    if config["bundle"] is None:
        raise UserError("name a bundle with bundle=DIR. Make one with residual_rl.export")
    bundle, trained = open_bundle(config["bundle"])
    experiment = changed_experiment(trained, bundle.path, config).for_scoring()
    for name in experiment.task.rig_options:
        if getattr(experiment.task, name) != getattr(trained.task, name):
            raise UserError(
                f"env.{name} is part of the bundle; train and export again to change it"
            )
    return bundle, experiment


def chosen_driver(config: dict[str, Any]) -> Any:
    driver = robot_settings(config)
    if driver.name != "sim" and any(key.startswith("randomization") for key in typed_keys()):
        raise UserError("only robot=sim takes a randomization; give it to the stand-in instead")
    return driver


def changed_experiment(experiment: Experiment, source: Path, config: dict[str, Any]) -> Experiment:
    typed, stored = typed_keys(), experiment.to_config()
    env, randomization = config.get("env", {}), config.get("randomization", {})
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
