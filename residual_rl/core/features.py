"""What the actor sees: the observation, a short history, and what the base is doing."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.layout import Field, Layout
from residual_rl.core.spec import ACHIEVED_GOAL, DESIRED_GOAL, TaskSpec
from residual_rl.core.symmetry import AffineMap, Transform, side_by_side


class Features:
    """Builds the actor's input vector. In order, it holds:

    1. the visible entries of the observation;
    2. for a goal-conditioned task, desired minus achieved goal;
    3. for each of the last `history` steps, how the visible entries then differed from now
       (consecutive observations are nearly equal, so differences normalize far better);
    4. with `clock`, the share of the episode's steps that has passed;
    5. the last `history` commands;
    6. the base's action, and its phase as a one-hot vector.
    """

    def __init__(
        self,
        spec: TaskSpec,
        phases: type[IntEnum],
        history: int,
        hidden: Sequence[str],
        clock: bool = False,
    ) -> None:
        self.spec = spec
        self.history = history
        self.clock = clock
        layout = spec.observation
        self.phases = Layout(Field(phase.name.lower()) for phase in phases)
        self.visible = np.setdiff1d(
            np.arange(layout.size), layout.indices(hidden, "observation entry to hide")
        )
        self._desired = layout.indices([DESIRED_GOAL] if spec.has_goal else [])
        self._achieved = layout.indices([ACHIEVED_GOAL] if spec.has_goal else [])
        shown = np.isin(self._desired, self.visible) & np.isin(self._achieved, self.visible)
        self._changing = np.setdiff1d(self.visible, np.r_[self._desired, self._achieved])
        self._desired = self._desired[shown]
        self._achieved = self._achieved[shown]
        # Parts 2 and 3 are one subtraction, of entries of the observations laid end to end.
        past = [ago * layout.size + self._changing for ago in range(1, history + 1)]
        self._differing = np.concatenate([self._desired, *past])
        self._subtracted = np.concatenate([self._achieved, *[self._changing] * history])
        self.present = len(self.visible) + len(self._desired)  # the first two parts
        self.size = (
            self.present
            + history * len(self._changing)
            + clock
            + (history + 1) * spec.action.size
            + self.phases.size
        )

    def __call__(
        self,
        observations: Array,
        commands: Array,
        base_action: Array,
        phase: Array,
        steps: Array | None = None,
    ) -> Array:
        """Return (batch, size) features.

        `observations` is (batch, history + 1, entries) and `commands` is (batch, at least
        history, entries). Both have the newest first. `steps` is (batch,): how many each episode
        has taken. Only a clock needs it.
        """
        count = len(observations)
        flat = observations.reshape(count, -1)
        parts = [flat[:, self.visible], flat[:, self._differing] - flat[:, self._subtracted]]
        if self.clock:
            assert steps is not None
            parts.append(np.minimum(steps / self.spec.episode_steps, 1.0)[:, None])
        parts += [
            commands[:, : self.history].reshape(count, -1),
            base_action,
            phase[:, None] == np.arange(self.phases.size),
        ]
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def describe(self) -> list[tuple[str, str]]:
        """Return each feature's name and unit."""
        seen = list(self.spec.observation.units.items())
        sent = self.spec.action.units.items()
        ago = range(1, self.history + 1)
        return [
            *(seen[i] for i in self.visible),
            *((f"{seen[i][0]} minus achieved", seen[i][1]) for i in self._desired),
            *((f"{seen[i][0]}[-{n}] minus now", seen[i][1]) for n in ago for i in self._changing),
            *([("clock", "episodes")] if self.clock else []),
            *((f"command.{name}[-{n}]", unit) for n in ago for name, unit in sent),
            *((f"base.{name}", unit) for name, unit in sent),
            *((f"phase.{name}", "") for name in self.phases.entries),
        ]

    def map_under(self, transform: Transform) -> AffineMap:
        """Return what a symmetry of the task does to the features."""
        layout = self.spec.observation
        observation = transform.on(layout)
        action = transform.on(self.spec.action)
        visible, desired, changing = (
            observation.restricted(kept, layout, "env.hidden")
            for kept in (self.visible, self._desired, self._changing)
        )
        return side_by_side(
            [
                visible,
                desired.linear(),
                *[changing.linear()] * self.history,
                AffineMap(np.eye(int(self.clock)), np.zeros(int(self.clock))),
                *[action] * (self.history + 1),
                transform.on(self.phases),
            ]
        )
