"""A user's own code: as Python objects, and as projects that share a process."""

import os
import shutil
import sys
from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest

import residual_rl
from residual_rl import UserError, api
from residual_rl.config.project import VARIABLE
from residual_rl.toolkit import ModelTask
from tests.manual import ROOT

ARM = ROOT / "examples/arm.urdf"
TINY = {
    "steps": 64,
    "algo": {"envs": 2, "hidden": [8]},
    "normalization": "none",
    "evaluation": {"times": 1, "episodes": 2, "final_episodes": 2},
}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Echo(gymnasium.Env):
    """Each step's reward is its action."""

    observation_space = action_space = gymnasium.spaces.Box(-10, 10, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action[0]), False, False, {}


class Counter:
    def __init__(self):
        self.count = 0

    def __call__(self, observation):
        self.count += 1
        return [self.count]


def two(observation):
    return [2.0]


@pytest.mark.parametrize(
    ("base", "expected"),
    [(two, 6), (lambda seen: [1.0], 3), (Counter, 6), (Counter(), 6), (Counter().__call__, 6)],
)
def test_each_episode_gets_a_controller_of_its_own(base, expected):
    score = api.evaluate(env={"id": Echo, "episode_steps": 3}, base=base, episodes=5)
    assert score.mean_return == expected


def test_a_file_called_objects_is_code_like_any_other(tmp_path):
    code = "n = 0\ndef count(seen):\n    global n\n    n += 1\n    return [n]\n"
    (tmp_path / "objects.py").write_text(code)
    env = {"id": Echo, "episode_steps": 3, "base": "objects.py:count"}
    assert api.evaluate(env=env, episodes=5).mean_return == 6


def test_a_function_that_would_share_its_state_is_refused():
    count = 0

    def counting(observation):
        nonlocal count
        count += 1
        return [count]

    with pytest.raises(UserError, match="keeps state in 'count'"):
        api.evaluate(env={"id": Echo, "episode_steps": 3}, base=counting)


@pytest.mark.parametrize(
    ("env", "message"),
    [(Echo, "no time limit"), (Echo(), "a function that makes one"), (lambda: 3, "gymnasium.Env")],
)
def test_a_factory_that_will_not_do_is_refused(env, message):
    with pytest.raises(UserError, match=message):
        api.evaluate(env=env)


def test_a_stored_run_needs_its_objects_again_or_a_file_that_defines_them(tmp_path):
    run = api.train(env={"id": Echo, "episode_steps": 3}, base=two, **TINY)
    expected = api.evaluate(run=run, episodes=2).mean_return
    with pytest.raises(UserError, match=r"objects=\[Echo\]"):
        residual_rl.load(run.path)
    assert api.evaluate(run=run.path, objects=[Echo, two], episodes=2).mean_return == expected
    (tmp_path / "objects.py").write_text("from tests.api.test_projects import Echo, two\n")
    assert api.evaluate(run=run.path, project=tmp_path, episodes=2).mean_return == expected


def test_a_task_class_trains_and_reaches_the_simulated_robots_process():
    @dataclass(frozen=True)
    class Stay(ModelTask):
        def draw_goal(self, draws):
            return draws.uniform("goal", 3)

        def reward_of(self, truth):
            return np.full(len(truth), 2.0)

        def succeeded(self, truth):
            return np.ones(len(truth), bool)

    run = api.train(env=Stay(model=str(ARM), episode_seconds=0.2), **TINY)
    assert run.base.mean_return == 10
    bundle = api.export(run=run, episodes=2)
    trial = api.rollout(bundle=bundle, robot="sim", episodes=1, guards={"sensor_timeout_s": 2})
    assert trial.mean_return == 10


def with_reward(folder, reward):
    """Make a project's every step earn a number that its own module, helper.py, gives."""
    (folder / "helper.py").write_text(f"REWARD = {reward}\n")
    with (folder / "task.py").open("a") as task:
        task.write(
            "\nimport helper\nReach.reward_of = lambda _, t: np.full(len(t), helper.REWARD)\n"
        )


def test_two_projects_share_a_process_and_an_edit_counts_from_the_next_call(tmp_path, monkeypatch):
    one = api.new(out="one/arm", model=ARM).path
    other = shutil.copytree(one, tmp_path / "other")
    with_reward(one, 1.0), with_reward(other, 2.0)
    path = list(sys.path)

    def earned(**where):
        return api.evaluate(env="arm", episodes=1, **where).mean_return / 50

    assert [earned(project=folder) for folder in (one, other, one)] == [1, 2, 1]
    task = one / "task.py"
    task.write_text(task.read_text().replace("helper.REWARD", "-helper.REWARD"))
    assert earned(project=one) == -1
    (one / "helper.py").write_text("REWARD = 30.0\n")
    assert earned(project=one) == -30
    assert sys.path == path and "helper" not in sys.modules and VARIABLE not in os.environ
    with pytest.raises(UserError, match="unknown env 'arm'"):
        earned()
    monkeypatch.setenv(VARIABLE, str(other))
    assert (earned(), earned(project=one)) == (2, -30)
