"""The `residual-rl` program: `residual-rl NAME ...` is `python -m residual_rl.NAME ...`."""

import importlib
import importlib.metadata
import runpy
import sys
from pathlib import Path

from residual_rl.cli.launch import BAD_INPUT
from residual_rl.core.errors import unknown_name

# In the order in which a user meets them.
COMMANDS = (
    *("new", "check", "train", "compare", "replay", "evaluate", "tune", "export", "stand_in"),
    *("rollout", "identify", "finetune", "demos", "see"),
)


def main() -> None:
    """Run the command that the first argument names, or print the help or the version."""
    name = sys.argv[1] if sys.argv[1:] else "--help"
    if name == "--version":
        found = importlib.metadata.distributions
        installed = (*found(name="residual-rl"), *found(name="residual-rl-light"))
        print(f"residual-rl {installed[0].version}")
    elif name in ("-h", "--help"):
        print(_help())
    elif (name := name.replace("-", "_")) in COMMANDS:
        del sys.argv[1]
        sys.path.append(str(Path.cwd()))  # as with `python -m`, a project or a driver here is found
        runpy.run_module(f"residual_rl.{name}", run_name="__main__", alter_sys=True)
    else:
        print(f"error: {unknown_name('command', sys.argv[1], COMMANDS)}", file=sys.stderr)
        sys.exit(BAD_INPUT)


def _help() -> str:
    purposes = (importlib.import_module(f"residual_rl.{name}").__doc__ or "" for name in COMMANDS)
    rows = [f"  {n:10}{text.splitlines()[0]}" for n, text in zip(COMMANDS, purposes, strict=True)]
    usage = "Usage: residual-rl COMMAND [setting=value ...]"
    return "\n".join([usage, "", *rows, "", "`residual-rl COMMAND --help` lists its settings."])
