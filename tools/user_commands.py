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


def run_once(
    name: str, out: Path, *words: str, cwd: Path | None = None, project: Path | None = None
) -> Path:
    """Run a command with `out=` unless it has written there already, and return that path.

    Training or fine-tuning that was cut short is resumed, and a comparison is begun again.
    """
    written = out if cwd is None else cwd / out
    if not (written / "verdict.json" if name == "compare" else written).exists():
        run_command(name, *words, f"out={out}", cwd=cwd, project=project)
    elif name in ("train", "finetune") and not (written / "result.json").exists():
        threads = (word for word in words if word.startswith("threads="))
        run_command(name, f"resume={out}", *threads, cwd=cwd, project=project)
    return written
