import subprocess
import sys
import tomllib

import pytest

from residual_rl.cli.main import COMMANDS, main
from tests.manual import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def said(monkeypatch, capsys, *words):
    monkeypatch.setattr(sys, "argv", ["residual-rl", *words])
    main()
    return capsys.readouterr().out


def test_it_has_every_command_and_the_version(monkeypatch, capsys):
    assert set(COMMANDS) == {path.stem for path in ROOT.glob("residual_rl/[!_]*.py")}
    assert all(f"\n  {name} " in said(monkeypatch, capsys) for name in COMMANDS)
    assert said(monkeypatch, capsys, "--version") == f"residual-rl {PROJECT['version']}\n"


def test_a_misspelt_command_is_refused(monkeypatch, capsys):
    with pytest.raises(SystemExit, match="2"):
        said(monkeypatch, capsys, "trian")
    assert "train" in capsys.readouterr().err


def test_a_command_gets_the_other_arguments(tmp_path):
    module, function = PROJECT["scripts"]["residual-rl"].split(":")
    program = [sys.executable, "-c", f"from {module} import {function}; {function}()"]
    words = ["evaluate", "+env=reach", "policy=base", "episodes=2", "out=score.json"]
    subprocess.run([*program, *words], cwd=tmp_path, check=True, capture_output=True)
    assert '"episodes": 2' in (tmp_path / "score.json").read_text()
