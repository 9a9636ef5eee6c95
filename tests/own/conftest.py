import shutil
from pathlib import Path

import pybullet_data
import pytest

from residual_rl.config import project
from tests.support import command

ROBOTS = Path(pybullet_data.getDataPath())


@pytest.fixture(scope="session")
def kuka(tmp_path_factory):
    """A new project. Do not change it."""
    parent = tmp_path_factory.mktemp("own")
    done = command("new", "arm", f"model={ROBOTS / 'kuka_iiwa/model.urdf'}", cwd=parent)
    assert done.returncode == 0, done.stderr
    return parent / "arm"


@pytest.fixture
def inside(kuka, tmp_path, monkeypatch):
    """A copy of that project, which this process takes as its own."""
    folder = shutil.copytree(kuka, tmp_path / "my projéct")
    monkeypatch.setenv(project.VARIABLE, str(folder))
    monkeypatch.syspath_prepend(folder)
    return folder
