"""Files that a release wrote. Never regenerate them: add a folder for each new format version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import residual_rl
from residual_rl.runs.base_params import apply_base_params
from tests.support import command, problem

HERE = Path(__file__).parent
RUNS = ["v1/push_ppo", "v1/door_td3"]


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_still_gives_its_recorded_commands(run):
    policy, episode = residual_rl.load(HERE / run, "latest"), np.load(HERE / f"{run}_episode.npz")
    commands = [policy(observation) for observation in episode["observations"]]
    np.testing.assert_allclose(commands, episode["commands"], atol=1e-5)


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_still_resumes(run, tmp_path):
    shutil.copytree(HERE / run, tmp_path / "run")
    done = command("train", "resume=run", "steps=300", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "run" / "result.json").read_text())["steps"] == 300


def test_stored_base_parameters_still_apply():
    tuned = apply_base_params(problem(), str(HERE / "v1" / "push_tuned.yaml"))
    assert tuned.settings.base_params["push_gain"] == 14.59
