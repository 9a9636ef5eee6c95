"""The work of `residual_rl.new` and `api.new`."""

import json
import re
import shlex
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from residual_rl.config import catalog
from residual_rl.config.request import Outcome, Request, next_command
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse
from residual_rl.storage.outputs import is_used

# YAML reads these as values of other kinds.
_NOT_TEXT = ("null", "true", "false", "yes", "no", "on", "off")


@dataclass(frozen=True, kw_only=True)
class _Settings:
    out: str | None
    model: str | None
    tip: str | None
    template: str | None
    scene: str | None
    grasp: str | None
    xacro_args: dict[str, Any] | None


def new(request: Request) -> Outcome:
    """Do what the settings of conf/new.yaml ask for, and return what was done."""
    settings = parse(_Settings, request.config)
    if settings.out is None or settings.model is None:
        raise UserError("give a name and a model, as in: residual_rl.new my_task model=arm.urdf")
    folder = Path(settings.out).expanduser().absolute()
    name = folder.name
    if not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) or name.lower() in _NOT_TEXT:
        raise UserError(f"'{name}' cannot name a task; use a letter, then letters, digits, _ or -")
    if name in {*catalog.choices("env"), *catalog.choices("randomization")}:
        raise UserError(f"there is a config named '{name}' already; choose another name")
    if folder.is_file() or is_used(folder):
        raise UserError(f"{settings.out} exists; choose another name")
    from residual_rl.models.loading import load_model
    from residual_rl.toolkit.scaffold import write_project

    # xacro takes text, and spells its truth values as JSON does.
    given = (settings.xacro_args or {}).items()
    xacro_args = {key: v if isinstance(v, str) else json.dumps(v) for key, v in given}
    robot = load_model(Path(settings.model).expanduser(), settings.tip, xacro_args)
    scene = None if settings.scene is None else Path(settings.scene).expanduser()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as partial:
        (whole := Path(partial, name)).mkdir()
        template, repairs = write_project(
            whole, name, robot, settings.template, scene, settings.grasp
        )
        whole.replace(folder)
    lines = [f"Wrote {settings.out} from template={template}, with your model as model.xml."]
    lines += [f"  {repair[0].upper()}{repair[1:]}" for repair in repairs]
    following = f"cd {shlex.quote(settings.out)} && {next_command('check', env=name)}"
    figures = {"env": name, "template": template, "repairs": repairs}
    return Outcome(folder, figures, "\n".join(lines), following)
