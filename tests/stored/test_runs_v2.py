"""Runs of the full recipe, as version 2 stores them. Never regenerate them."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import residual_rl
from residual_rl import api
from residual_rl.config.run import Run

HERE = Path(__file__).parent
RUNS = {"v2/reach_predictor": "predictor", "v2/reach_trim": "trim"}


@pytest.mark.parametrize(("run", "part"), RUNS.items())
def test_a_stored_run_still_gives_its_recorded_commands(run, part):
    assert getattr(Run.open(HERE / run).config.record.adaptation, part) is not None
    policy, episode = residual_rl.load(HERE / run, "latest"), np.load(HERE / f"{run}_episode.npz")
    commands = [policy(observation) for observation in episode["observations"]]
    np.testing.assert_allclose(commands, episode["commands"], atol=1e-5)


@pytest.mark.parametrize(("run", "part"), RUNS.items())
def test_a_stored_run_still_resumes_and_keeps_its_stages(run, part, tmp_path):
    result = api.train(resume=shutil.copytree(HERE / run, tmp_path / "run"), steps=1760)
    assert result.steps == 1760 and {stage.name: stage.kept for stage in result.stages}[part]


def test_a_run_of_version_1_is_one_of_the_residual_alone():
    config = Run.open(HERE / "v1/push_ppo").config
    assert config.settings.recipe == "residual" and not config.settings.deadline


def test_a_fine_tuned_run_goes_on_from_its_stored_episode(tmp_path):
    folder = shutil.copytree(HERE / "v2/reach_finetuned", tmp_path / "run")
    first = (folder / "rollout/episode_0001.jsonl").read_bytes()
    result = api.finetune(resume=folder, minutes=0.1)
    assert result.robot_episodes > 1 and not result.improved
    assert (folder / "rollout/episode_0001.jsonl").read_bytes() == first
