"""Decorators by which a task's methods become its measures and its causes of failure."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar

from residual_rl.core.measures import CAUSES, Measure

Method = TypeVar("Method", bound=Callable[..., Any])
_MARK = "_declares"
_TAKEN = (*CAUSES, "episodes", "success_rate", "mean_return", "settle_seconds", "failures", "jerk")
_TAKEN += ("success", "returns", "cause", "merit", "parameters", "steps", "seconds")
_TAKEN += ("last_phase", "failures_by_phase")


def measure(
    over_steps: Literal["sum", "mean", "peak"],
    unit: str = "",
    better: Literal["lower", "higher"] = "lower",
) -> Callable[[Method], Method]:
    """Report a method's value for each episode, under the method's name.

    The method takes true observations, (batch, entries), and returns (batch,) values for that step.

    Args:
        over_steps: how an episode's steps make one figure.
        unit: shown after the figure.
        better: which way is good, and so which side `env.limits` guards.
    """
    if over_steps not in ("sum", "mean", "peak") or better not in ("lower", "higher"):
        raise ValueError(
            'write @measure("sum", "mean" or "peak", unit, better="lower" or "higher")'
        )

    def declare(method: Method) -> Method:
        name = _checked(method.__name__)
        sign: Literal[1, -1] = 1 if better == "higher" else -1
        kind = {"averaged": over_steps == "mean", "peak": over_steps == "peak"}
        setattr(
            method, _MARK, Measure(name, name.replace("_", " "), sign, ".3g", **kind, unit=unit)
        )
        return method

    return declare


def failure(meaning: str) -> Callable[[Method], Method]:
    """End an episode as a failure where a method returns true, and count it under its name.

    The method takes true observations, (batch, entries), and returns (batch,) booleans.

    Args:
        meaning: the cause in words, for the report.
    """
    if not isinstance(meaning, str):
        raise ValueError('write @failure("what went wrong, in words")')

    def declare(method: Method) -> Method:
        _checked(method.__name__)
        setattr(method, _MARK, meaning)
        return method

    return declare


def declared(task_type: type) -> tuple[tuple[Measure, ...], dict[str, str]]:
    """Return the measures of a class and its parents, and their causes with the meanings."""
    marks = {
        name: getattr(member, _MARK)
        for parent in reversed(task_type.__mro__)
        for name, member in vars(parent).items()
        if hasattr(member, _MARK)
    }
    measures = tuple(mark for mark in marks.values() if isinstance(mark, Measure))
    return measures, {name: mark for name, mark in marks.items() if isinstance(mark, str)}


def _checked(name: str) -> str:
    if name in _TAKEN:
        raise ValueError(f"every task reports '{name}' already; give the method another name")
    return name
