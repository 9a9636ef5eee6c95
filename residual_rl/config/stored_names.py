"""What the `env` of a run or a bundle may name. Anyone may have written it, so it gets no trust."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from residual_rl.config import project, references
from residual_rl.config.frozen_policies import LEROBOT
from residual_rl.config.source_digests import module_file
from residual_rl.core.errors import UserError


def check_stored_env(env: object, holder: Path) -> None:
    """Raise `UserError` if a stored `env` chooses code or a path that the user has not.

    It runs nothing. The names of tasks and bases are checked where they are looked up.
    """
    if not isinstance(env, Mapping):
        return
    named = env.get("id")
    options = env.get("options")
    if isinstance(named, str) and ":" in named and not references.own_reference(named):
        _check_module(named)
    if isinstance(named, str) and "ResidualRL/" in named:  # its options are an `env` in turn
        check_stored_env(options, holder)
    elif isinstance(options, Mapping):
        for name, value in options.items():
            if (
                isinstance(value, str)
                and _leaves_folder(value)
                and not _is_plain_model(value, holder)
            ):
                _check_written(f"env.options.{name}", value)
    if isinstance(env.get("model"), str):
        _check_model(env, holder)
    if env.get("base") == LEROBOT and isinstance(env.get("base_options"), Mapping):
        path = str(env["base_options"].get("path"))
        if _is_in_a_stored_folder(project.trusted_folder(LEROBOT) / path, holder):
            _check_written("env.base_options.path", path)


def _check_module(named: str) -> None:
    """Gymnasium imports what comes before the colon."""
    module = named.partition(":")[0]
    folder = project.trusted_folder(named)
    own = module_file(folder, module) if re.fullmatch(r"\w+(\.\w+)*", module) else None
    if own is not None and b"register" in own.read_bytes():
        return
    if module in sys.modules or _is_written(named) or _is_written(f"import {module}"):
        return
    raise UserError(
        f"env.id would import '{module}', which your project does not. If you trust it, put "
        f"`import {module}` in {folder / project.OBJECTS_FILE}"
    )


def _check_model(env: Mapping[str, Any], holder: Path) -> None:
    """A xacro file is a program, so a model must be the user's own."""
    model = env["model"]
    own = project.current()
    path = Path(model).expanduser()
    task = references.own_reference(str(env.get("task")))
    is_plain_name = path.name == model
    if task is not None and task[0] == project.OBJECTS_FILE:  # its model may lie anywhere
        is_allowed = _is_plain_model(model, holder)
    else:
        is_within = task is not None and not _leaves_folder(model)
        in_project = (own.folder or Path()) / path
        is_allowed = is_within and not _is_in_a_stored_folder(in_project, holder)
    if not (is_plain_name or is_allowed):
        _check_written("env.model", model)


def _leaves_folder(value: str) -> bool:
    path = Path(value)
    return bool(path.anchor) or value.startswith("~") or ".." in path.parts


def _is_plain_model(value: str, holder: Path) -> bool:
    """Whether it is a model that is only read, and that did not come with the run or bundle."""
    from residual_rl.models.xml_files import read_xml_text

    path = Path(value).expanduser()
    if path.suffix not in (".xml", ".urdf", ".mjcf") or _is_in_a_stored_folder(path, holder):
        return False
    return not (path.is_file() and re.search(r"<xacro:|\$[{(]", read_xml_text(path)))


def _is_in_a_stored_folder(path: Path, holder: Path) -> bool:
    """Whatever came with a run or a bundle is as foreign as its config."""
    return path.resolve().is_relative_to(holder.resolve())


def _check_written(setting: str, value: str) -> None:
    if not _is_written(value):
        raise UserError(
            f"{setting} is the path '{value}', and a run or a bundle may not choose one. If it is "
            f"yours, write it in a comment in your project's conf/env file or its "
            f"{project.OBJECTS_FILE}, and set {project.VARIABLE} to that project"
        )


def _is_written(value: str) -> bool:
    """Whether the user's own configs or code have this very text."""
    folder = project.folder()
    if folder is None:
        return False
    whole = re.compile(rb"(?<![\w./\\-])" + re.escape(value.encode()) + rb"(?![\w./\\-])")
    files = [*folder.glob("conf/env/*.yaml"), *folder.glob("*.py")]
    return any(whole.search(file.read_bytes()) for file in files)
