import contextlib
import json

import numpy as np
import pytest
import torch

import residual_rl
from residual_rl.analysis.playing import play
from residual_rl.config.run import Run
from residual_rl.core.controller import Controller
from residual_rl.training.trainer import Training
from tests.support import TASKS, run_config, seeds


def training(path, **changes):
    path.mkdir(exist_ok=True)
    return Training(Run(path, run_config(**changes)))


@pytest.mark.parametrize("algo", ["ppo", "ddpg", "td3"])
def test_an_untrained_policy_is_exactly_the_base(tmp_path, algo):
    trainer = training(tmp_path, algo=algo, steps=0)
    result = trainer.finish()
    assert result["residual"] == result["base"]
    experiment, policy = trainer.run.config.experiment, residual_rl.load(tmp_path)
    env = experiment.simulate(4, "mujoco", 1)
    env.reset(np.ones(4, dtype=bool), seeds(4))
    observation = env.observation
    for _, decision, _ in play(env, Controller(experiment.base_controller_spec(), 4), seeds(4)):
        np.testing.assert_array_equal(policy(observation), decision.asked.astype(np.float32))
        observation = env.observation


@pytest.mark.parametrize(("algo", "env"), [("ppo", "push"), ("ddpg", "push"), ("td3", "door")])
def test_a_resumed_run_ends_with_the_weights_of_an_uninterrupted_one(tmp_path, algo, env):
    changes = {"algo": algo, "env": env, "steps": 2000}
    whole = training(tmp_path / "whole", **changes)
    whole.finish()

    broken = training(tmp_path / "broken", **changes)
    iterate = broken._iterate

    def interrupted(most_steps):
        if most_steps < 700:
            raise KeyboardInterrupt
        return iterate(most_steps)

    broken._iterate = interrupted
    with pytest.raises(KeyboardInterrupt):
        broken.finish()
    resumed = training(tmp_path / "broken", **changes, threads=2)
    resumed.restore()
    assert 0 < resumed._collector.steps < 2000
    resumed.finish()
    for name, value in whole.learner.networks.state_dict().items():
        assert torch.equal(resumed.learner.networks.state_dict()[name], value), name


@pytest.mark.parametrize("algo", ["ppo", "td3"])
def test_a_nan_in_one_simulation_is_counted_and_never_reaches_the_learner(tmp_path, algo):
    trainer = training(tmp_path, algo=algo)
    iterate = trainer._iterate

    def poisoned(most_steps):
        trainer._collector.env.engine._qvel[3] = np.nan
        return iterate(most_steps)

    trainer._iterate = poisoned
    assert trainer.finish()["diverged"] == {"ppo": 17, "td3": 20}[algo]
    assert all(value.isfinite().all() for value in trainer.learner.networks.state_dict().values())


@pytest.mark.parametrize("normalization", ["running", "fixed", "none"])
def test_only_a_running_normalizer_moves_in_training(tmp_path, normalization):
    trainer = training(tmp_path, normalization=normalization)
    trainer.finish()
    first, last = (trainer.run.checkpoint(at)["actor"]["normalizer.count"] for at in (0, "latest"))
    assert (first > 0, last > first) == (normalization != "none", normalization == "running")


@pytest.mark.parametrize(("steps", "seen"), [(0, 8 * 50), (1600, 1600), (50_000, 10_000)])
def test_the_normalizers_first_rollouts_shrink_with_the_run_to_an_episode_each(
    tmp_path, steps, seen
):
    trainer = training(tmp_path, steps=steps)
    observed = []
    trainer.learner.observe = observed.append

    def stop(most_steps):
        raise KeyboardInterrupt

    trainer._iterate = stop
    with contextlib.suppress(KeyboardInterrupt):
        trainer.finish()
    assert sum(map(len, observed)) == seen


def test_the_critic_alone_sees_the_drawn_parameters(tmp_path):
    inputs = training(tmp_path).learner.inputs
    state = inputs.state(
        np.zeros((1, inputs.feature_size)), np.zeros((1, 31)), np.full((1, 4), 7.0)
    )
    assert (state[0, -4:] == 7).all() and not inputs.features(state).any()
    plain = training(tmp_path, privileged_critic=False).learner.inputs
    assert plain.state_size == plain.feature_size


@pytest.mark.parametrize(("name", "options"), TASKS[:-2])
def test_every_task_trains(tmp_path, name, options):
    short = {
        "trifinger": {"episode_seconds": 1, "scoring_seconds": 1},
        "walker": {"episode_seconds": 1},
    }
    changes = {"steps": 400, "normalization": "none", "engine": "mujoco"}
    trainer = training(tmp_path, env=name, options=short.get(name), **changes)
    trainer.finish()
    assert json.loads((tmp_path / "result.json").read_text())["diverged"] == 0
    assert trainer.run.checkpoint("latest")["actor"]["head.weight"].any()
