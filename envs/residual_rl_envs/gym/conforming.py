"""Home-made environments, and those of the older Gym interface, as Gymnasium expects them."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.utils import seeding

from residual_rl.core.errors import UserError
from residual_rl.core.wrapped_base import without_tensors


def conforming(env: gymnasium.Env) -> gymnasium.Env:
    """Return the environment with `Conforming` around the outermost part that its author wrote.

    Gymnasium's own wrappers, such as the time limit, fail on what it mends, so it goes below them.
    """
    if type(env).__module__.startswith("gymnasium.wrappers") and isinstance(env, gymnasium.Wrapper):
        env.env = conforming(env.env)
        return env
    return Conforming(env)


class Conforming(gymnasium.Wrapper):
    """Accepts each form of `reset` and `step` that has one meaning, and refuses the rest."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._name = type(env).__name__
        for space in ("observation_space", "action_space"):
            if not isinstance(getattr(env, space, None), gymnasium.Space):
                raise UserError(f"{self._name} needs an {space}; set one from gymnasium.spaces")
        self._takes_seed = _accepts(env.reset, seed=0)
        if not (self._takes_seed or _accepts(env.reset)):
            raise UserError(
                f"{self._name}.reset needs arguments that cannot be given; "
                "declare it as reset(self, *, seed=None, options=None)"
            )
        takes_options = _accepts(env.reset, seed=0, options=None)
        self._no_options = {"options": None} if takes_options else {}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        """Start an episode. A `reset` that takes no seed finds its `np_random` seeded."""
        arguments = self._no_options if options is None else {"options": options}
        if self._takes_seed:
            result: Any = self.env.reset(seed=seed, **arguments)
        else:
            if seed is not None:
                self._seed(seed)
            result = self.env.reset(**arguments)
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        if not (is_pair and isinstance(result[1], Mapping | None)):
            result = (result, None)
        observation, info = result
        if observation is None:
            raise UserError(f"{self._name}.reset returned no observation; return observation, info")
        return without_tensors(observation), info or {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Step the environment. The `done` of four values is read as Gym defined it."""
        result: Any = self.env.step(action)
        if not isinstance(result, tuple | list) or len(result) not in (4, 5):
            raise UserError(
                f"{self._name}.step must return five values (observation, reward, terminated, "
                f"truncated, info), but returned {_in_one_line(result)}"
            )
        observation, reward, *ends, info = result
        if info is None:
            info = {}
        elif not isinstance(info, Mapping):
            raise UserError(
                f"{self._name}.step must return a dictionary last, as its info, but returned "
                f"{_in_one_line(info)}; return observation, reward, terminated, truncated, info"
            )
        if len(ends) == 2:
            terminated = self._flag("terminated", ends[0])
            truncated = self._flag("truncated", ends[1])
        else:
            done = self._flag("done", ends[0])
            truncated = done and self._flag("TimeLimit.truncated", info.get("TimeLimit.truncated"))
            terminated = done and not truncated
        reward = self._number("reward", reward, "one number")
        return without_tensors(observation), reward, terminated, truncated, info

    def _seed(self, seed: int) -> None:
        self.env.unwrapped.np_random = seeding.np_random(seed)[0]
        older_way: Any = getattr(self.env, "seed", None)
        if callable(older_way) and _accepts(older_way, seed):
            older_way(seed)

    def _flag(self, name: str, value: Any) -> bool:
        if value is None or isinstance(value, bool):
            return bool(value)
        number = self._number(name, value, "True or False")
        if number not in (0.0, 1.0):
            raise self._unclear(name, value, "True or False")
        return bool(number)

    def _number(self, name: str, value: Any, wanted: str) -> float:
        if isinstance(value, float):
            return value
        try:
            if not isinstance(value, str):
                return float(np.asarray(without_tensors(value)).item())
        except (TypeError, ValueError):
            pass
        raise self._unclear(name, value, wanted)

    def _unclear(self, name: str, value: Any, wanted: str) -> UserError:
        return UserError(
            f"{self._name}.step returned {_in_one_line(value)} as its {name}; return {wanted}"
        )


def _accepts(function: Any, *arguments: Any, **keywords: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError:
        return False
    return True


def _in_one_line(value: Any) -> str:
    return " ".join(repr(value).split())[:100]
