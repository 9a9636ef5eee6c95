"""Runs a command as a user would. Its output goes to stderr, so stdout holds only figures."""

import os
import subprocess
import sys
from pathlib import Path


def run_command(
    name: str, *words: str, cwd: Path | None = None, project: Path | None = None
) -> None:
    """Run `python -m residual_rl.NAME`, in the folder `cwd`, on the code in `project`."""
    line = [sys.executable, "-m", f"residual_rl.{name}", *words]
    environment = None if project is None else {**os.environ, "RESIDUAL_RL_PROJECT": str(project)}
    subprocess.run(line, cwd=cwd, env=environment, check=True, stdout=sys.stderr)


def run_once(name: str, out: Path, *words: str) -> Path:
    """Run a command with `out=` unless that is there already, and return `out`.

    A training run that was cut short is resumed.
    """
    if not out.exists():
        run_command(name, *words, f"out={out}")
    elif name == "train" and not (out / "result.json").exists():
        run_command(name, f"resume={out}")
    return out
