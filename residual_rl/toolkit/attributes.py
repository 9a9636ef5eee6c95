"""The class attributes of a `ModelTask` to which its parts add."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from residual_rl.core.layout import Field
from residual_rl.core.spec import ACHIEVED_GOAL
from residual_rl.robot.rig import TARGETS
from residual_rl.toolkit.assembly import Assembly

OF_AN_ARM = ("tip_position", "tip_jacobian", ACHIEVED_GOAL)
READING = "reading"  # the memory that holds the last observation


class WithParts:
    """An attribute that is `own` on the class, and on a task has what its parts add as well."""

    def __init__(self, own: Any, extend: Callable[[Any, Assembly], Any]) -> None:
        self.own = own
        self.extend = extend

    def __get__(self, task: Any, owner: type) -> Any:
        return self.own if task is None else self.extend(self.own, task._assembly)


def all_variables(own: Sequence[Field], built: Assembly) -> tuple[Field, ...]:
    """Return what a randomization may draw."""
    return (*own, *(variable for part in built.parts for variable in part.variables))


def all_computed(own: Sequence[str], built: Assembly) -> tuple[str, ...]:
    """Return the computed fields, without those of an arm that the task lacks."""
    names = dict.fromkeys([*own, *(name for part in built.parts for name in part.computed)])
    return tuple(name for name in names if name in built.observation or name not in OF_AN_ARM)


def all_memory(own: Mapping[str, Any], built: Assembly) -> dict[str, tuple[int, ...]]:
    """Return the name and shape of all that is remembered of an episode."""
    shapes = {**own, **{k: v for part in built.parts for k, v in part.memory.items()}}
    if built.goal is None:
        shapes.pop("goal", None)
    if not all(action.is_direct for action in built.actions):
        shapes |= {READING: (built.observation.size,), TARGETS: (len(built.robot.rig.joints),)}
    return shapes


def with_simulator_only(own: Sequence[str], built: Assembly) -> tuple[str, ...]:
    """Return these fields, and those that only a simulator knows."""
    return (*own, *built.simulator_only)
