"""Keeps the two instances of a wrapped controller in one phase.

One instance reads the corrected observations and drives. Its twin reads the raw ones, and gives the
middle of the bound. If they were in different phases, the bound would drag the first towards what
the second is doing. So whenever a label, a flag or a count differs, the twin takes over what the
driving instance remembers. It keeps only its own running sums, such as targets that it integrates:
with those of the driving instance, a correction could build up past the bound.
"""

import collections
import copy
import enum
import functools
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

_DEEPEST = 3
_LARGEST_ARRAY = 10_000
_REAL = (float, np.floating, np.ndarray)
_DISCRETE = (int, str, np.integer, np.bool_, type(None))
_SEQUENCES = (list, tuple, set, collections.deque)
_ABSENT = object()


class Twins:
    """What has been seen of two instances, of a function or an object, in one episode."""

    def __init__(self) -> None:
        self._driving: Any = None
        self._twin: Any = None
        self._homes: list[Any] = []
        self._last: dict[Any, Any] = {}
        self._moved: set[Any] = set()
        self._running: set[Any] = set()
        self._apart: set[Any] = set()

    def align(self, driving: Any, twin: Any) -> None:
        """Put the twin into the phase of the driving instance. Call it after each step of both."""
        if driving is not self._driving or twin is not self._twin:
            self._driving = driving
            self._twin = twin
            self._homes = list(zip(_homes(driving), _homes(twin), strict=False))
        variables = [
            variable
            for number, ((source, names), (target, _)) in enumerate(self._homes)
            for variable in _paired(source, target, names, (number,))
        ]
        reals = {path: rest for path, *rest in variables if isinstance(rest[0], _REAL)}
        self._note_running({path: copy.copy(ours) for path, (ours, _, _) in reals.items()})
        labels = (
            (_label(ours), _label(home.get(key, _ABSENT))) for _, ours, home, key in variables
        )
        if any(one != other for one, other in labels):
            own_sums = self._running & self._apart  # a timer runs too, but is the same in both
            for path, ours, home, key in variables:
                if ours is _ABSENT:
                    home.pop(key, None)
                elif path not in own_sums:
                    home[key] = self._for_twin(ours, home.get(key))
        self._apart = {p for p, (ours, home, key) in reals.items() if _differ(ours, home.get(key))}

    def _note_running(self, now: dict[Any, Any]) -> None:
        """A sum runs if it has changed in two steps in a row. To appear counts as a change."""
        moved = {path for path, value in now.items() if _differ(value, self._last.get(path))}
        self._running |= moved & self._moved
        self._moved = moved
        self._last = now

    def _for_twin(self, value: Any, old: Any) -> Any:
        """The twin may run in another copy of the module, which has its own enums and functions."""
        if inspect.ismethod(value) and value.__self__ is self._driving:
            return getattr(self._twin, value.__name__)
        if isinstance(value, enum.Enum):
            is_alike = type(old).__name__ == type(value).__name__
            kind = type(old) if is_alike else self._in_twins_module(type(value))
            return kind[value.name]
        if inspect.isfunction(value):
            return self._in_twins_module(value)
        if isinstance(value, (*_REAL, *_DISCRETE, *_SEQUENCES, dict)):
            return copy.copy(value)
        return value if old is None else old

    def _in_twins_module(self, found: Any) -> Any:
        first, *inner = found.__qualname__.split(".")
        functions = [self._twin, *vars(type(self._twin)).values()]
        module = next((one.__globals__ for one in functions if inspect.isfunction(one)), {})
        try:
            return functools.reduce(getattr, inner, module[first])
        except (KeyError, AttributeError):
            return found


def _homes(controller: Any) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield each dictionary in which it may keep state, with the names to look at, or None."""
    yield getattr(controller, "__dict__", {}), None
    if inspect.isfunction(controller):
        module = controller.__globals__
        own = [one for one in module.values() if getattr(one, "__globals__", None) is module]
        used = {name for function in (controller, *own) for name in function.__code__.co_names}
        data = (name for name in used if not inspect.ismodule(module.get(name, inspect)))
        yield module, sorted(name for name in data if not inspect.isclass(module[name]))


def _paired(source: Any, target: Any, names: Any, path: tuple[Any, ...]) -> Iterator[Any]:
    """Yield each variable's path, its value in `source`, and its home and key in the target."""
    if source is target:
        return
    for key in {**source, **target} if names is None else names:
        ours = source.get(key, _ABSENT)
        theirs = target.get(key, _ABSENT)
        inner = _members(ours), _members(theirs)
        if inner[0] is not None and inner[1] is not None:
            if len(path) <= _DEEPEST:
                yield from _paired(*inner, None, (*path, key))
        elif not (isinstance(ours, np.ndarray) and ours.size > _LARGEST_ARRAY):
            yield (*path, key), ours, target, key


def _members(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, dict):
        return value
    if isinstance(value, (*_REAL, *_DISCRETE, enum.Enum, type)) or inspect.isroutine(value):
        return None
    return getattr(value, "__dict__", None)


def _label(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, _DISCRETE):
        return value
    if isinstance(value, _SEQUENCES):
        return len(value)
    return value.__name__ if inspect.isroutine(value) else (value is _ABSENT,)


def _differ(one: Any, other: Any) -> bool:
    return one != other if type(one) is type(other) is float else not np.array_equal(one, other)
