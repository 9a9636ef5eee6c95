"""What the pick-and-place and hook controllers share: come from above, descend and close."""

from collections.abc import Callable
from enum import IntEnum
from typing import ClassVar

import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.core.base_policy import BasePolicy

# Fingers that come closer together than this, in metres, hold nothing.
_EMPTY_GAP = 0.012
_KNOCKED_AWAY = 0.04

Move = Callable[[], Array]


class Grasp(IntEnum):
    """The first members of a subclass's phases. Its own begin at HOLD."""

    APPROACH = 0
    DESCEND = 1
    CLOSE = 2
    HOLD = 3


class GraspingBase(BasePolicy):
    """A subclass declares `approach_gain` (commands per metre of error), `hover`,
    `hover_tolerance` and `grasp_tolerance` (metres), and `close_steps` among its tunables.
    """

    memory: ClassVar = {"closing_steps": ()}

    def grasp(self, observation: Array, to_handle: Array) -> list[Move]:
        """Advance the grasp's phases, and return how to work out the hand's move in each."""
        params = self.params
        closing = self.state["closing_steps"]
        gap = observation[:, self.spec.observation["finger_position"]].sum(axis=1)
        lost = (gap < _EMPTY_GAP) | (length(to_handle) > 0.12)
        self.phase[(self.phase >= Grasp.HOLD) & lost] = Grasp.APPROACH
        aside = length(to_handle[:, :2]) - params["hover_tolerance"]
        self.switch(Grasp.DESCEND, Grasp.APPROACH, aside > _KNOCKED_AWAY)
        self.switch(Grasp.APPROACH, Grasp.DESCEND, aside < 0.0)
        self.switch(Grasp.DESCEND, Grasp.CLOSE, length(to_handle) < params["grasp_tolerance"])
        closing[...] = np.where(self.phase == Grasp.CLOSE, closing + 1, 0)
        self.switch(Grasp.CLOSE, Grasp.HOLD, closing > params["close_steps"])

        gain = params["approach_gain"][:, None]
        return [
            lambda: gain * (to_handle + params["hover"][:, None] * [0.0, 0.0, 1.0]),
            lambda: gain * to_handle,
            lambda: np.zeros_like(to_handle),
        ]

    def command(self, moves: list[Move]) -> Array:
        """Return the action of the current phase, given the hand's move in every phase."""
        gripper = np.where(self.phase >= Grasp.CLOSE, -1.0, 1.0)
        hand = self.by_phase(*moves)
        return self.spec.action.pack(self.count, hand=hand, gripper=gripper)
