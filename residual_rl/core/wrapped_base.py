"""A controller that was written for one robot, unchanged, as a batched base."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.base_policy import BasePolicy
from residual_rl.core.errors import UserError
from residual_rl.core.phases import phase_of, phases_named
from residual_rl.core.spec import TaskSpec
from residual_rl.core.twins import Twins, Understudy


def without_tensors(value: Any) -> Any:
    """Return the value with an array in place of each torch tensor, on whichever device it is."""
    if isinstance(value, np.ndarray | float):
        return value
    if hasattr(value, "detach"):
        return np.array(value.tolist())
    if isinstance(value, dict):
        return {name: without_tensors(part) for name, part in value.items()}
    if isinstance(value, tuple):
        return tuple(map(without_tensors, value))
    if isinstance(value, list):
        return list(map(without_tensors, value))
    return value


class ForeignBase(BasePolicy):
    """label: its name in messages. rescaled: whether its actions run from -1 to 1."""

    label: ClassVar[str]
    rescaled: ClassVar[bool] = False

    def as_command(self, answers: list[Any]) -> Array:
        """Return the controllers' answers as (answers, action entries), in the task's units."""
        spec = self.spec
        try:
            read = spec.codec.action_vectors if spec.codec else self._as_vectors
            actions = np.asarray(read(answers), dtype=float)
        except (TypeError, ValueError, KeyError, IndexError):
            actions = np.zeros(0)
        if actions.shape != (len(answers), spec.action.size):
            raise UserError(
                f"{self.label} must return {spec.action.size} numbers "
                f"({', '.join(spec.action.entries)}), but returned {answers[0]!r:.200}"
            )
        return self.in_task_units(actions)

    def in_task_units(self, actions: Array) -> Array:
        """Return its actions, shape (..., action entries), in the task's units."""
        spec = self.spec
        if not np.isfinite(actions).all():
            raise UserError(f"{self.label} returned an action that is not finite; check it")
        if self.rescaled:
            return spec.action_low + (actions + 1.0) * spec.action_half_range
        return actions

    def _as_vectors(self, answers: list[Any]) -> Array:
        return np.array([self._as_vector(answer) for answer in answers])

    def _as_vector(self, answer: Any) -> Array:
        if isinstance(answer, Mapping):
            return np.hstack([answer[name] for name in self.spec.action.names])
        return np.asarray(answer, dtype=float).ravel()


def _unchunked(controller: Callable[[Any], Any], spec: TaskSpec) -> Callable[[Any], Any]:
    """A controller that returns several rows of actions is called again once they are played."""
    if spec.codec is not None:  # its own actions may have rows
        return lambda observation: without_tensors(controller(observation))
    left: list[Any] = []

    def step(observation: Any) -> Any:
        if not left:
            answer = without_tensors(controller(observation))
            is_table = isinstance(answer, list | tuple) or getattr(answer, "ndim", 0) == 2
            if not is_table or not len(answer) or np.shape(answer[0]) != (spec.action.size,):
                return answer
            left.extend(np.array(answer)[::-1])
        return left.pop()

    return step


class _Instance:
    """One episode's controller, and what keeps it in phase if it is a twin.

    Attributes:
        made: the controller as `make` gave it.
        step: returns its answer to one observation.
        another: returns a new instance with the same parameters.
    """

    def __init__(self, make: Callable[[], Any], spec: TaskSpec) -> None:
        self._spec = spec
        self.another = functools.partial(_Instance, make, spec)
        self.made = make()
        self.step = _unchunked(self.made, spec)
        self._twins = Twins()
        self._understudy: Understudy | None = Understudy(self.another, _Instance.play)

    def play(self, observations: Array) -> None:
        """Show it some observations, shape (steps, entries)."""
        for native in self._spec.native_observations(observations):
            self.step(native)

    def follow(self, driving: "_Instance", raw: Array, corrected: Array) -> None:
        """Go into the phase of the one that drives, once both have had these observations."""
        self._twins.align(_owner(driving.made), _owner(self.made))
        if self._understudy is None or len(raw) > self._spec.episode_steps:  # no more are kept
            return
        try:
            ready = self._understudy.follow(self._twins, raw, corrected)
        except Exception:  # neither instance had its mix of readings, so that is no fault of theirs
            self._understudy = None
            return
        if ready is not None:
            self.made = ready.made
            self.step = ready.step


def _owner(step: Any) -> Any:
    return getattr(step, "owner", None)


class WrappedBase(ForeignBase):
    """Every episode gets a controller of its own, from `make`.

    Its state is its own business, and cannot be stored as data. So the episode's observations are
    kept, and a new controller is shown them again when a run resumes.
    """

    make: ClassVar[Callable[..., Callable[[Any], Any]]]
    memory: ClassVar[Mapping[str, tuple[int, ...]]] = {"age": ()}
    can_rewind: ClassVar[bool] = False

    def __init__(
        self, spec: TaskSpec, count: int, params: Mapping[str, float | Array] | None = None
    ) -> None:
        super().__init__(spec, count, params)
        self._seen = np.zeros((count, spec.episode_steps + 1, spec.observation.size))
        self._controllers: list[_Instance | None] = [None] * count
        self._asked = np.zeros(0, dtype=np.intp)
        self._driving: WrappedBase | None = None  # the base whose twin this is
        self._shown = np.full(count, math.inf)  # how many observations each controller has had
        self._actions = np.zeros((count, spec.action.size))
        self._retired = np.zeros(count, dtype=bool)

    def reset(self, mask: Array) -> None:
        """Give the episodes in `mask` new controllers, at their next step."""
        super().reset(mask)
        self._shown[mask] = math.inf
        self._retired[mask] = False

    def retire(self, mask: Array) -> None:
        """Stop calling these entries' controllers. Each repeats its last action."""
        self._retired |= mask

    def act(self, observation: Array) -> Array:
        """Ask each episode's controller, and return the actions, shape (batch, action entries)."""
        ages = self.state["age"].astype(np.intp)
        rows = np.arange(self.count)
        slots = np.minimum(ages, self.spec.episode_steps)
        # A learner looks at an observation ahead of its step. The controller gets it once.
        answered = (self._shown == ages + 1) & (self._seen[rows, slots] == observation).all(axis=1)
        self._seen[rows, slots] = observation
        self._asked = asked = np.flatnonzero(~(answered | self._retired))
        for row in asked[self._shown[asked] != ages[asked]].tolist():
            self._controllers[row] = None
        if len(asked):
            calls = zip(
                asked.tolist(), self.spec.native_observations(observation[asked]), strict=True
            )
            answers = [self._answer(row, slots[row], native) for row, native in calls]
            self._actions[asked] = self._as_marked_command(answers)
        if len(self.phases) > 1:
            self._number_phases()
        self.state["age"] += 1
        self._shown[...] = ages + 1
        return self._actions.copy()

    def follow(self, driving: BasePolicy) -> None:
        """Put each controller that has just answered into the phase of the one that drives."""
        assert isinstance(driving, WrappedBase)
        self._driving = driving
        for row in self._asked.tolist():
            twin = self._controllers[row]
            leader = driving._controllers[row]
            if twin is not None and leader is not None:  # either may have failed to start
                steps = int(self._shown[row])
                twin.follow(leader, self._seen[row, :steps], driving._seen[row, :steps])

    def phase_names(self, rows: Array) -> list[str]:
        """Return what these entries' controllers have in their `phase` or `state`."""
        controllers = (self._controllers[row] for row in rows.tolist())
        return [phase_of(one and one.made) for one in controllers]

    @classmethod
    def telling_apart(cls, names: Sequence[str]) -> type["WrappedBase"]:
        """Return the base with these phases declared, and one more for all the others."""
        declared = dict.fromkeys(["any_other", *(name.lower() for name in names)])
        return type(cls.__name__, (cls,), {"phases": phases_named(declared)})

    def _number_phases(self) -> None:
        numbers = {phase.name: int(phase) for phase in self.phases}
        names = self.phase_names(np.arange(self.count))
        self.phase[...] = [numbers.get(name.lower(), 0) for name in names]

    def _answer(self, row: int, age: int, native: Any) -> Any:
        try:
            controller = self._controllers[row] or self._started(row, self._seen[row, :age])
            return controller.step(native)
        except (Exception, SystemExit):
            if not self.marks_errors:
                raise
            return None

    def _as_marked_command(self, answers: list[Any]) -> Array:
        try:
            return self.as_command(answers)
        except UserError:
            if not self.marks_errors:
                raise
        if len(answers) == 1:
            return np.full((1, self.spec.action.size), np.nan)
        return np.concatenate([self._as_marked_command([answer]) for answer in answers])

    def _started(self, row: int, earlier: Array) -> _Instance:
        """Make an entry's controller, and show it the observations of its episode so far."""
        params = {name: float(values[row]) for name, values in self.params.items()}
        controller = _Instance(functools.partial(type(self).make, **params), self.spec)
        self._controllers[row] = controller
        if self._driving is None or not len(earlier):
            controller.play(earlier)
            return controller
        # A twin's past depends on the driving controller's, so that is played again beside it.
        driving = controller.another()
        corrected = self._driving._seen[row]
        for steps in range(1, len(earlier) + 1):
            controller.play(earlier[steps - 1 : steps])
            driving.play(corrected[steps - 1 : steps])
            controller.follow(driving, earlier[:steps], corrected[:steps])
        return controller

    def snapshot(self) -> State:
        """Return the episodes' observations so far, from which their controllers can be rebuilt."""
        # Not a copy: rows are only added until an episode ends.
        return {**super().snapshot(), "seen": self._seen}

    def restore(self, snapshot: State) -> None:
        """Go back to what `snapshot` returned."""
        super().restore(snapshot)
        if snapshot["seen"] is not self._seen:
            self._seen[...] = snapshot["seen"]
            self._shown[...] = math.inf
            self._retired[...] = False
