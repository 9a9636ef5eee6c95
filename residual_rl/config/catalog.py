"""The shipped configs and the project's, read without Hydra, so that any program can use them."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import residual_rl_conf
from residual_rl.config import project
from residual_rl.core.errors import unknown_name
from residual_rl.storage.yaml_files import read_yaml

_ROOT = Path(residual_rl_conf.__file__).parent


def project_configs() -> Path | None:
    root = project.folder()
    return root / "conf" if root is not None and (root / "conf").is_dir() else None


def _files(group: str) -> dict[str, Path]:
    roots = filter(None, (project_configs(), _ROOT))  # a shipped name wins, as it does in Hydra
    paths = (path for root in roots for path in (root / group).glob("*.yaml"))
    return {path.stem: path for path in paths if re.fullmatch(r"[^\W_][\w-]*", path.stem)}


def choices(group: str) -> list[str]:
    return sorted(_files(group))


def read(group: str, name: str) -> dict[str, Any]:
    if name not in choices(group):
        raise unknown_name(group, name, choices(group))
    return read_yaml(_files(group)[name])


def task_config(name: str) -> dict[str, Any]:
    """Return what `+env=name` adds to a command's config, with its `randomization`."""
    own = read("env", name)
    config: dict[str, Any] = {}
    for entry in own.pop("defaults", []):
        if isinstance(entry, dict):
            config["randomization"] = read("randomization", entry["override /randomization"])
        elif entry != "_self_":
            config = task_config(entry)
    return merged(config, own)


def merged(config: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(config)
    for key, value in changes.items():
        both_nest = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if both_nest else value
    return result


def command_text(name: str) -> str:
    """Return a command's config file as written, with the comments that explain it."""
    return (_ROOT / f"{name}.yaml").read_text(encoding="utf-8")
