"""Runs and a bundle as version 3 stores them. Never regenerate them."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import residual_rl
from residual_rl import api
from residual_rl.config.plan import Plan
from residual_rl.config.run import Run

HERE = Path(__file__).parent


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(HERE / "projects/swing_v3", tmp_path / "project")


def test_a_run_on_a_jointed_arm_and_its_bundle_still_give_the_recorded_commands():
    episode = np.load(HERE / "v3/reach_servos_episode.npz")
    run = residual_rl.load(HERE / "v3/reach_servos", "latest")
    bundle = residual_rl.load(HERE / "v3/reach_bundle")
    for policy in (run, bundle):
        commands = [policy(observation) for observation in episode["observations"]]
        np.testing.assert_allclose(commands, episode["commands"], atol=1e-5)


def test_that_run_still_resumes_and_keeps_what_its_retuning_changed(tmp_path):
    folder = shutil.copytree(HERE / "v3/reach_servos", tmp_path / "run")
    assert api.train(resume=folder, steps=3424).steps == 3424
    (change,) = Run.open(folder).config.record.changes
    assert (change.name, change.before, change.after) == ("gain", 30, 15)


def test_a_run_scores_as_it_did_before_and_after_its_patch_is_applied(project, tmp_path):
    run = HERE / "v3/swing_patched"
    settings = {"run": run, "project": project, "episodes": 4, "threads": 1}
    before = api.evaluate(**settings, out=tmp_path / "before.json")
    subprocess.run(["git", "apply", run / "tuned.patch"], cwd=project, check=True)
    assert "cos > 0.35" in (project / "swing_up.py").read_text()
    after = api.evaluate(**settings, out=tmp_path / "after.json")
    assert before.mean_return == after.mean_return == pytest.approx(-205.644042, abs=1e-3)


def test_the_plan_of_a_time_limit_can_still_be_repeated():
    plan = Plan.to_repeat(HERE / "v3/swing_patched")
    assert (plan.episodes, plan.final_episodes, plan.skipped) == (16, 32, ("trim",))
