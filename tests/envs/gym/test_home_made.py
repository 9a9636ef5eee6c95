"""Environments and controllers as people write them. Each is held to a plain loop's return."""

import gymnasium
import numpy as np
import pytest
import torch

from residual_rl import UserError
from residual_rl.analysis.scoring import score
from residual_rl.config import project
from residual_rl_envs.gym.conforming import conforming
from tests.support import experiment, seeds

STEPS = 50
CODE = """
import gymnasium as gym
import numpy as np
import torch

class Sled(gym.Env):
    dt = 0.05
    observation_space = gym.spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = gym.spaces.Box(-1.0, 1.0, (1,), np.float64)

    def __init__(self, returns="o, r, False, False, {}", starts="o, {}"):
        self.returns, self.starts = compile(returns, "", "eval"), starts

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([0.8, 0.0])
        return eval(self.starts, globals(), {"o": self.state.copy()})

    def step(self, action):
        self.state[1] += self.dt * (3.0 * action[0] - 0.5)
        self.state[0] += self.dt * self.state[1]
        return eval(self.returns, globals(), {"o": self.state.copy(), "r": -abs(self.state[0])})

class NoSeed(Sled):
    def reset(self):
        return super().reset()

class NoOptions(Sled):
    def reset(self, seed=None):
        return super().reset(seed=seed)

class NeedsGoal(Sled):
    def reset(self, goal):
        return super().reset()

class NoSpaces(gym.Env):
    pass

def limited():
    return gym.wrappers.TimeLimit(NoSeed("o, r, False, None"), 100)

def spring(observation):
    return [-2.0 * observation[0] - observation[1]]

def network(observation):
    weights = torch.tensor([[-2.0, -1.0]], requires_grad=True)
    return weights @ torch.as_tensor(observation, dtype=torch.float32)

def listed(observation):
    return [network(observation)[0]]

def chunk(observation):
    return network(observation[:2])[None]

class Summing:
    total = 100.0

    def reset(self):
        self.total = 0.0

    def __call__(self, observation):
        self.total += 0.05 * observation[0]
        return [spring(observation)[0] - self.total]

class TakesOptions(Summing):
    def reset(self, *more, **options):
        self.total = 0.0

class TakesObservation(Summing):
    def reset(self, first_obs):
        self.total = first_obs[0] - 0.8

class NeedsSeed(Summing):
    def reset(self, seed):
        self.total = 0.0

instance = Summing()
method = Summing().__call__
"""


@pytest.fixture(autouse=True)
def own_code(tmp_path, monkeypatch):
    (tmp_path / "sled.py").write_text(CODE)
    monkeypatch.setenv(project.VARIABLE, str(tmp_path))


def by_hand(summing=0.0):
    position, speed, total, earned = 0.8, 0.0, 0.0, 0.0
    for _ in range(STEPS):
        total += summing * position
        speed += 0.05 * (3.0 * np.clip(-2.0 * position - speed - total, -1, 1) - 0.5)
        position += 0.05 * speed
        earned -= abs(position)
    return pytest.approx([earned] * 2, abs=1e-4)


def returns_of(env="Sled", base="spring", settings=None, **options):
    names = {"id": f"sled.py:{env}", "base": f"sled.py:{base}", **(settings or {})}
    one = experiment("gym", {}, episode_steps=STEPS, options=options, **names)
    return score(
        one.simulate(1, "gymnasium", 1), one.base_controller_spec(), None, seeds(2)
    ).returns


@pytest.mark.parametrize(
    "written",
    [
        {},
        {"env": "NoSeed"},
        {"env": "NoOptions"},
        {"env": "limited"},
        {"starts": "o"},
        {"starts": "tuple(o)"},
        {"starts": "o, None"},
        {"returns": "o, r, False, {}"},
        {"returns": "[list(o), r, 0, 0, None]"},
        {"returns": "o, np.array([r]), np.array([False]), [[0]], {}"},
        {"returns": "[*(torch.tensor(x, requires_grad=True) for x in (o, r, 0.0)), np.False_, {}]"},
    ],
    ids=str,
)
def test_an_environment_with_one_meaning_gives_its_return(written):
    assert returns_of(**written) == by_hand()


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ({"env": "NeedsGoal"}, r"declare it as reset\(self, \*, seed"),
        ({"env": "NoSpaces"}, "needs an observation_space"),
        ({"starts": "None"}, "reset returned no observation"),
        ({"returns": "o, r, False"}, "must return five values"),
        ({"returns": "None"}, "must return five values"),
        ({"returns": "o, r, False, False"}, "a dictionary last"),
        ({"returns": "o, o, False, False, {}"}, "as its reward; return one number"),
        ({"returns": "o, None, False, False, {}"}, "None as its reward"),
        ({"returns": "o, r, o > 5, False, {}"}, "as its terminated; return True or False"),
        ({"returns": "o, False, r, False, {}"}, "as its terminated"),
        ({"returns": "o, r, False, 'no', {}"}, "as its truncated"),
        ({"base": "NeedsSeed"}, "NeedsSeed.reset needs seed"),
    ],
    ids=str,
)
def test_any_other_is_refused_with_the_cause(written, cause):
    with pytest.raises(UserError, match=cause):
        returns_of(**written)


@pytest.mark.parametrize(
    "base", ["Summing", "TakesOptions", "TakesObservation", "instance", "method"]
)
def test_a_controller_is_reset_before_each_episode(base):
    assert returns_of(base=base) == by_hand(summing=0.05)


@pytest.mark.parametrize("base", ["network", "listed", "chunk"])
def test_a_controller_may_return_tensors(base):
    assert returns_of(base=base) == by_hand()


def test_a_frozen_policy_may_return_tensors():
    assert returns_of(base="chunk", settings={"base_chunks": {"steps": 1}}) == by_hand()


class Older(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(0.0, 1.0, (1,))

    def reset(self):
        return self.np_random.random(1)

    def step(self, action):
        return action, torch.ones(1), True, {"TimeLimit.truncated": bool(action[0])}


def test_a_registered_environment_of_the_older_interface_follows_its_seed_and_its_time_limit():
    spec = gymnasium.envs.registration.EnvSpec("Older-v0", Older, max_episode_steps=9)
    env = conforming(gymnasium.make(spec, disable_env_checker=True))
    assert env.reset(seed=3)[0] == np.random.default_rng(3).random(1)
    assert env.step([0])[1:4] == (1.0, True, False)
    assert env.step([1])[1:4] == (1.0, False, True)
