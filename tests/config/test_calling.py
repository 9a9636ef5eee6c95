"""Controllers that take the environment, or `info`."""

import numpy as np
import pytest

import residual_rl
from residual_rl import UserError
from residual_rl.analysis.scoring import score
from tests.source.support import commands, pendulum, write
from tests.support import seeds

MINE = """
import gymnasium
import numpy as np

def first(env, s):
    return env.unwrapped.max_torque * env.dt

def last(s, *, env):
    return 0.05 * env.action_space.high

class Built:
    def __init__(self, env):
        self.size = env.unwrapped.max_torque

    def __call__(self, s):
        return 0.05 * self.size

def peeking(env, s):
    return env.unwrapped.state[0]

class Sled(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-9, 9, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        self.x = 0.0
        return np.float32([self.x]), {"goal": 0.5, "label": "start"}

    def step(self, action):
        self.x += float(action[0])
        return np.float32([self.x]), self.x, False, False, {"bumped": self.x > 0.6, "extra": 1.0}

class Informed:
    def reset(self, ob, info):
        self.goal = info["goal"]

    def __call__(self, ob, info):
        return [-self.goal if info.get("bumped", False) else self.goal]

def roundabout(ob, info):
    return [info.get("ex" + "tra", 0.0)]
"""
SLED = {"id": "mine.py:Sled", "episode_steps": 4}


@pytest.fixture
def mine(tmp_path):
    write(tmp_path, mine=MINE)
    return tmp_path


@pytest.mark.parametrize("name", ["first", "last", "Built"])
def test_the_environments_constants_are_supplied(mine, name):
    assert commands(pendulum(mine, f"mine.py:{name}")) == pytest.approx([0.1] * 12)


def test_the_simulators_state_is_not(mine):
    with pytest.raises(UserError, match=r"env\.state, which is no constant"):
        commands(pendulum(mine, "mine.py:peeking"))


def test_what_it_reads_of_info_becomes_a_reading(mine):
    experiment = pendulum(mine, "mine.py:Informed", **SLED)
    assert experiment.task.info_keys == ("bumped", "goal")
    env = experiment.simulate(2, "gymnasium", 1)
    scores = score(env, experiment.base_controller_spec(), None, seeds(2))
    assert scores.returns.tolist() == [0.5 + 1.0 + 0.5 + 1.0] * 2
    policy = residual_rl.Policy(experiment.base_controller_spec(), None)
    assert policy((np.zeros(1), {"goal": 0.25, "label": "mine"})) == [0.25]
    assert policy((np.zeros(1), {"bumped": True})) == [-0.25]


def test_an_entry_that_is_no_reading_is_never_taken_for_absent(mine):
    experiment = pendulum(mine, "mine.py:roundabout", **SLED)
    with pytest.raises(UserError, match=r"env\.info_keys=\[extra\]"):
        score(
            experiment.simulate(1, "gymnasium", 1),
            experiment.base_controller_spec(),
            None,
            seeds(1),
        )
    with pytest.raises(UserError, match="only numbers"):
        pendulum(mine, "mine.py:roundabout", **SLED, info_keys=["label"])
