"""Which numbers of a wrapped controller are the base's parameters, and within which ranges."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from residual_rl.core.base_policy import BasePolicy, Tunable
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.source.arguments import find_argument
from residual_rl.source.flow import Flow
from residual_rl.source.numbers import Number, statement_lines, usual_size, written_numbers
from residual_rl.source.reach import Reach
from residual_rl.source.roles import Role, Roles


@dataclass(frozen=True)
class Surroundings:
    """What the numbers of a controller are judged against.

    Attributes:
        period_s, is_discrete: the task's control period, and whether its actions are choices.
        task_code: the functions and classes that make the task.
        ranges: `env.base_ranges`.
        given: `env.base_params`.
        places: `env.found_numbers`. A stored policy keeps these, whatever would be found now.
        written: the values that the source had when that policy's run began.
    """

    period_s: float = math.nan
    is_discrete: bool = False
    task_code: Sequence[Any] = ()
    ranges: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    given: Mapping[str, float] = field(default_factory=dict)
    places: Mapping[str, str] | None = None
    written: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class ControllerNumbers:
    """The numbers of a wrapped controller.

    Attributes:
        reach: its code.
        numbers: all of them, its arguments first, with those that are left alone.
        tunables: those that are the base's parameters.
        lost: stored parameters that its source no longer has, and that so have no effect.
    """

    reach: Reach
    numbers: Sequence[Number]
    tunables: Mapping[str, Tunable]
    lost: Sequence[str] = ()

    @property
    def parameters(self) -> list[Number]:
        """The numbers that are parameters."""
        return [number for number in self.numbers if number.name in self.tunables]

    @property
    def rewritten(self) -> dict[str, Number]:
        """The parameters that take effect in a copy of the source, and not as arguments."""
        return {number.name: number for number in self.parameters if number.place}


def numbers_of(base: type[BasePolicy]) -> ControllerNumbers | None:
    """Return those of a wrapped controller, and None for any other base."""
    return getattr(base, "numbers", None)


def controller_numbers(
    reach: Reach, taker: Any, values: Mapping[str, Any], around: Surroundings
) -> ControllerNumbers:
    """Find a controller's numbers, and choose its parameters among them.

    Args:
        reach: its code.
        taker: the function or class that takes its arguments.
        values: those of its arguments: their defaults, or `env.base_options`.
        around: the task, and the user's settings.
    """
    arguments = {name: value for name, value in values.items() if _is_number(value)}
    try:
        numbers = _found(reach, taker, arguments, around)
    except Exception as error:  # its arguments can still be retuned
        reach.give_up(error)
        nameless = Roles(Flow([]), around.period_s, around.is_discrete)
        numbers = [Number(k, v, nameless.of(None, v, k)) for k, v in arguments.items()]
    lost: list[str] = []
    if around.places is not None:
        names = {place: name for name, place in around.places.items()}
        numbers = [_renamed(one, names.get(one.place, "")) if one.place else one for one in numbers]
        present = {number.name for number in numbers}
        lost = [name for name in around.places if name not in present]
    numbers = _within_ranges(numbers, around.ranges, lost)
    tunables = {}
    for number in numbers:
        now = number.literal.node.value if number.place and number.literal else number.value  # type: ignore[attr-defined]
        if number.role.tunable is not None and number.name:
            tunables[number.name] = dataclasses.replace(number.role.tunable, default=float(now))
        elif _can_be_set(number, around):
            tunables[number.name] = _held(now)
    tunables |= {name: _held(around.written.get(name, 0.0)) for name in lost}
    return ControllerNumbers(reach, numbers, tunables, lost)


def _found(
    reach: Reach, taker: Any, arguments: Mapping[str, float], around: Surroundings
) -> list[Number]:
    flow = Flow(reach.code)
    roles = Roles(flow, around.period_s, around.is_discrete, reach.is_an_instance)
    task = Reach(reach.folder, reach.runs_whole, every_method=True)
    for one in around.task_code:
        task.add_object(one)
    shared = statement_lines(task)
    taken = {name: find_argument(reach, flow, taker, name, shared) for name in arguments}
    places = (around.places or {}).items()
    earlier = {place: around.written[name] for name, place in places if name in around.written}
    written = written_numbers(reach, roles, taken, shared, earlier)
    size = usual_size([number.literal for number in written if number.literal])
    numbers = []
    for name, value in arguments.items():
        argument = taken[name]
        # A zero may have become either sign since, and the stored values must stay in its range.
        role = roles.of(argument.start, 0.0 if around.written.get(name) == 0 else value, name, size)
        if role.tunable and argument.is_fixed:
            role = Role("marked as fixed")
        numbers.append(Number(name, value, role, argument.literal))
    return numbers + written


def _within_ranges(
    numbers: list[Number], ranges: Mapping[str, tuple[float, ...]], lost: Sequence[str]
) -> list[Number]:
    """With `env.base_ranges`, just the numbers that it names are searched."""
    names = [number.name for number in numbers if number.name]
    for name, ends in ranges.items():
        if name not in (*names, *lost):
            raise unknown_name("number in env.base_ranges", name, names)
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise UserError(f"env.base_ranges.{name} must be [low, high], with low below high")
    return [dataclasses.replace(one, role=_role_within(one, ranges)) for one in numbers]


def _role_within(number: Number, ranges: Mapping[str, tuple[float, ...]]) -> Role:
    role = number.role
    if number.name not in ranges:
        return Role("not in env.base_ranges") if ranges and role.tunable else role
    low, high = ranges[number.name]
    is_a_count = role.tunable.whole if role.tunable else role.is_structure
    is_whole = type(number.value) is int and is_a_count and low.is_integer() and high.is_integer()
    return Role("as env.base_ranges says", Tunable(number.value, low, high, whole=is_whole))


def _can_be_set(number: Number, around: Surroundings) -> bool:
    """A number that is not searched may still be given a value, as parameter files do."""
    is_given = number.name in around.given or number.name in (around.places or ())
    is_a_fraction = isinstance(number.value, float) and 0 < abs(number.value) < math.inf
    return is_given or (is_a_fraction and not number.place and not around.ranges)


def _held(value: float) -> Tunable:
    return Tunable(float(value), -math.inf, math.inf, may_rise=False, may_fall=False)


def _renamed(number: Number, name: str) -> Number:
    return dataclasses.replace(number, name=name)


def _is_number(value: Any) -> bool:
    return type(value) is int or isinstance(value, float)
