"""Calls a user's controller with what it asks for: the observation, and perhaps `env` or `info`."""

import copy
import functools
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from residual_rl.core.errors import UserError
from residual_rl.core.phases import owned_by

OBSERVATION = "observation"
ENV = "env"
INFO = "info"
_KINDS = {"env": ENV, "environment": ENV, "info": INFO, "infos": INFO}


def required(function: Any, given: Collection[str] = ()) -> list[inspect.Parameter]:
    """Return the arguments that have no default and are not `given`."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a compiled class does not say what it takes
        return []
    named = (one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD))
    return [one for one in named if one.default is one.empty and one.name not in given]


def step_arguments(function: Any, given: Collection[str]) -> dict[str, str]:
    """Return which argument of a step takes the observation, and which take `env` or `info`."""
    names = [one.name for one in required(function, given)]
    observation = next((name for name in names if name not in _KINDS), "".join(names[:1]))
    kinds = {name: OBSERVATION if name == observation else _KINDS.get(name) for name in names}
    return {name: kind for name, kind in kinds.items() if kind} if names else {"": OBSERVATION}


def env_arguments(kind: type, given: Collection[str]) -> list[str]:
    """Return the arguments of a class that take the environment."""
    return [one.name for one in required(kind, given) if _KINDS.get(one.name) == ENV]


class Caller:
    """Hands a controller what a robot could give it too.

    Args:
        env: stands for the environment.
        has_info: whether an observation is a pair of `observation` and `info`.
    """

    def __init__(self, env: Any, has_info: bool) -> None:
        self._env = env
        self._has_info = has_info

    def stepping(
        self, controller: Any, step: Callable[..., Any], kinds: Mapping[str, str]
    ) -> Callable[[Any], Any]:
        """Return `step` as a function of the observation, with any `reset` called first.

        A `reset` may take the episode's first observation, `info` and `env`.
        """
        controller = getattr(controller, "__self__", controller)  # it may be given as a method
        call = self._bound(step, kinds)
        reset = getattr(controller, "reset", None)
        if not callable(reset):
            return owned_by(controller, call)
        needs = {one.name: _reset_kind(one.name) for one in required(reset)}
        if "" in needs.values():
            raise UserError(
                f"{type(controller).__name__}.reset needs {', '.join(needs)}, but it can be given "
                "only `observation`, the episode's first, `info` and `env`; give the other "
                "arguments default values"
            )
        if not needs:
            reset()
            return owned_by(controller, call)
        waiting = [self._bound(reset, needs)]

        def reset_then_step(observation: Any) -> Any:
            if waiting:
                waiting.pop()(copy.deepcopy(observation))  # it may keep it, and change it later
            return call(observation)

        return owned_by(controller, reset_then_step)

    def _bound(
        self, function: Callable[..., Any], kinds: Mapping[str, str]
    ) -> Callable[[Any], Any]:
        parameters = required(function)
        by_name = {one.name for one in parameters if one.kind is one.KEYWORD_ONLY}
        if list(kinds.values()) == [OBSERVATION] and not (self._has_info or by_name & set(kinds)):
            return function
        in_order = [(name, kind) for name, kind in kinds.items() if name not in by_name]
        named = [(name, kind) for name, kind in kinds.items() if name in by_name]
        return functools.partial(_call, function, in_order, named, self._env, self._has_info)


def _call(
    function: Callable[..., Any], in_order: Any, named: Any, env: Any, has_info: bool, native: Any
) -> Any:
    values = {ENV: env, OBSERVATION: native, INFO: _Info({}, ())}
    if has_info:
        values[OBSERVATION] = native[OBSERVATION]
        values[INFO] = _Info(native[INFO], native["has_info"])
    given = [values[kind] for _, kind in in_order]
    return function(*given, **{name: values[kind] for name, kind in named})


def _reset_kind(name: str) -> str:
    is_observation = {"ob", "obs", "observation"} & set(name.lower().split("_"))
    return OBSERVATION if is_observation else _KINDS.get(name, "")


class _Info(Mapping[str, Any]):
    """The entries of `env.info_keys` that this step has. To ask for any other is an error."""

    def __init__(self, entries: Mapping[str, Any], has: Any) -> None:
        self._known = entries
        self._present = {
            key: one for (key, one), flag in zip(entries.items(), has, strict=True) if flag
        }

    def __getitem__(self, key: str) -> Any:
        if key not in self._known:
            raise UserError(
                f"the controller reads info[{key!r}], which is not among its readings. For a "
                f"Gymnasium environment, name it with env.info_keys=[{key}]"
            )
        return self._present[key][()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._present)

    def __len__(self) -> int:
        return len(self._present)
