"""Gymnasium's own LunarLander heuristic, unchanged, as a base: `env.base=lander.py:control`."""

import types
from typing import Any

from gymnasium.envs.box2d.lunar_lander import heuristic

# The heuristic asks its environment one thing: whether the actions are continuous.
_CONTINUOUS = types.SimpleNamespace(unwrapped=types.SimpleNamespace(continuous=True))


def control(observation: Any) -> Any:
    """Return the main and the side engine's throttle, each from -1 to 1, for 8 state entries."""
    return heuristic(_CONTINUOUS, observation)
