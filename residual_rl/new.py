"""Start a project for your own robot: a task, a controller and a test, ready to train.

Example:
  python -m residual_rl.new my_task model=arm.urdf
"""

import re
import shlex
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from residual_rl.cli.arguments import next_command
from residual_rl.cli.launch import launch
from residual_rl.config import catalog
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse
from residual_rl.storage.outputs import is_used


@dataclass(frozen=True, kw_only=True)
class _Settings:
    out: str | None
    model: str | None
    tip: str | None


def _new(config: dict[str, Any]) -> None:
    settings = parse(_Settings, config)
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

    robot = load_model(Path(settings.model).expanduser(), settings.tip)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as partial:
        (whole := Path(partial, name)).mkdir()
        write_project(whole, name, robot)
        whole.replace(folder)
    print(f"Wrote {settings.out}, with your model as model.xml.")
    for repair in robot.repairs:
        print(f"  {repair[0].upper()}{repair[1:]}")
    print(f"Next: cd {shlex.quote(settings.out)} && {next_command('check', env=name)}")


# YAML reads these as values of other kinds.
_NOT_TEXT = ("null", "true", "false", "yes", "no", "on", "off")

if __name__ == "__main__":
    sys.argv[1:] = [w if "=" in w or w.startswith("-") else f"out={w}" for w in sys.argv[1:]]
    launch("new", _new, __doc__)
