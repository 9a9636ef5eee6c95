"""The macros with which the manual's site generates its reference pages from the code."""

import contextlib
import io
import runpy
import sys
from pathlib import Path
from typing import Any
from unittest import mock

from residual_rl.cli.main import COMMANDS

ROOT = Path(__file__).resolve().parents[1]


def define_env(env: Any) -> None:
    """Register the macros. Zensical calls this for each page that asks for them."""
    env.macro(command_help)
    env.macro(config_files)
    env.macro(example_scripts)


def command_help() -> str:
    """Return a section for each command, with what its `--help` prints."""
    return "\n".join(_section(f"## {name}", "text", _help(name)) for name in COMMANDS)


def config_files(group: str) -> str:
    """Return a section for each file of a config group, such as "algo"."""
    files = sorted((ROOT / "conf/residual_rl_conf" / group).glob("*.yaml"))
    return "\n".join(_section(f"### {group}={file.stem}", "yaml", _read(file)) for file in files)


def example_scripts() -> str:
    """Return a section for each script in examples/."""
    files = sorted((ROOT / "examples").glob("*.py"))
    return "\n".join(_section(f"## {file.name}", "python", _read(file)) for file in files)


def _help(command: str) -> str:
    printed = io.StringIO()
    with mock.patch.object(sys, "argv", [command, "--help"]), contextlib.redirect_stdout(printed):
        runpy.run_module(f"residual_rl.{command}", run_name="__main__")
    return printed.getvalue()


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def _section(heading: str, language: str, code: str) -> str:
    return f"{heading}\n\n```{language}\n{code.strip()}\n```\n"
