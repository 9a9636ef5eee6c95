"""From the keyword arguments of a Python call to a command's `Request`."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.config import catalog
from residual_rl.config.project import OBJECTS_FILE, Project
from residual_rl.config.python_objects import name_objects
from residual_rl.config.randomization_file import is_randomization_file, read_randomization
from residual_rl.config.request import Request
from residual_rl.core.errors import UserError
from residual_rl.storage.yaml_files import MAX_NESTING

_CODE_SETTINGS = ("env.base", "env.task", "env.id")


def compose(command: str, settings: Mapping[str, Any], project: Project) -> Request:
    """Return a command's whole config for the given settings.

    Args:
        command: its name, such as "train".
        settings: nested or dotted. A group is a name, or a mapping whose "name" chooses it.
            A task, a controller or a driver may be an object.
        project: where the user's configs and code are. The request's also holds those objects.
    """
    given, task_defaults, objects = name_objects(_undotted(settings))
    given = {key: _plain(value, key) for key, value in given.items()}
    project = Project(project.folder, project.objects | objects, project.named)
    project = trusting_named_code(project, dict(_leaves(given)))
    with project.active():
        chosen, terms = _take_choices(given, {"env", *catalog.groups(command)})
        words = [f"{'+' if group == 'env' else ''}{group}={name}" for group, name in chosen.items()]
        changes = catalog.merged(task_defaults, {"randomization": terms} if terms else {})
        config = catalog.composed(command, words, catalog.merged(changes, given))
    typed = [*chosen, *(key for key, _ in _leaves(given))]
    if task_defaults:
        typed.append("env")
    return Request(config, tuple(typed), project)


def trusting_named_code(project: Project, values: Mapping[str, Any]) -> Project:
    """Whoever names some code has chosen to run it. With no project, trust the current folder."""
    passed = [f"{OBJECTS_FILE}:{name}" for name in project.objects]
    named = (values[key] for key in _CODE_SETTINGS if key in values and values[key] not in passed)
    if project.folder is None and any(_names_code(value) for value in named):
        return Project(Path.cwd(), project.objects, named=True)
    return project


def _names_code(value: object) -> bool:
    if not isinstance(value, str):
        return False
    return ".py:" in value or ("-v" in value and ":" in value)


def _take_choices(
    values: dict[str, Any], groups: set[str]
) -> tuple[dict[str, str], dict[str, Any]]:
    """Remove each group's choice from `values`. Return those, and the terms of a named file."""
    chosen = {}
    terms = {}
    for group in sorted(groups):
        name = values.pop(group, None)
        own = name
        if isinstance(own, dict):
            name = None if group == "randomization" else own.pop("name", None)
            if own:
                values[group] = own
        if name is None:
            continue
        if not isinstance(name, str):
            raise UserError(f"{group} must be a name or a mapping of settings, not {name!r}")
        if group == "randomization" and is_randomization_file(name):
            stored = read_randomization(Path(name).expanduser())
            name = "none"
            terms = _plain({k: term.to_config() for k, term in stored.items()}, group)
        catalog.require(group, name)
        chosen[group] = name
    return chosen, terms


def _undotted(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with each dotted name, such as "algo.envs", as nested mappings."""
    result = {key: value for key, value in settings.items() if "." not in key}
    for key, value in settings.items():
        group, *inner = key.split(".")
        if not inner:
            continue
        if isinstance(result.get(group), str) and group != "randomization":
            result[group] = {"name": result[group]}
        elif not isinstance(result.get(group, {}), Mapping):
            raise UserError(f"give {key} inside one dictionary for {group}")
        for name in reversed(inner):
            value = {name: value}
        result = catalog.merged(result, {group: value})
    return result


def _leaves(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _plain(value: Any, key: str, depth: int = 0) -> Any:
    """Return the value as a YAML file could hold it."""
    if depth > MAX_NESTING:
        raise UserError(f"{key} is nested deeper than the limit of {MAX_NESTING}")
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(item, f"{key}.{name}", depth + 1) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item, key, depth + 1) for item in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise UserError(
        f"{key} is a {type(value).__name__}, which a config cannot store; "
        "give a number, text, a path, a list or a dictionary"
    )
