"""Runs a command as a user would. Its output goes to stderr, so stdout holds only figures."""

import subprocess
import sys
from pathlib import Path


def run_command(name: str, *words: str, cwd: Path | None = None) -> None:
    line = [sys.executable, "-m", f"residual_rl.{name}", *words]
    subprocess.run(line, cwd=cwd, check=True, stdout=sys.stderr)
