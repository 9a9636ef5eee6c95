"""The scripted controller that a residual corrects."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.spec import TaskSpec


@dataclass(frozen=True)
class Tunable:
    """A base parameter: its shipped value, and the range that `tune` searches.

    may_rise, may_fall: from the value that the user gives it. One is false for a safety cap.
    whole: whether it takes only whole values, as a wait in steps does.
    """

    default: float
    low: float
    high: float
    may_rise: bool = True
    may_fall: bool = True
    whole: bool = False

    def range_around(self, given: float) -> tuple[float, float]:
        """Return the lowest and the highest value that a search may try."""
        low = self.low if self.may_fall else given
        high = self.high if self.may_rise else given
        return (min(low, high), high) if self.may_fall else (low, max(low, high))


class SinglePhase(IntEnum):
    """The phases of a base that has only one."""

    RUN = 0


class BasePolicy:
    """A batched, stateful controller that sees only observations.

    A subclass declares `tunables`, `phases` and `memory` (name and shape of what it remembers,
    zero at an episode's start), and implements `act`. Each of `params` has one value per batch
    entry, so that `tune` can try many settings at once.
    """

    tunables: ClassVar[Mapping[str, Tunable]] = {}
    why_no_tunables: ClassVar[str] = "the base declares no parameters"
    # Parameters that take effect through a copy of the controller's source.
    rewritten: ClassVar[tuple[str, ...]] = ()
    phases: ClassVar[type[IntEnum]] = SinglePhase
    # Phases in which it has finished. By default no correction moves the robot in them.
    resting: ClassVar[tuple[str, ...]] = ()
    memory: ClassVar[Mapping[str, tuple[int, ...]]] = {}
    # Whether `restore` undoes a step cheaply, so that the step can be taken on another reading.
    can_rewind: ClassVar[bool] = True
    # Whether an entry whose controller fails may get NaN for its action, in place of an error.
    marks_errors: bool = False

    def __init__(
        self, spec: TaskSpec, count: int, params: Mapping[str, float | Array] | None = None
    ) -> None:
        self.spec = spec
        self.count = count
        self.params = {
            name: np.full(count, value, dtype=float)
            for name, value in self.complete_params(params or {}).items()
        }
        self.state: dict[str, Array] = {"phase": np.zeros(count, dtype=np.int64)}
        self.state |= {name: np.zeros((count, *shape)) for name, shape in self.memory.items()}

    @classmethod
    def complete_params(cls, params: Mapping[str, float | Array]) -> dict[str, float | Array]:
        """Return the shipped parameters, overridden by `params`."""
        for name, value in params.items():
            if name not in cls.tunables:
                raise unknown_name("base parameter", name, cls.tunables)
            if cls.tunables[name].low >= 0 and np.any(np.asarray(value) < 0):
                raise UserError(f"the base parameter '{name}' must not be negative, not {value}")
        return {name: params.get(name, tunable.default) for name, tunable in cls.tunables.items()}

    @property
    def phase(self) -> Array:
        """Each entry's current member of `phases`, numbered from zero."""
        return self.state["phase"]

    def phase_names(self, rows: Array) -> list[str]:
        """Return the name of the current phase of each of the entries `rows`."""
        return [self.phases(number).name.lower() for number in self.phase[rows].tolist()]

    def reset(self, mask: Array) -> None:
        """Forget the episodes where `mask`, shape (batch,), is true. Their memory becomes zero."""
        for value in self.state.values():
            value[mask] = 0

    def retire(self, mask: Array) -> None:
        """Note that the actions of these entries go unused until their next `reset`.

        A base whose work grows with each entry may then skip them.
        """

    def snapshot(self) -> State:
        """Return a copy of all that the base remembers, for `restore`."""
        return {name: value.copy() for name, value in self.state.items()}

    def restore(self, snapshot: State) -> None:
        """Go back to what `snapshot` returned."""
        for name, value in self.state.items():
            value[...] = snapshot[name]

    def follow(self, driving: "BasePolicy") -> None:
        """Take over the phase of the base whose twin this is, after a step of both."""

    def switch(self, source: IntEnum, target: IntEnum, condition: Array) -> None:
        """Move the entries that are in phase `source` and meet `condition` to phase `target`."""
        self.phase[self.during(source) & condition] = int(target)

    def during(self, phase: IntEnum) -> Array:
        """Return the mask of the entries in a phase. NumPy is slow to compare with an enum."""
        return self.phase == int(phase)

    def by_phase(self, *moves: Callable[[], Array]) -> Array:
        """Return each entry's row of its phase's move. Only the moves in use are worked out."""
        first, *others = set(self.phase.tolist())
        chosen = moves[first]()
        for phase in others:
            mask = (self.phase == phase).reshape(-1, *[1] * (chosen.ndim - 1))
            chosen = np.where(mask, moves[phase](), chosen)
        return chosen

    def __call__(self, observation: Array) -> Array:
        """Advance by one control step, and return an action within the task's limits."""
        return self.spec.limit(self.act(observation))

    def act(self, observation: Array) -> Array:
        """Work out the next actions. A subclass defines this, and it is called once in each step.

        Args:
            observation: shape (batch, observation entries), named by `self.spec.observation`.

        Returns:
            Shape (batch, action entries), in the task's units.
        """
        raise NotImplementedError


class NoBase(BasePolicy):
    """The middle of the action range, for learning from scratch."""

    def act(self, observation: Array) -> Array:
        """Return the middle of each action entry's range, shape (batch, action entries)."""
        return np.tile(self.spec.action_low + self.spec.action_half_range, (self.count, 1))
