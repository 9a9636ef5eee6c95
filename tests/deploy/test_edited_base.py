"""A parameter that the user lowers in their own file after training."""

import re
import shutil

import numpy as np
import pytest

from residual_rl import UserError, api, read_log
from tests.deploy.bench import edit_manifest


@pytest.fixture
def project(arm, tmp_path):
    return shutil.copytree(arm, tmp_path / "mine")


def edit(file, pattern, new):
    text, count = re.subn(pattern, new, file.read_text(), count=1)
    assert count
    file.write_text(text)


def fastest(project, out, mode="shadow"):
    """The greatest speed that a joint's target is given, in rad/s."""
    robot = {"name": "sim", "real_time": False}
    settings = {"robot": robot, "mode": mode, "episodes": 1, "project": project, "out": out}
    api.rollout(bundle=project / "position", **settings)
    steps = read_log(out / "episode_0001.jsonl")["steps"]
    commands = [step["asked"] for step in steps if "command" in step]
    return np.abs(np.diff(commands, axis=0)).max() / 0.04


@pytest.mark.parametrize(
    ("file", "pattern", "new"),
    [
        ("base.py", r"max_speed=[\d.]+", "max_speed=0.05"),
        ("conf/env/mine.yaml", r"\nenv:\n", "\nenv:\n  base_params: {max_speed: 0.05}\n"),
    ],
)
def test_shadow_has_the_new_value_and_the_policy_is_refused(project, tmp_path, file, pattern, new):
    assert fastest(project, tmp_path / "before") > 0.2
    edit(project / file, pattern, new)
    assert fastest(project, tmp_path / "after") == pytest.approx(0.05)
    with pytest.raises(UserError, match=f"{file} has lowered max_speed"):
        fastest(project, tmp_path / "full", "full")


def test_a_bundle_that_has_no_record_of_the_file_gets_the_lower_value_too(project, tmp_path):
    edit_manifest(project / "position", lambda data: data["env"].pop("written_params"))
    edit_manifest(project / "position", lambda data: data.pop("sources"))
    edit(project / "base.py", r"max_speed=[\d.]+", "max_speed=0.05")
    assert fastest(project, tmp_path / "after") == pytest.approx(0.05)
