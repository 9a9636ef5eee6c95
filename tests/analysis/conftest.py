import shutil
from pathlib import Path

import pytest

from residual_rl.config import project


@pytest.fixture
def crane(tmp_path, monkeypatch):
    """A copy of a small project whose controller has phases. This process takes it as its own."""
    folder = shutil.copytree(Path(__file__).parent / "crane", tmp_path / "crane")
    monkeypatch.setenv(project.VARIABLE, str(folder))
    monkeypatch.syspath_prepend(folder)
    return folder
