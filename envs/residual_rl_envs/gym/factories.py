"""An environment that a user's function makes, in place of one with a registered id."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import TimeLimit

from residual_rl.core.errors import UserError
from residual_rl_envs.gym.conforming import conforming


def made_by(
    factory: Callable[..., Any],
    episode_steps: int | None,
    options: Mapping[str, Any],
    **wishes: Any,
) -> gymnasium.Env:
    """Return a new environment with a `spec`, as `gymnasium.make` would.

    Args:
        factory: a function or a class that returns a `gymnasium.Env`.
        episode_steps: a time limit to add, if any.
        options: the factory's keyword arguments.
        **wishes: further ones, such as `render_mode`, which it gets only if it takes them.
    """
    name = getattr(factory, "__name__", "the factory")
    signature = inspect.signature(factory)
    takes_any = any(one.kind is one.VAR_KEYWORD for one in signature.parameters.values())
    taken = {k: v for k, v in wishes.items() if takes_any or k in signature.parameters}
    try:
        signature.bind(**options)
    except TypeError as error:
        raise UserError(
            f"cannot call {name} ({error}); give its arguments in env.options"
        ) from None
    env = factory(**{**options, **taken})
    if not isinstance(env, gymnasium.Env):
        raise UserError(f"{name} must return a gymnasium.Env, not a {type(env).__name__}")
    if env.unwrapped.spec is None:
        env.unwrapped.spec = EnvSpec("Own-v0")
    env = conforming(env)
    return env if episode_steps is None else TimeLimit(env, episode_steps)
