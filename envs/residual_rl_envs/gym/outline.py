"""What a controller gets for an `env` argument: the facts of an environment, but not its state."""

import contextlib
import copy
import dis
import inspect
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from residual_rl.core.errors import UserError

_EPISODES = 2
_STEPS = 100
_ALWAYS = ("action_space", "observation_space", "spec", "metadata")
_PLAIN = (bool, int, float, str, np.ndarray, np.generic, tuple, list, dict, gymnasium.Space)


class Outline:
    """Has an environment's spaces, and each plain attribute that no episode changes.

    A robot could supply those too. Any other attribute would be the simulator's hidden state.
    """

    def __init__(self, make: Callable[[], gymnasium.Env]) -> None:
        self._make = make

    @property
    def unwrapped(self) -> "Outline":
        """Itself."""
        return self

    def get_wrapper_attr(self, name: str) -> Any:
        """Return an attribute, as Gymnasium's method of this name does."""
        return getattr(self, name)

    def __deepcopy__(self, memo: Any) -> "Outline":
        return self

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_make":
            raise AttributeError(name)
        with contextlib.closing(self._make()) as env:
            env.reset(seed=0)
            value = env.get_wrapper_attr(name)
            if name not in _ALWAYS and not _is_a_fact(env, name):
                raise UserError(
                    f"the controller reads env.{name}, which is no constant of the environment, so "
                    "a robot could not supply it. Put what it needs into the observation"
                )
        vars(self)[name] = value
        return value


def _is_a_fact(env: gymnasium.Env, name: str) -> bool:
    first = env.get_wrapper_attr(name)
    if not isinstance(first, (*_PLAIN, type(None))) or _is_set_after_construction(env, name):
        return False
    first = copy.deepcopy(first)
    for seed in range(1, _EPISODES + 1):
        env.reset(seed=seed)
        env.action_space.seed(seed)
        for _ in range(_STEPS):
            now = env.get_wrapper_attr(name)
            if not (
                np.array_equal(now, first)
                if isinstance(first, np.ndarray)
                else repr(now) == repr(first)
            ):
                return False
            _, _, terminated, truncated, _ = env.step(env.action_space.sample())
            if terminated or truncated:
                break
    return True


def _is_set_after_construction(env: gymnasium.Env, name: str) -> bool:
    """A few episodes need not show it, as with a flag that only a success sets."""
    methods = inspect.getmembers(type(env.unwrapped), inspect.isfunction)
    running = (one for called, one in methods if called.strip("_").startswith(("step", "reset")))
    steps = (step for method in running for step in dis.get_instructions(method))
    return any(step.opname == "STORE_ATTR" and step.argval == name for step in steps)
