"""Files that a release wrote. Never regenerate them: add a folder for each new format version."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import residual_rl
from residual_rl.config.base_params import apply_base_params
from residual_rl.config.randomization_file import read_randomization
from residual_rl.config.run import Run
from residual_rl.config.run_config import RunConfig
from residual_rl.data.demonstrations.fitting import fitted
from residual_rl.data.demonstrations.sources import read_demonstrations
from residual_rl.storage import manifest
from residual_rl.storage.estimator import onnx_estimator
from residual_rl.training.image_sets import read_set
from residual_rl.training.trainer import Training
from tests.support import experiment

HERE = Path(__file__).parent
RUNS = ["v1/push_ppo", "v1/door_td3", "v1/reach_gru", "v1/reach_ppod"]


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_still_gives_its_recorded_commands(run):
    policy, episode = residual_rl.load(HERE / run, "latest"), np.load(HERE / f"{run}_episode.npz")
    commands = [policy(observation) for observation in episode["observations"]]
    np.testing.assert_allclose(commands, episode["commands"], atol=1e-5)


@pytest.mark.parametrize("run", RUNS)
def test_a_stored_run_still_resumes(run, tmp_path):
    shutil.copytree(HERE / run, tmp_path / "run")
    stored = Run.open(tmp_path / "run")
    longer = RunConfig.from_config(stored.config.to_config() | {"steps": 300}, stored.path)
    training = Training(Run(stored.path, longer))
    training.restore()
    assert training.finish()["steps"] == 300
    assert training.history.rows[1]["steps"] == stored.config.steps


def test_stored_base_parameters_still_apply():
    tuned = apply_base_params(experiment(), str(HERE / "v1" / "push_tuned.yaml"))
    assert tuned.settings.base_params["push_gain"] == 14.59


@pytest.mark.parametrize("name", ["reach_demos", "reach_minari", "converted.jsonl"])
def test_stored_demonstrations_still_fit_their_task(name):
    first = fitted(
        next(read_demonstrations(HERE / "v1" / name, print)), experiment("reach").task, 1
    )
    lines = (HERE / "v1/reach_demos/episode_0001.jsonl").read_text().splitlines()
    *steps, final, end = map(json.loads, lines[1:])
    assert first.action.tolist() == [step["command"] for step in steps]
    assert first.observation["observation"][-1].tolist() == final["observation"]
    assert first.returned == end["end"]["returns"]


def test_stored_images_an_estimator_and_a_policy_with_eyes_still_give_their_answers():
    task = experiment("biased_push")
    images = read_set(HERE / "v1/images.safetensors", task)
    estimate = onnx_estimator(
        HERE / "v1/estimator.onnx", task.camera_settings(), task.spec.observation
    )
    np.testing.assert_allclose(
        estimate(images.image, images.known), [[0.07775, 0.06888]], atol=1e-5
    )
    design, actor, _ = Run.open(HERE / "v1/push_pixels").policy()
    features = np.r_[np.ones(design.features.size), manifest.test_image(design, 0).ravel()]
    residual = actor(features[None].astype(np.float32))
    np.testing.assert_allclose(residual, [[-0.025679, -0.004613, -0.013093]], atol=1e-5)


def test_a_stored_randomization_still_applies():
    terms = read_randomization(HERE / "v1/fitted.yaml")
    assert terms["friction"].support == pytest.approx((0.643, 0.904), abs=1e-3)
