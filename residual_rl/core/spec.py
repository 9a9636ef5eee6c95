"""What a controller needs to know about a task. It holds nothing of any simulator."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from residual_rl.core.arrays import Array, clip
from residual_rl.core.errors import unknown_name
from residual_rl.core.layout import Layout
from residual_rl.core.measures import CAUSES, SETTLING, SUCCESS, Gait, Limit, Measure, share_of
from residual_rl.core.symmetry import Transform

# A task with both of these observation fields is goal-conditioned.
ACHIEVED_GOAL = "achieved_goal"
DESIRED_GOAL = "desired_goal"


class Codec(Protocol):
    """Between vectors and one environment's own observations and actions: one, or a batch.

    choices: the number of actions, if they are discrete.
    """

    choices: int

    def observation_vector(self, native: Any) -> Array:
        """Return one observation in the environment's own form as a vector."""

    def native_observation(self, vector: Array) -> Any:
        """Return one observation vector in the environment's own form."""

    def action_vector(self, native: Any) -> Array:
        """Return one action in the environment's own form as a vector."""

    def native_action(self, vector: Array) -> Any:
        """Return one action vector in the environment's own form."""

    def observation_vectors(self, natives: Sequence[Any]) -> Array:
        """As `observation_vector` for many, giving shape (batch, entries)."""

    def native_observations(self, vectors: Array) -> Sequence[Any]:
        """As `native_observation`, for each row."""

    def action_vectors(self, natives: Sequence[Any]) -> Array:
        """As `action_vector` for many, giving shape (batch, entries)."""

    def native_actions(self, vectors: Array) -> Sequence[Any]:
        """As `native_action`, for each row."""


@dataclass(frozen=True)
class TaskSpec:
    """Layouts, limits, timing and symmetry.

    keys: the dictionary form of an observation, as slices of the vector. Empty if it has none.
    symmetry: the elements of the task's symmetry group, without the identity.
    measures: what is reported about an episode, besides its success and return.
    causes: the task's own causes of failure, each with its meaning in words.
    limits: what a policy must keep to, however well it does otherwise.
    objective: the figure by which policies are judged.
    scoring_steps: the length of the episodes that judge a result, where those are longer.
    tuned_for_return: whether `tune` seeks return, where the objective alone would reward idling.
    rest_action: a command that keeps the robot as it starts, if zero does not.
    kept_on_stop: action groups that keep their last value when the robot stops, such as a grip.
    codec: for another library's environment, whose rewards are its own and cannot be relabelled.
    """

    observation: Layout
    action: Layout
    action_low: Array
    action_high: Array
    control_period_s: float
    episode_steps: int
    symmetry: tuple[Transform, ...] = ()
    keys: Mapping[str, slice] = field(default_factory=dict)
    measures: tuple[Measure, ...] = ()
    objective: Measure = SUCCESS
    scoring_steps: int = 0
    tuned_for_return: bool = False
    rest_action: Array | float = 0.0
    kept_on_stop: tuple[str, ...] = ()
    gait: Gait | None = None
    codec: Codec | None = None
    causes: Mapping[str, str] = field(default_factory=dict)
    limits: tuple[Limit, ...] = ()

    @property
    def has_goal(self) -> bool:
        """Whether the observation has an achieved and a desired goal."""
        return ACHIEVED_GOAL in self.observation and DESIRED_GOAL in self.observation

    @property
    def can_relabel(self) -> bool:
        """Whether hindsight can give an episode another goal, and work out its rewards anew."""
        return self.has_goal and self.codec is None

    @property
    def reported(self) -> tuple[Measure, ...]:
        """Success and the task's measures, with the objective first."""
        return tuple(dict.fromkeys((self.objective, SUCCESS, *self.measures)))

    @property
    def by_success(self) -> bool:
        """Whether searches and choices seek success, and not a graded figure."""
        return self.objective == SUCCESS and not self.tuned_for_return

    @property
    def all_causes(self) -> dict[str, str]:
        """The causes of failure that every task has, and then its own."""
        return {**CAUSES, **self.causes}

    def limited(self, limits: Mapping[str, float]) -> "TaskSpec":
        """Return the spec with limits on measures, on the time to settle, or on causes, by name."""
        valid = {m.name: m for m in (*self.measures, SETTLING, *map(share_of, self.all_causes))}
        for name in limits.keys() - valid.keys():
            raise unknown_name("measure or cause in env.limits", name, valid)
        return dataclasses.replace(self, limits=tuple(Limit(valid[n], limits[n]) for n in limits))

    @property
    def interface(self) -> tuple[list[str], list[str], float]:
        """What two tasks must share for one policy to drive both."""
        return self.observation.entries, self.action.entries, self.control_period_s

    @functools.cached_property
    def action_half_range(self) -> Array:
        """Half of each action entry's range, in that entry's unit."""
        return (self.action_high - self.action_low) / 2.0

    @property
    def idle_action(self) -> Array:
        """The command in force before the first one arrives."""
        return self.limit(np.zeros(self.action.size) + self.rest_action)

    def limit(self, command: Array) -> Array:
        """Return commands, shape (..., action entries), clipped to the action's limits."""
        return clip(command, self.action_low, self.action_high)

    def repeated(self, times: int) -> "TaskSpec":
        """Return the spec of a controller whose every command is given `times` in a row."""
        if times == 1:
            return self
        return dataclasses.replace(
            self,
            control_period_s=times * self.control_period_s,
            episode_steps=-(-self.episode_steps // times),
            scoring_steps=-(-self.scoring_steps // times),
        )

    def native_observation(self, vector: Array) -> Any:
        """Return one observation as the task's Gymnasium environment gives it."""
        if self.codec is not None:
            return self.codec.native_observation(vector)
        return {key: vector[part].copy() for key, part in self.keys.items()} or vector.copy()

    def native_observations(self, vectors: Array) -> Sequence[Any]:
        """Return `native_observation` of each row of (batch, entries)."""
        if self.codec is not None:
            return self.codec.native_observations(vectors)
        return [self.native_observation(vector) for vector in vectors]
