"""Makes entries of `info` part of the observation, so that they are readings like any other."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from residual_rl.core.errors import UserError

_STEPS_TO_SEE_A_KEY = 200


def observed(observation: Any, info: Mapping[str, Any], known: spaces.Dict) -> dict[str, Any]:
    """Return an observation with the `known` entries of `info`, and flags for those that it has."""
    entries = {key: info.get(key, np.zeros(space.shape or ())) for key, space in known.items()}
    has = np.array([key in info for key in known], dtype=np.int8)
    return {"observation": observation, "info": entries, "has_info": has}


class InfoObserved(gymnasium.Wrapper):
    """Its observation is a dictionary of `observation`, `info` and `has_info`."""

    def __init__(self, env: gymnasium.Env, known: spaces.Dict) -> None:
        super().__init__(env)
        self._known = known
        has = spaces.MultiBinary(len(known))
        self.observation_space = spaces.Dict(
            observation=env.observation_space, info=known, has_info=has
        )

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Start an episode."""
        observation, info = self.env.reset(**arguments)
        return observed(observation, info, self._known), info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Step the environment."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observed(observation, info, self._known), reward, terminated, truncated, info


def info_space(env: gymnasium.Env, keys: Sequence[str]) -> spaces.Dict:
    """Return the shapes and types of these entries, as an episode of random actions shows them."""
    seen = dict(env.reset(seed=0)[1])
    env.action_space.seed(0)
    for _ in range(_STEPS_TO_SEE_A_KEY):
        if seen.keys() >= set(keys):
            break
        _, _, terminated, truncated, info = env.step(env.action_space.sample())
        seen = {**info, **seen}
        if terminated or truncated:
            env.reset()
    boxes: dict[str, spaces.Space] = {}
    for key in keys:
        value = np.asarray(seen.get(key, 0.0))  # one that comes seldom is taken for one number
        if value.dtype.kind not in "biuf":
            raise UserError(
                f"info['{key}'] is {seen[key]!r:.60}, but only numbers can be readings; "
                "leave it out of the controller and of env.info_keys"
            )
        is_a_flag = value.dtype.kind == "b"
        kind: Any = np.int8 if is_a_flag else np.float64
        low, high = (0.0, 1.0) if is_a_flag else (-np.inf, np.inf)
        boxes[key] = spaces.Box(low, high, value.shape, kind)
    return spaces.Dict(boxes)
