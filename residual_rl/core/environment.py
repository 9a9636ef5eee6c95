"""The batched environment, as learners and scorers see it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.layout import Layout
from residual_rl.core.measures import Measure
from residual_rl.core.spec import TaskSpec


@dataclass(frozen=True)
class Outcome:
    """The result of one control step.

    terminated: the task really ended, so nothing follows.
    truncated: the time ran out or the simulation diverged, so the value bootstraps.
    measures: this step's share of each of the task's measures.
    failures: for each of the task's own causes of failure, whether it has just ended the episode.
    sent: the commands as the limits on the joints left them, or None where nothing limits those.
    """

    reward: Array
    terminated: Array
    truncated: Array
    success: Array
    diverged: Array
    measures: Mapping[str, Array] = field(default_factory=dict)
    failures: Mapping[str, Array] = field(default_factory=dict)
    sent: Array | None = None

    @property
    def ended(self) -> Array:
        """Whether each episode is over, for either reason, shape (batch,)."""
        return self.terminated | self.truncated


def joined(
    outcomes: Sequence[Outcome], ran: Sequence[Array], measures: Sequence[Measure]
) -> Outcome:
    """Return several steps as one. `ran` says which episodes took each of them."""
    steps = np.sum(ran, axis=0)
    last = np.maximum(steps - 1, 0), np.arange(len(steps))
    totals = {m: np.full(len(steps), m.start) for m in measures}
    for outcome, took in zip(outcomes, ran, strict=True):
        totals = {m: m.added(total, outcome.measures[m.name], took) for m, total in totals.items()}
    return Outcome(
        reward=np.sum([one.reward for one in outcomes], axis=0),
        terminated=np.any([one.terminated for one in outcomes], axis=0),
        truncated=np.any([one.truncated for one in outcomes], axis=0),
        success=np.array([one.success for one in outcomes])[last],
        diverged=np.any([one.diverged for one in outcomes], axis=0),
        measures={m.name: m.finished(total, steps) for m, total in totals.items()},
        failures={
            name: np.any([one.failures[name] for one in outcomes], axis=0)
            for name in outcomes[0].failures
        },
        sent=outcomes[0].sent,
    )


class Environment(Protocol):
    """Never resets by itself: an ended episode keeps its final observation until `reset`.

    observation: what the robot's sensors would give, with noise and delay.
    truth: the same entries without either, for the critic and the reward only.
    parameters: each episode's randomized values, named by `parameter_layout`.
    running: whose episodes go on. Clearing an entry halts its episode.
    """

    spec: TaskSpec
    count: int
    parameter_layout: Layout
    observation: Array
    truth: Array
    parameters: Array
    running: Array

    def reset(self, mask: Array, seeds: Array, parameters: Array | None = None) -> None:
        """Start new episodes where `mask` is set, with one seed for each.

        `parameters` has a row for each too. Its numbers take the place of draws, and NaN does not.
        """

    def step(self, command: Array) -> Outcome:
        """Advance each running episode by one step, with (count, action entries) commands."""

    def image(self) -> Array:
        """Return what the cameras see, as (batch, height, width, 3 for each camera) bytes."""

    def reward(self, truth: Array) -> Array:
        """Return the reward for arriving at these true observations."""

    def forget_unstored(self) -> None:
        """Drop what `state` cannot store, so that a copy loaded from it would go on the same."""

    def state(self) -> State:
        """Return all that the episodes under way need in order to go on, for a checkpoint."""

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
