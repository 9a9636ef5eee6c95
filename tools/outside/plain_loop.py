"""Plays a condition's controller as its own author would, with no residual-rl in the loop.

Run it in a copy of this folder: python plain_loop.py EPISODES SETTING... It prints each
episode's success or return as JSON.
"""

import collections
import functools
import importlib
import inspect
import json
import sys
from typing import Any

import gymnasium
import numpy as np

_FIRST_SEED = 1_000_000


def named(reference: str) -> Any:
    """Return the function or class of FILE.py:NAME, or of FILE.py:NAME.METHOD."""
    file, name = reference.split(":")
    return getattr(importlib.import_module(file.removesuffix(".py")), name.partition(".")[0])


def environment(settings: dict[str, str]) -> Any:
    """Return the environment that a condition's settings name."""
    prefix = "env.options."
    options = {k.removeprefix(prefix): json.loads(v) for k, v in settings.items() if prefix in k}
    if ".py:" not in settings["env.id"]:
        return gymnasium.make(settings["env.id"], disable_env_checker=True, **options)
    env = named(settings["env.id"])(**options)
    return gymnasium.wrappers.TimeLimit(env, int(settings["env.episode_steps"]))


def episode(env: Any, settings: dict[str, str], seed: int) -> float:
    """Return 1 for a success and 0 for a failure, or the return where that is the objective."""
    found = named(settings["env.base"])
    method = settings["env.base"].partition(":")[2].partition(".")[2] or "__call__"
    act = getattr(found(), method) if inspect.isclass(found) else functools.partial(found, env)
    space = env.action_space
    late = (
        np.random.default_rng(seed).integers(5) if "randomization.action_delay" in settings else 0
    )
    on_the_way = collections.deque([np.zeros(space.shape, space.dtype)] * late)
    observation, _ = env.reset(seed=seed)
    earned = 0.0
    is_over = False
    while not is_over:
        action = np.clip(np.reshape(act(observation), space.shape), space.low, space.high)
        on_the_way.append(action.astype(space.dtype))
        observation, reward, terminated, truncated, info = env.step(on_the_way.popleft())
        earned += reward
        is_over = terminated or truncated
        if info.get("success") or info.get("is_success"):
            return 1.0
    if settings.get("env.objective") != "success":
        return float(earned)
    return float(earned >= float(settings.get("env.success_return", "inf")))


if __name__ == "__main__":
    given = dict(word.lstrip("+").split("=", 1) for word in sys.argv[2:])
    played = environment(given)
    seeds = range(_FIRST_SEED, _FIRST_SEED + int(sys.argv[1]))
    print(json.dumps([episode(played, given, seed) for seed in seeds]))
    assert "residual_rl" not in sys.modules
