"""The scripted push controller: get behind the block, then push it along the line to the goal."""

from enum import IntEnum
from typing import ClassVar

import numpy as np

from residual_rl.core.arrays import Array, clip, columns, direction, length, limit_length
from residual_rl.core.base_policy import BasePolicy, Tunable


class Phase(IntEnum):
    """The stages of a push, in order. The base starts over if the block strays."""

    TRAVEL = 0
    DESCEND = 1
    PUSH = 2
    REST = 3


class PushBase(BasePolicy):
    """Gains are commands per metre of error, speeds are commands, and the rest are metres."""

    phases = Phase
    resting: ClassVar[tuple[str, ...]] = ("rest",)
    tunables: ClassVar = {
        "travel_gain": Tunable(29.6, 3.0, 40.0),
        "push_gain": Tunable(10.3, 1.0, 30.0),
        "steer_gain": Tunable(5.85, 0.0, 40.0),
        "push_speed": Tunable(0.876, 0.1, 1.0),
        "standoff": Tunable(0.0609, 0.04, 0.12),
        "hover": Tunable(0.0592, 0.04, 0.12),
        "line_tolerance": Tunable(0.0438, 0.005, 0.06),
        "slip_tolerance": Tunable(0.0264, 0.015, 0.08),
        "rest_radius": Tunable(0.026, 0.005, 0.045),
    }

    def act(self, observation: Array) -> Array:
        """Return the commands, shape (batch, 4). The gripper's is zero."""
        layout = self.spec.observation
        params = self.params
        block = observation[:, layout["object_position"]]
        hand = observation[:, layout["grip_position"]] - block
        to_goal = (observation[:, layout["desired_goal"]] - block)[:, :2]
        forward = direction(to_goal)
        remaining = length(to_goal)
        ahead = np.vecdot(hand[:, :2], forward)
        off_line = hand[:, :2] - ahead[:, None] * forward
        to_standoff = -params["standoff"][:, None] * forward - hand[:, :2]

        lined_up = length(to_standoff) < params["line_tolerance"]
        slipped = (length(off_line) > params["slip_tolerance"]) | (ahead > 0)
        self.switch(Phase.REST, Phase.TRAVEL, self._has_strayed(observation, to_goal))
        self.switch(Phase.TRAVEL, Phase.DESCEND, lined_up)
        self.switch(Phase.DESCEND, Phase.PUSH, hand[:, 2] < 0.02)
        self.switch(Phase.PUSH, Phase.TRAVEL, slipped)
        self.phase[self._has_arrived(observation, to_goal)] = int(Phase.REST)

        move = self.by_phase(
            lambda: self._travel(hand, to_standoff),
            lambda: self._servo(to_standoff, -hand[:, 2]),
            lambda: self._push(hand, forward, remaining, off_line),
            lambda: np.zeros_like(hand),
        )
        return self.spec.action.pack(self.count, hand=move)

    def _has_arrived(self, observation: Array, to_goal: Array) -> Array:
        return length(to_goal) < self.params["rest_radius"]

    def _has_strayed(self, observation: Array, to_goal: Array) -> Array:
        return length(to_goal) > self.params["rest_radius"] + 0.015

    def _speed(self, remaining: Array) -> Array:
        return np.minimum(self.params["push_gain"] * remaining, self.params["push_speed"])

    def _servo(self, across: Array, up: Array) -> Array:
        gain = self.params["travel_gain"]
        return columns(*limit_length(gain[:, None] * across, 1.4).T, gain * up)

    def _travel(self, hand: Array, to_standoff: Array) -> Array:
        """Go to the standoff point, over the block if it lies in the way."""
        path = direction(to_standoff)
        closest = clip(-np.vecdot(hand[:, :2], path), 0.0, length(to_standoff))
        in_the_way = (length(hand[:, :2] + closest[:, None] * path) < 0.055) & (closest > 0)
        in_the_way |= (length(hand[:, :2]) < 0.05) & (hand[:, 2] > 0.03)
        height = np.where(in_the_way, self.params["hover"], 0.0)
        must_climb = in_the_way & (hand[:, 2] < 0.04) & (length(hand[:, :2]) < 0.1)
        return self._servo(to_standoff * ~must_climb[:, None], height - hand[:, 2])

    def _push(self, hand: Array, forward: Array, remaining: Array, off_line: Array) -> Array:
        params = self.params
        across = (
            self._speed(remaining)[:, None] * forward - params["steer_gain"][:, None] * off_line
        )
        return columns(*across.T, -params["travel_gain"] * hand[:, 2])
