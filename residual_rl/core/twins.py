"""Keeps the two instances of a wrapped controller in one phase.

One instance reads the corrected observations and drives. Its twin reads the raw ones, and gives the
middle of the bound. If they were in different phases, the bound would drag the first towards what
the second is doing. So whenever a label, a flag or a count differs, the twin takes over what the
driving instance remembers. It keeps only its own running sums, such as targets that it integrates:
with those of the driving instance, a correction could build up past the bound.

A generator's place in its code cannot be taken over. For that, the twin has an `Understudy`.
"""

import collections
import copy
import enum
import gc
import inspect
import operator
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.variables import ABSENT, Pair, Variable

_LARGEST_ARRAY = 10_000
_DEEPEST_SCRIPT = 8
_CATCH_UP_STEPS = 16  # the most that an understudy plays within one control period
_DISCRETE = (int, str, np.integer, np.bool_, type(None))
_SEQUENCES = (list, set, collections.deque)
_SCRIPTS = (types.GeneratorType, types.CoroutineType)


class Twins:
    """What has been seen of two instances, of a function or an object, in one episode.

    Attributes:
        differed: whether the last `align` found them in different phases.
        has_script: whether they hold a generator or a coroutine.
        scripts_differ: whether any such is at another place in the twin, which `align` cannot mend.
    """

    def __init__(self) -> None:
        self.differed = False
        self.has_script = False
        self.scripts_differ = False
        self._pair = Pair(None, None)
        self._last: dict[Any, Any] = {}
        self._moved: set[Any] = set()
        self._running: set[Any] = set()
        self._apart: set[Any] = set()

    def align(self, driving: Any, twin: Any) -> None:
        """Put the twin into the phase of the driving instance. Call it after each step of both."""
        if driving is not self._pair.driving or twin is not self._pair.twin:
            self._pair = Pair(driving, twin)
        variables = [one for one in self._pair.variables() if not _is_large(one.ours)]
        if not variables:  # as for most controllers, and this runs in every step
            self.differed = False
            return
        reals = [one for one in variables if _is_real(one.ours)]
        self._note_running({one.path: copy.copy(one.ours) for one in reals})
        scripts = [one for one in variables if isinstance(one.ours, _SCRIPTS)]
        self.has_script |= bool(scripts)
        self.scripts_differ = any(_place(one.ours) != _place(one.theirs) for one in scripts)
        self.differed = self.scripts_differ or any(map(self._is_out_of_phase, variables))
        if self.differed:
            own_sums = self._running & self._apart  # a timer runs too, but is the same in both
            for variable in variables:
                if variable.path not in own_sums:
                    variable.set_in_twin(self._for_twin(variable.ours, variable.theirs))
            reals = [one for one in reals if one.path in own_sums]
        self._apart = {one.path for one in reals if _differ(one.ours, one.theirs)}

    def _is_out_of_phase(self, variable: Variable) -> bool:
        counterpart = self._pair.counterparts.get(id(variable.ours), variable.theirs)
        return counterpart is not variable.theirs or _label(variable.ours) != _label(
            variable.theirs
        )

    def _note_running(self, now: dict[Any, Any]) -> None:
        """A sum runs if it has changed in two steps in a row. To appear counts as a change."""
        moved = {path for path, value in now.items() if _differ(value, self._last.get(path))}
        self._running |= moved & self._moved
        self._moved = moved
        self._last = now

    def _for_twin(self, value: Any, old: Any) -> Any:
        """Return a value with the twin's own objects, classes and functions in place of ours."""
        counterparts = self._pair.counterparts
        if value is ABSENT or value is old:
            return value
        if id(value) in counterparts:
            return counterparts[id(value)]
        if inspect.ismethod(value):
            return getattr(self._for_twin(value.__self__, None), value.__name__)
        is_data = isinstance(value, (float, np.generic, np.ndarray, tuple, *_SEQUENCES))
        if not is_data and _label(value) == _label(old):  # such as a source of random numbers
            return old
        try:
            return copy.deepcopy(value, counterparts)
        except TypeError:  # it holds a generator, or something outside Python
            return old


class Understudy:
    """A spare twin, which replaces one whose generator has gone another way than the driving one.

    It reads what the twin does, except in the steps that ended with the twin out of phase. There it
    reads what the driving instance did, and so goes the same way. The next one starts from the
    episode's first step, and catches up a few steps at a time, so that no command is late.

    Args:
        make: returns a new controller.
        play: shows a controller some observations.
    """

    def __init__(self, make: Callable[[], Any], play: Callable[[Any, Array], None]) -> None:
        self._make = make
        self._play = play
        self._corrected_steps: list[int] = []
        self._controller: Any = None
        self._played = 0

    def follow(self, twins: Twins, raw: Array, corrected: Array) -> Any:
        """Return the controller that is to replace the twin, or None.

        Args:
            twins: as `align` left it after this step.
            raw, corrected: the episode's observations so far, shape (steps, entries).
        """
        if twins.differed:
            self._corrected_steps.append(len(raw) - 1)
        if not twins.has_script:
            return None
        if self._controller is None:
            self._controller = self._make()
            self._played = 0
        steps = np.arange(self._played, min(self._played + _CATCH_UP_STEPS, len(raw)))
        is_corrected = np.isin(steps, self._corrected_steps)[:, None]
        self._play(self._controller, np.where(is_corrected, corrected[steps], raw[steps]))
        self._played += len(steps)
        if not (twins.scripts_differ and self._played == len(raw)):
            return None
        ready = self._controller
        self._controller = None
        return ready


def _place(script: Any, depth: int = 0) -> Any:
    """Return a generator's line, its labels and counts, and how far each of its loops has come."""
    if isinstance(script, _SCRIPTS) and depth < _DEEPEST_SCRIPT:
        frame = script.gi_frame if inspect.isgenerator(script) else script.cr_frame  # type: ignore[union-attr]
        held = gc.get_referents(script)  # unlike its locals, these have the iterators of its loops
        return frame and frame.f_lineno, [_place(one, depth + 1) for one in held]
    return operator.length_hint(script) if isinstance(script, Iterator) else _label(script)


def _label(value: Any) -> Any:
    """Return what tells one phase from another in a value. A real number tells nothing."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, _DISCRETE):
        return value
    if _is_real(value) or _is_large(value):
        return float
    if isinstance(value, np.ndarray):
        return value.tobytes()
    if isinstance(value, tuple):
        return tuple(map(_label, value))
    if isinstance(value, _SEQUENCES):
        return len(value)
    is_named = inspect.isroutine(value) or inspect.isclass(value)
    return getattr(value, "__name__", "") if is_named else (type(value).__name__,)


def _is_real(value: Any) -> bool:
    is_an_array = isinstance(value, np.ndarray) and value.dtype.kind not in "biu"
    return is_an_array or isinstance(value, float | np.floating)


def _is_large(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.size > _LARGEST_ARRAY


def _differ(one: Any, other: Any) -> bool:
    return one != other if type(one) is type(other) is float else not np.array_equal(one, other)
