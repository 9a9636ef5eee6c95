"""Small environments and controllers, each of which invites a false verdict."""

import random
import sys
import time
from typing import ClassVar

import gymnasium as gym
import numpy as np

from residual_rl import api

NO_EXTRAS = {
    "ceilings": False,
    "sweep_episodes": 0,
    "margin_episodes": 0,
    "video": {"episodes": 0},
    "threads": 1,
}


def train(out, env, base, episode_steps, steps=600, settings=None, **options):
    small = {
        "id": env,
        "episode_steps": episode_steps,
        "default_steps": {"on_policy": max(steps, 1)},
        "default_search": {"generations": 18, "population": 8, "episodes": 8},
    }
    quick = {
        "algo": {"envs": 8, "hidden": [16]},
        "evaluation": {"times": 2, "final_episodes": 32},
        "threads": 1,
    }
    more = quick | (settings or {})
    return api.train(env=small | options, base=base, steps=steps, out=out, **more)


class Point(gym.Env):
    """The action is a speed, and the goal is x = 0."""

    observation_space = gym.spaces.Box(-9, 9, (1,), np.float32)
    action_space = gym.spaces.Box(-1, 1, (1,), np.float32)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-1, 1)
        return np.float32([self.x]), {}

    def step(self, action):
        self.x += 0.1 * float(action[0])
        return np.float32([self.x]), -abs(self.x), False, False, {}


class Stiff(Point):
    """Every step costs, and the simulation blows up under a hard command."""

    def step(self, action):
        if abs(action[0]) > 0.5:
            self.x = np.nan
        observation, reward, *rest = super().step(action)
        return observation, reward - 0.5, *rest


class EndsAtGoal(Point):
    def step(self, action):
        observation, reward, *_ = super().step(action)
        return observation, reward, bool(abs(self.x) < 0.05), False, {}


class Lottery(Point):
    def __init__(self):
        self.dice = np.random.default_rng(1)

    def reset(self, seed=None, options=None):
        self.x = self.dice.uniform(-1, 1)
        return np.float32([self.x]), {}


class OwnDice(Point):
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x = random.uniform(-2, 2)
        return np.float32([self.x]), {}


class Gusty(Point):
    def step(self, action):
        return super().step(action + random.gauss(0, 0.1))


def gentle(observation):
    return [-0.5 * observation[0]]  # fixed


def proportional(observation, gain=2.0):
    return [-gain * observation[0]]


def whole_gain(observation, gain=1):
    return [-gain * observation[0]]


def capped(observation, gain=2.0, max_speed=0.2):
    return [np.clip(-gain * observation[0], -max_speed, max_speed)]


def blended(observation, share=0.5):
    return [-np.sqrt(1 - share) * observation[0] - share * np.sign(observation[0])]


def fussy(observation, gain=1.0):
    assert gain < 2.0
    return [-gain * observation[0]]


def quitting(observation):
    sys.exit(0)


def remembering(observation, kp=2.0, kd=0.1, memory={}):  # noqa: B006
    last = memory.get("last", observation[0])
    memory["last"] = observation[0]
    return [-kp * observation[0] - kd * (observation[0] - last)]


class Summing:
    seen: ClassVar = []

    def __call__(self, observation):
        self.seen.append(observation[0])
        return [-np.mean(self.seen)]


def dithering(observation):
    return [random.gauss(0, 0.1)]


class ByTheClock:
    """Keeps its last answer until 10 ms have passed, as PID libraries do."""

    def reset(self):
        self.due = 0.0

    def __call__(self, observation):
        if time.monotonic() >= self.due:
            self.due = time.monotonic() + 0.01
            self.answer = gentle(observation)
        return self.answer


class Timing:
    """Reads the clock, but only for its own statistics."""

    def __call__(self, observation):
        self.called_at = time.time()
        return gentle(observation)
