"""The conversions from commands to joint targets that shipped tasks and users' tasks share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array, length, limit_length
from residual_rl.robot.kinematics import PRECISE, Kinematics, Solver
from residual_rl.robot.rig import Joint


@dataclass(frozen=True)
class HandSteps:
    """Turns a step of the hand into joint targets, by one step of inverse kinematics.

    A step moves the last target on, so the hand keeps its speed however the robot lags. Steps from
    the measured hand would slow it threefold under 80 ms, and make a stiff arm stop and go. What
    keeps the target from running away is a limit on its lead, of one of two kinds.

    Attributes:
        kinematics: of the arm.
        movable: (joints,), false for those that must keep still.
        lead_m: a blocked hand's target stops this far ahead of it.
        lead_steps: if given, the target heads for the point that many steps from the measured hand.
            A small command then asks for a small force, and a slow approach cannot wind up.
        solver: for the inverse kinematics.
    """

    kinematics: Kinematics
    movable: Array
    lead_m: float = np.inf
    lead_steps: float | None = None
    solver: Solver = PRECISE

    def joint_step(self, last: Array, hand: Array, move: Array, turn: Array) -> Array:
        """Return how far the joints' targets go from the `last` ones, both (batch, joints).

        `hand` is the measured position, and `move` and `turn` are in the world. All are (batch, 3).
        """
        aim = self.kinematics.tool(last)
        if self.lead_steps is not None:
            move = limit_length(hand + self.lead_steps * move - aim.position, length(move))
        wanted = hand + limit_length(aim.position + move - hand, self.lead_m)
        return aim.joint_step(wanted - aim.position, turn, self.movable, self.solver)


class Fingers:
    """A gripper's one convention: an opening of 0 is closed, and 1 is as wide as it goes.

    Attributes:
        names: the fingers' joints in the model.
        start: the opening at which an episode begins.
    """

    def __init__(self, joints: Sequence[Joint]) -> None:
        self.names = [joint.simulated for joint in joints]
        # Fingers that mirror each other may have opposite signs.
        ends = np.array([sorted((joint.low, joint.high), key=abs) for joint in joints])
        self._closed = ends[:, 0]
        self._travel = ends[:, 1] - ends[:, 0]
        starts = np.array([joint.start for joint in joints])
        self.start = float(np.mean((starts - self._closed) / self._travel))

    def targets(self, opening: Array) -> Array:
        """Return the (batch, fingers) targets for (batch, 1) openings."""
        return self._closed + opening * self._travel

    def opening_for(self, change: Array) -> Array:
        """Return the (batch, 1) change of the opening for a change of the fingers' targets."""
        return np.mean(change / self._travel, axis=1, keepdims=True)
