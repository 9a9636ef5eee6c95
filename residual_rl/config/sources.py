"""Finds the user's files and objects that a task and its base need, and takes their digests."""

import inspect
from pathlib import Path

from residual_rl.config import project, references
from residual_rl.config.source_digests import (
    EVERYTHING,
    StoredNumbers,
    file_digests,
    model_digests,
    module_file,
    object_digest,
)
from residual_rl.core.errors import UserError
from residual_rl.task.task import Task


def source_digests(task: Task, named: tuple[str, ...], stored: StoredNumbers) -> dict[str, str]:
    """Return a digest of each, by a name that messages can use.

    The shipped tasks have none, since their runs must open in every later release.

    Args:
        task: gives any model, and any Gymnasium environment.
        named: `env.task` and `env.base`.
        stored: the base's parameters, which are left out.
    """
    own = project.current()
    digests: dict[str, str] = {}
    roots: list[tuple[Path, str]] = []
    for reference in (*named, getattr(task, "id", None) or ""):
        parts = references.own_reference(reference)
        if parts is None:
            continue
        file, name, _ = parts
        if file == project.OBJECTS_FILE:
            digests |= _of_object(name, stored)
        if file != project.OBJECTS_FILE or name not in own.objects:
            roots.append((own.source_file(file), name))
    if own.folder is not None:
        module = task.imports and module_file(own.folder, task.imports.partition(":")[0])
        if module:
            roots.append((module, EVERYTHING))
        digests |= file_digests(own.folder, roots, stored)
    model = getattr(task, "model_path", None)
    if model is not None and "residual_rl_envs" not in model.parts:
        digests |= model_digests(model)
    return digests


def _of_object(name: str, stored: StoredNumbers) -> dict[str, str]:
    found = references.own_code(project.OBJECTS_FILE, name)
    found = getattr(found, "__self__", found)
    if not (inspect.isfunction(found) or inspect.isclass(found)):
        found = type(found)
    if not found.__name__.isidentifier() or found.__module__.startswith("residual_rl"):
        return {}
    digest = object_digest(found, stored)
    return {} if digest is None else {f"the code of {name}": digest}


def edit_error(edited: list[str], holder: Path) -> UserError:
    """Return the refusal to use a run or a bundle whose sources were edited."""
    return UserError(
        f"{' and '.join(edited)} changed after the policy in {holder} was trained, so its scores "
        "no longer hold. Undo the edit, or train again"
    )
