"""Tasks, controllers and drivers that are passed as Python objects.

A config is plain data, so it names each object as `objects.py:NAME`. Whoever opens it later passes
the object again, or keeps a file of that name in their project.
"""

import dataclasses
import inspect
import os
from collections.abc import Iterable, Mapping
from typing import Any

from residual_rl.config.project import OBJECTS_FILE
from residual_rl.core.errors import UserError
from residual_rl.task.task import Task

_MODEL_TASK_STEPS = {"on_policy": 600_000, "off_policy": 200_000}


def by_name(objects: Mapping[str, Any] | Iterable[Any]) -> dict[str, Any]:
    """Return a caller's `objects=`, a mapping or a list, under the names that configs use."""
    if isinstance(objects, Mapping):
        return dict(objects)
    if isinstance(objects, str) or not isinstance(objects, Iterable):
        raise UserError("objects must be a list of functions and classes, or a mapping of names")
    return {_name_of(one, "base"): one for one in objects}


def name_objects(
    settings: Mapping[str, Any],
) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
    """Replace each object among a call's settings by a reference to it.

    Returns:
        The settings; the config that stands in for an `env` file, for a task class; and the
        objects by name.
    """
    given = dict(settings)
    objects: dict[str, Any] = {}

    def reference(found: Any, role: str) -> str:
        name = _name_of(found, role)
        if objects.setdefault(name, found) is not found:
            raise UserError(f"two different objects are both called {name}; rename one")
        return f"{OBJECTS_FILE}:{name}"

    robot = given.get("robot")
    if _is_object(robot):
        make = robot if isinstance(robot, type) else lambda: robot
        given["robot"] = {"name": "custom", "driver": reference(make, "robot")}
    env = given.get("env")
    if _is_object(env):
        env = {"task": env} if _is_task(env) else {"id": env}
    if _is_object(given.get("base")):
        env = {"name": env} if isinstance(env, str) else dict(env or {})
        env["base"] = given.pop("base")
    if not isinstance(env, Mapping):
        return given, {}, objects

    given["env"] = env = dict(env)
    defaults: dict[str, Any] = {}
    if _is_object(env.get("base")):
        env["base"] = reference(_callable(env["base"], "env.base"), "base")
    if _is_object(env.get("id")):
        env.setdefault("name", "gym")
        env["id"] = reference(_callable(env["id"], "env"), "make_env")
    task: Any = env.get("task")
    if _is_task(task):
        kind = task if isinstance(task, type) else type(task)
        if task is not kind:
            env |= {k: v for k, v in dataclasses.asdict(task).items() if k not in env}
        env["task"] = reference(kind, "task")
        name = env.pop("name", kind.__name__.lower())
        defaults = {"env": {"name": name, "base": "none", "default_steps": _MODEL_TASK_STEPS}}
    return given, defaults, objects


def _name_of(found: Any, role: str) -> str:
    """An instance goes by its role. Under its class's name, a fresh one could pass for it."""
    has_name = isinstance(found, type) or inspect.isfunction(found)
    return found.__name__ if has_name and found.__name__.isidentifier() else role


def _is_object(value: object) -> bool:
    return not isinstance(value, str | int | float | list | tuple | Mapping | os.PathLike | None)


def _is_task(value: Any) -> bool:
    return isinstance(value, Task) or (isinstance(value, type) and issubclass(value, Task))


def _callable(found: Any, setting: str) -> Any:
    if not callable(found):
        raise UserError(
            f"{setting} is a {type(found).__name__}, which cannot be called; pass a function, a "
            "method or a class. An environment is passed as a function that makes one"
        )
    return found
