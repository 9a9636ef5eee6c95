import numpy as np
import pytest
import torch

from residual_rl.learn.inputs import Inputs
from tests.support import command, experiment, read, started

pytestmark = pytest.mark.usefixtures("opengl")


def block_column(images):
    """The block is the darkest thing, and bluish."""
    red, _, blue = np.moveaxis(images[..., :3].astype(int), -1, 0)
    block = (blue < 60) & (blue > 1.3 * red) & (blue > 12)
    return (block.sum(axis=1) @ np.arange(64)) / np.maximum(block.sum(axis=(1, 2)), 1)


def test_an_image_follows_its_episodes_seed_and_scoring_has_other_textures():
    one = experiment("biased_push")
    images = started(one, 3).image()
    np.testing.assert_allclose(started(one, 1).image()[0].astype(int), images[0], atol=1)
    unseen = started(one.for_scoring(), 3).image()
    for other in (images[::-1][:1], unseen[:1]):
        assert np.abs(images[:1].astype(int) - other).mean() > 10


def test_the_mirror_flips_the_image_as_it_flips_the_scene():
    one = experiment("biased_push", {}).with_vision(perturbation_m=0.0, perturbation_rad=0.0)
    env, controller_spec = started(one, 12), one.controller_spec(0, pixels=True)
    inputs, image = Inputs(controller_spec, env.parameter_layout, True, True), env.image().copy()
    features = np.hstack([np.zeros((12, controller_spec.features.size)), image.reshape(12, -1)])
    state = torch.tensor(inputs.state(features, env.truth, env.parameters))
    flipped = inputs.transformed_states(state, 1).numpy()
    in_view = read(env, "object_from_grip.x")[:, 0] > 0
    env.place(flipped[:, inputs.feature_size :].astype(float))
    found = block_column(flipped[:, inputs.pixels].reshape(image.shape))[in_view]
    assert np.ptp(found) > 10
    np.testing.assert_allclose(block_column(env.image())[in_view], found, atol=1.0)


def test_an_estimator_trains_from_stored_images_and_takes_the_sensors_place(tmp_path):
    task = ["+env=door", "env.episode_steps=6", "count=64", "updates=30", "threads=1"]
    assert (done := command("see", *task, "out=a", cwd=tmp_path)).returncode == 0, done.stderr
    done = command("see", *task, "images=a/images.safetensors", "out=b", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    files = [tmp_path / name / "estimator.onnx" for name in "ab"]
    assert files[0].read_bytes() == files[1].read_bytes()
    vision = {**experiment("door").to_config()["env"]["vision"], "estimator": str(files[0])}
    env = started(experiment("door", {}, vision=vision), 4)
    error = read(env, "handle_position", "observation") - read(env, "handle_position")
    assert 1e-3 < np.abs(error).max() < 0.5
    derived = read(env, "handle_from_grip", "observation") - read(env, "handle_from_grip")
    np.testing.assert_allclose(derived, error, atol=1e-9)
