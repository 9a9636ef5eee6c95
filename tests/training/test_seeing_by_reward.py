"""An encoder that learns from the critics' loss alone, and the images that it can start from."""

import numpy as np
import pytest
import torch

from residual_rl import UserError, api
from residual_rl.config.run import Run
from residual_rl.learn.networks.image_encoder import shifted
from residual_rl.training.trainer import Training
from tests.support import run_config

SEEING = {"pixels": True, "privileged_critic": False, "normalization": "none"}
TASK = {"name": "biased_push", "episode_steps": 6}


def test_a_shift_is_a_crop_of_the_padded_image():
    images, moves = np.random.default_rng(0).random((2, 5, 5, 3)), np.array([[1, -2], [0, 2]])
    moved = shifted(torch.tensor(images).flatten(1), (5, 5, 3), moves).reshape(images.shape)
    for image, got, (down, across) in zip(images, moved, moves, strict=True):
        padded = np.pad(image, [(2, 2), (2, 2), (0, 0)], mode="edge")
        np.testing.assert_array_equal(got, padded[2 - down : 7 - down, 2 - across : 7 - across])


def test_the_critics_loss_alone_moves_the_convolutions(tmp_path, opengl):
    learner = {"envs": 2, "updates_per_step": 0.2, "batch_size": 8}
    config = run_config("td3", "biased_push", learner, {"episode_steps": 6}, steps=48, **SEEING)
    training = Training(Run(tmp_path, config))
    first = training.learner.actor.image_encoder.convolutions[0].weight
    before = first.detach().clone()
    training.finish()
    assert not torch.equal(first, before)
    assert "seeing_loss" not in (tmp_path / "metrics.csv").read_text()


def test_a_replay_starts_from_the_images_of_demonstrations(tmp_path, opengl):
    few = {"times": 1, "episodes": 2, "final_episodes": 2}
    settings = {"env": TASK, "steps": 0, "evaluation": few, "threads": 1, **SEEING}
    settings["algo"] = {"name": "td3", "envs": 2, "hidden": [8]}
    for images in (False, True):
        api.demos(env=TASK, record="base", episodes=1, images=images, out=tmp_path / str(images))
    with pytest.raises(UserError, match="holds no images"):
        api.train(logs=tmp_path / "False", out=tmp_path / "blind", **settings)
    run = api.train(logs=tmp_path / "True", out=tmp_path / "run", **settings)
    kept = Run.open(run.path).checkpoint("latest")["loop"]["replay"]["rows"]["image"]
    assert kept.shape[1] == 64 * 64 * 6 and kept[0].std() > 10 and (kept[0] != kept[5]).any()
