import numpy as np
import pytest

from residual_rl.analysis.playing import play
from residual_rl.core.controller import Controller
from tests.support import experiment, seeds, started


def trajectory(one, env, batch):
    controller = Controller(one.base_controller_spec(), env.count)
    return np.array([env.observation for _ in play(env, controller, batch)])


@pytest.mark.parametrize("name", ["push", "door"])
def test_an_episode_depends_on_its_seed_alone(name):
    one = experiment(name)
    expected = trajectory(one, one.simulate(6, "mujoco", 1), seeds(6))
    env = one.simulate(6, "mujoco", 3)
    np.testing.assert_array_equal(trajectory(one, env, seeds(6)), expected)
    np.testing.assert_array_equal(trajectory(one, env, seeds(6)[::-1]), expected[:, ::-1])
    alone = trajectory(one, one.simulate(1, "mujoco", 1), seeds(6)[4:5])
    np.testing.assert_array_equal(alone[:, 0], expected[:, 4])


@pytest.mark.parametrize("speed", [np.nan, 1e12])
def test_a_diverged_simulation_ends_its_own_episode_only(speed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env, idle = started(experiment(), 4, threads=2), np.zeros((4, 4))
    env.engine._qvel[2] = speed
    outcome = env.step(idle)
    assert outcome.diverged.tolist() == outcome.truncated.tolist() == [False, False, True, False]
    assert np.isfinite(env.observation).all() and np.isfinite(outcome.reward).all()
    env.reset(outcome.ended, seeds(1))
    assert not env.step(idle).ended.any()
    assert not list(tmp_path.iterdir())


def test_an_ended_episode_keeps_its_final_observation():
    env = started(experiment(episode_steps=2))
    forward = np.array([[1.0, 0, 0, 0]])
    assert [env.step(forward).truncated[0] for _ in range(2)] == [False, True]
    final = env.observation.copy()
    assert env.step(forward).reward[0] == 0
    np.testing.assert_array_equal(env.observation, final)
