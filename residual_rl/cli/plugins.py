"""Hydra's launchers and our sweeper, which are loaded only when the caller names them."""

from collections.abc import Sequence

from residual_rl.core.errors import UserError, needed

# For each choice, the module that it needs, and the extra that installs it.
_NEEDS = {
    "hydra/launcher=ray": ("hydra_plugins.hydra_ray_launcher", "ray"),
    "hydra/launcher=submitit_slurm": ("hydra_plugins.hydra_submitit_launcher", "sweeps"),
    "hydra/launcher=submitit_local": ("hydra_plugins.hydra_submitit_launcher", "sweeps"),
    "hydra/sweeper=optuna": ("optuna", "sweeps"),
}


def plugins_in(arguments: Sequence[str]) -> list[str]:
    """Return those of the arguments that choose a launcher or a sweeper."""
    return [word for word in arguments if word.startswith(("hydra/launcher=", "hydra/sweeper="))]


def load_plugins(chosen: Sequence[str], arguments: list[str]) -> None:
    """Load the chosen plugins, or say how to install them. It may append to `arguments`."""
    for word in chosen:
        if not {"-m", "--multirun"} & set(arguments):
            raise UserError(f"{word} applies only to a sweep; add -m")
        if word in _NEEDS:
            module, extra = _NEEDS[word]
            needed(module, word, f'Run: pip install "residual-rl[{extra}]"')
    if "hydra/launcher=ray" in chosen:  # the plugin's own default cannot join a running cluster
        arguments.append("++hydra.launcher.ray.init.object_store_memory=null")
    if "hydra/sweeper=optuna" in chosen:
        from hydra_plugins.residual_rl_search import register

        register()
