"""Which arguments of a wrapped controller are retuned, and within which ranges."""

import math
from collections.abc import Mapping
from typing import Any

from residual_rl.config.argument_roles import DOWN, INWARDS, UP, Argument
from residual_rl.core.base_policy import Tunable
from residual_rl.core.errors import UserError, unknown_name

_TUNED_WITHIN = 4.0  # times a parameter's default, either way


def tunables_of(
    controller: Any, defaults: Mapping[str, Any], ranges: Mapping[str, tuple[float, ...]]
) -> dict[str, Tunable]:
    """Return those that `ranges` names or, without any, each number other than zero or a count.

    Args:
        controller: the user's function, class or instance.
        defaults: its arguments' values.
        ranges: `env.base_ranges`.
    """
    numbers = {name: value for name, value in defaults.items() if _is_number(value)}
    for name, ends in ranges.items():
        if name not in numbers:
            raise unknown_name("number in env.base_ranges", name, numbers)
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise UserError(f"env.base_ranges.{name} must be [low, high], with low below high")
    if ranges:
        return {
            name: Tunable(float(numbers[name]), low, high) for name, (low, high) in ranges.items()
        }

    tunables = {}
    for name, value in numbers.items():
        if not 0 < abs(value) < math.inf:
            continue
        argument = Argument(controller, name)
        if isinstance(value, int) and not argument.takes_fractions():
            continue
        ways = argument.tightening()
        if INWARDS in ways:
            ways = ways - {INWARDS} | {DOWN if value > 0 else UP}
        low, high = sorted((value / _TUNED_WITHIN, value * _TUNED_WITHIN))
        tunables[name] = Tunable(
            float(value), low, high, may_rise=DOWN not in ways, may_fall=UP not in ways
        )
    return tunables


def as_written(params: Mapping[str, float], defaults: Mapping[str, Any]) -> dict[str, float]:
    """Return the parameters with a whole number for each that was one and still is."""
    return {
        name: int(value) if type(defaults[name]) is int and value.is_integer() else value
        for name, value in params.items()
    }


def _is_number(value: Any) -> bool:
    return type(value) is int or isinstance(value, float)
