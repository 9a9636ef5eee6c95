import os
import subprocess
import sys
import tomllib

import pytest
from packaging.specifiers import SpecifierSet

from tests.manual import ROOT


@pytest.mark.parametrize(
    ("minor", "works"), [(10, False), (11, True), (12, True), (13, True), (14, False)]
)
def test_setup_and_pip_take_only_the_pythons_that_hydra_runs_on(tmp_path, minor, works):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (f"3.{minor}.1" in SpecifierSet(project["requires-python"])) == works

    # This claims a version, and exits with 7 when asked to build the environment.
    python = tmp_path / "py thon"
    python.write_text(
        f'#!/bin/sh\n[ "$1" = -c ] || exit 7\n'
        f'exec "{sys.executable}" -c "import sys; sys.version_info = (3, {minor}, 1); $2"\n'
    )
    python.chmod(0o755)
    (script := tmp_path / "tools" / "setup").parent.mkdir()
    script.write_text((ROOT / "tools" / "setup").read_text())
    env = {**os.environ, "PYTHON": str(python)}
    done = subprocess.run(["sh", script], env=env, capture_output=True, text=True)
    assert done.returncode == (7 if works else 2)
    assert ("needs Python 3.11 to 3.13" in done.stderr) != works
