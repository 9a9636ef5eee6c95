"""Gives each task a Gymnasium id: pick_and_place is ResidualRL/PickAndPlace-v0."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from residual_rl.config import catalog
from residual_rl.config.experiment import Experiment
from residual_rl.core.errors import UserError


def gymnasium_id(name: str) -> str:
    """Return the id of the task that `+env=name` chooses."""
    return f"ResidualRL/{name.title().replace('_', '').replace('finger', 'Finger')}-v0"


def register_environments() -> None:
    """Register each shipped task, and each of the current project's, with Gymnasium."""
    try:
        names = catalog.choices("env")
    except UserError:  # an import must not fail; whatever needs the project will say so
        names = []
    for name in names:
        if name == "gym":  # those have ids of their own
            continue
        gymnasium.register(
            gymnasium_id(name),
            entry_point=f"{__name__}:make_single",
            vector_entry_point=f"{__name__}:make_vector",
            kwargs={"name": name},
        )


def make_single(render_mode: str | None = None, **options: Any) -> gymnasium.Env:
    """Return one simulation, for `gymnasium.make`. docs/python.md lists the options."""
    from residual_rl.sim.gymnasium_env import SingleEnv

    return SingleEnv(*_simulate(1, **options), render_mode)


def make_vector(
    num_envs: int = 1, render_mode: str | None = None, **options: Any
) -> gymnasium.vector.VectorEnv:
    """Return `num_envs` simulations in one batch, for `gymnasium.make_vec`."""
    from residual_rl.sim.gymnasium_env import VectorEnv

    return VectorEnv(*_simulate(num_envs, **options), render_mode)


def _simulate(
    count: int,
    name: str,
    randomization: str | Mapping[str, Any] | None = "default",
    engine: str | None = None,
    threads: int = 0,
    flatten: bool = False,
    pixels: bool = False,
    **options: Any,
) -> tuple[Any, Any]:
    from residual_rl.sim.gymnasium_env import Form

    config = catalog.task_config(name)
    if isinstance(randomization, str):
        default = randomization == "default"
        randomization = (
            config["randomization"] if default else catalog.read("randomization", randomization)
        )
    experiment = Experiment.from_config({**config["env"], **options}, randomization)
    env = experiment.simulate(count, engine or config.get("engine", "mujoco"), threads)
    image = experiment.camera_settings().shape if pixels else ()
    return env, Form(flatten, experiment.settings.rescale_actions, image)
