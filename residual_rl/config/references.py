"""Finds the task and the base that a config names."""

import importlib
import importlib.util
import re
from typing import Any, TypeVar

from residual_rl.config import project
from residual_rl.config.definitions import require_defined, require_public
from residual_rl.core.base_policy import BasePolicy, NoBase
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.task.task import Task

T = TypeVar("T")
_SHIPPED = re.compile(r"([a-z]\w*):([A-Z]\w*)", re.ASCII)
_OWN = re.compile(r"(\w[\w -]*\.py):(\w+)(?:\.(\w+))?")
_IN_A_FOLDER = re.compile(r"(.*[/\\])([^/\\]+\.py:[\w.]+)")


def is_code(reference: str) -> bool:
    """Return whether `env.base` names a class or a function, and not a network or a bundle."""
    return reference == "none" or bool(re.search(r":[\w.]+\Z|\.py\Z", reference))


def task_class(reference: str) -> type[Task]:
    """Return the task that `env.task` names: shipped, as in fetch:Push, or as FILE.py:NAME."""
    own = _OWN.fullmatch(reference)
    if not own:
        return _shipped(reference, Task)
    found = own_code(own[1], own[2])
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise UserError(f"{reference} must be a subclass of residual_rl.toolkit.ModelTask")
    return found


def base_class(reference: str) -> type[BasePolicy] | None:
    """Return the batched base that `env.base` names, or None if it names a plain controller.

    `reference` is "none", a shipped base as in fetch:PushBase, or FILE.py:NAME.
    """
    own = _OWN.fullmatch(reference)
    if not own:
        return NoBase if reference == "none" else _shipped(reference, BasePolicy)
    found = own_code(own[1], own[2], own[3])
    return found if isinstance(found, type) and issubclass(found, BasePolicy) else None


def _shipped(reference: str, kind: type[T]) -> type[T]:
    elsewhere = _IN_A_FOLDER.fullmatch(reference)
    if elsewhere:
        raise UserError(
            f"'{reference}' is in another folder, and code must be at the top of the project's. "
            f"Run this in {elsewhere[1]}, or set {project.VARIABLE} to it, and give {elsewhere[2]}"
        )
    found = None
    match = _SHIPPED.fullmatch(reference)
    if match:
        package = f"residual_rl_envs.{match[1]}"
        if importlib.util.find_spec(package):
            found = getattr(importlib.import_module(package), match[2], None)
    if not (isinstance(found, type) and issubclass(found, kind)):
        raise UserError(
            f"'{reference}' is not a {kind.__name__} that this release has. Name one from "
            "residual_rl_envs, as in fetch:Push, or from a file at the top of your project, "
            "as in mine.py:Mine"
        )
    return found


def own_reference(reference: str) -> tuple[str, str, str | None] | None:
    """Return the file, name and any method of FILE.py:NAME.METHOD, or None for any other form."""
    own = _OWN.fullmatch(reference)
    return (own[1], own[2], own[3]) if own else None


def own_object(reference: str) -> Any:
    """Return what a reference of the form FILE.py:NAME names, or None for any other form."""
    own = _OWN.fullmatch(reference)
    return own_code(own[1], own[2]) if own else None


def own_code(file: str, name: str, method: str | None = None) -> Any:
    """Return a function or class from a file of the project, or the object passed in its place."""
    own = project.current()
    require_public(name, method)
    if file == project.OBJECTS_FILE:
        if name in own.objects:
            return own.objects[name]
        if own.folder is None or not (own.folder / file).is_file():
            raise UserError(
                f"'{name}' was a Python object, and code is never stored. Pass it again with "
                f"objects=[{name}], or define it in {file} in the project's folder, and set "
                f"{project.VARIABLE} to that folder"
            )
    path = own.source_file(file)
    require_defined(path, name)
    members = vars(own.shared_module(path))
    if not callable(members.get(name)):
        valid = (n for n, value in members.items() if callable(value) and not n.startswith("_"))
        raise unknown_name(f"function or class in {file}", name, valid)
    return members[name]
