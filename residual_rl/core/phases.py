"""The phase of a wrapped controller, which it keeps in an attribute and never declares."""

import enum
import functools
import inspect
import numbers
from collections.abc import Callable, Iterable
from typing import Any

NO_PHASE = "run"  # the name of a controller's only phase
_ATTRIBUTES = ("phase", "state", "_phase", "_state")


def owned_by(controller: Any, step: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return `step`, marked with the controller whose phase `phase_of` is to read."""
    marked = functools.partial(step)
    marked.owner = controller  # type: ignore[attr-defined]
    return marked


def phase_of(step: Any) -> str:
    """Return the name of the phase that the owner of a marked `step` is in.

    A function keeps its phase in an attribute of its own, or in a variable of its file.
    """
    owner = getattr(step, "owner", None)
    variables = owner.__globals__ if inspect.isfunction(owner) else {}
    for attribute in _ATTRIBUTES:
        name = _name_of(getattr(owner, attribute, variables.get(attribute)))
        if name:
            return name
    return NO_PHASE


def phases_named(names: Iterable[str]) -> Any:
    """Return an enumeration of phases, numbered from zero."""
    return enum.IntEnum("Phases", {name: number for number, name in enumerate(names)})


def _name_of(value: Any) -> str:
    """Return nothing for what is no phase, such as a state vector or the angle of a gait."""
    if isinstance(value, enum.Enum):
        return str(value.name).lower()
    if isinstance(value, str):
        return value
    if isinstance(value, numbers.Real) and float(value).is_integer():
        return str(int(float(value)))
    return ""
