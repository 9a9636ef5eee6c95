"""Every learner trains, resumes to the same weights, and exports."""

import gymnasium
import numpy as np
import pytest
import torch

import residual_rl
from residual_rl.config.run import Run
from residual_rl.deploy.exporting import build_bundle, write_bundle
from residual_rl.training.trainer import Training
from tests.support import run_config

SHORT = {"episode_steps": 8}
CARTPOLE = {"env": "gym", "options": {"id": "CartPole-v1", "episode_steps": 20}}
PIXELS = {"env": "biased_push", "pixels": True, "normalization": "none", "steps": 96}
CASES = [
    *((algo, {}, {}) for algo in ("a2c", "trpo", "reinforce", "random", "sarsa")),
    ("ppo", {"recurrent": "gru", "popart": True, "schedules": {"bound": {"start": 0.2}}}, {}),
    ("a2c", {"recurrent": "lstm"}, {"base": "none"}),
    ("rlpd", {"updates_per_step": 0.05, "priority_exponent": 0.6}, {}),
    ("ddpg", {"noise": "mixed", "popart": True}, {}),
    ("dqn", {"exploration": "parameter", "updates_per_step": 0.05}, CARTPOLE),
    ("ppo", {"envs": 2, "rollout_steps": 8}, PIXELS),
    ("td3", {"envs": 2, "replay_size": 200, "updates_per_step": 0.1}, PIXELS),
    ("sac", {"envs": 2, "replay_size": 200, "updates_per_step": 0.1}, PIXELS),
]


@pytest.mark.parametrize(("algo", "settings", "changes"), CASES)
def test_it_resumes_and_its_bundle_gives_its_commands(tmp_path, request, algo, settings, changes):
    if changes is PIXELS:
        request.getfixturevalue("opengl")
    changes = {"env": "reach", "options": SHORT, "steps": 960, "normalization": "none", **changes}
    config = run_config(algo, algo_settings=settings, **changes)
    whole, broken = (Training(Run(tmp_path / name, config)) for name in ("whole", "broken"))
    for folder in (whole.run.path, broken.run.path, tmp_path / "bundle"):
        folder.mkdir()
    whole.finish()
    iterate = broken._iterate
    broken._iterate = lambda most: 1 / 0 if len(broken.history.rows) > 1 else iterate(most)
    with pytest.raises(ZeroDivisionError):
        broken.finish()
    resumed = Training(Run.open(broken.run.path))
    resumed.restore()
    resumed.finish()
    for name, value in whole.learner.networks.state_dict().items():
        assert torch.equal(resumed.learner.networks.state_dict()[name], value), name
    assert algo == "random" or whole.learner.actor.head.weight.any()

    write_bundle(tmp_path / "bundle", *build_bundle(whole.run, "latest", 2, 1))
    trained, exported = (
        residual_rl.load(whole.run.path, "latest"),
        residual_rl.load(tmp_path / "bundle"),
    )
    if changes["env"] == "gym":
        env = gymnasium.make("CartPole-v1")
    else:
        name = changes["env"].title().replace("_", "")
        env = gymnasium.make(f"ResidualRL/{name}-v0", pixels=config.settings.pixels)
    observation, _ = env.reset(seed=0)
    for _ in range(5):
        np.testing.assert_allclose(exported(observation), sent := trained(observation), atol=1e-5)
        observation, *_ = env.step(sent)
