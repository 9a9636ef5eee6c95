"""The file of base parameters that `tune` writes and `base_params=` reads."""

from pathlib import Path
from typing import Any

from residual_rl.config.experiment import Experiment
from residual_rl.core.errors import UserError
from residual_rl.core.settings import convert, unquoted
from residual_rl.storage.files import check_version
from residual_rl.storage.yaml_files import read_yaml, write_yaml

FORMAT_VERSION = 1
_KEYS = ("format_version", "base", "params")


def write_base_params(path: Path, experiment: Experiment, comment: str) -> None:
    """Write the experiment's base and its parameters as YAML, under `comment`."""
    settings = experiment.settings
    data = {"format_version": FORMAT_VERSION, "base": settings.base, "params": settings.base_params}
    write_yaml(path, data, comment)


def apply_base_params(experiment: Experiment, file: str | None) -> Experiment:
    """Return the experiment with the file's parameters. Bare `name: value` lines are read too."""
    if file is None:
        return experiment
    path = Path(file).expanduser()
    data = _tidy(read_yaml(path), path, [*_KEYS, *experiment.base.tunables])
    check_version(data.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    base = data.pop("base", experiment.settings.base)
    if base != experiment.settings.base:
        raise UserError(
            f"{path} holds parameters of {base}, but this task's base is "
            f"{experiment.settings.base}. "
            f"Run: python -m residual_rl.tune +env={experiment.settings.name}"
        )
    try:
        params = convert(
            dict[str, float], data["params"] if list(data) == ["params"] else data, "params"
        )
        return experiment.with_base_params(params)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _tidy(node: Any, path: Path, known: list[str]) -> Any:
    """Give names the letter case of the `known` ones, and take a number in quotes as a number."""
    if isinstance(node, str):
        return unquoted(node)
    if not isinstance(node, dict):
        return node
    tidied = {}
    for name, value in node.items():
        name = str(name).strip()
        alike = [one for one in known if one.lower() == name.lower()]
        tidied[alike[0] if len(alike) == 1 else name] = _tidy(value, path, known)
    if len(tidied) < len(node):
        raise UserError(f"{path} has two names that differ only in letter case; keep one")
    return tidied
