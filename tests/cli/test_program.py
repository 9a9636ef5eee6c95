import shutil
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


def test_a_command_gets_the_other_arguments_and_finds_the_project_that_it_runs_in(tmp_path):
    module, function = PROJECT["scripts"]["residual-rl"].split(":")
    # As for an installed program, the current folder is not on Python's path.
    program = [sys.executable, "-P", "-c", f"from {module} import {function}; {function}()"]
    (tmp_path / "conf" / "env").mkdir(parents=True)
    shutil.copy(ROOT / "conf/residual_rl_conf/env/reach.yaml", tmp_path / "conf/env/mine.yaml")
    words = ["evaluate", "+env=mine", "policy=base", "episodes=2", "out=score.json"]
    subprocess.run([*program, *words], cwd=tmp_path, check=True, capture_output=True)
    assert '"episodes": 2' in (tmp_path / "score.json").read_text()
