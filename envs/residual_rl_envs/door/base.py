"""The scripted door controller: approach, grasp, turn the handle, and swing along the arc."""

from enum import IntEnum
from typing import ClassVar

import numpy as np

from residual_rl.core.arrays import Array, clip, length
from residual_rl.core.base_policy import BasePolicy, Tunable
from residual_rl.core.rotations import cross
from residual_rl_envs.door.spec import OBSERVATION

# Fingers that come closer together than this, in metres, hold nothing.
_EMPTY_GAP = 0.008
# Beyond this angle, in radians, the bolt has passed the frame.
_AJAR = 0.08
_UP = np.array([0.0, 0.0, 1.0])


def _beside(*parts: Array) -> Array:
    return np.concatenate(parts, axis=1)


class Phase(IntEnum):
    """The stages of opening the door, in order."""

    APPROACH = 0
    REACH = 1
    GRASP = 2
    TURN = 3
    SWING = 4


class DoorBase(BasePolicy):
    """Gains are commands per metre or radian of error, and efforts are commands."""

    phases = Phase
    memory: ClassVar = {"closing_steps": ()}
    tunables: ClassVar = {
        "approach_gain": Tunable(31.0, 5.0, 60.0),
        "wrist_gain": Tunable(1.65, 0.5, 8.0),
        "centring_gain": Tunable(14.9, 0.0, 50.0),
        "follow_share": Tunable(0.0534, 0.0, 1.0),
        "standoff": Tunable(0.055, 0.04, 0.1),
        "line_tolerance": Tunable(0.0151, 0.003, 0.04),
        "grasp_tolerance": Tunable(0.0122, 0.003, 0.03),
        "close_steps": Tunable(5.0, 0.5, 10.0),
        "turn_effort": Tunable(0.509, 0.1, 1.0),
        "turn_angle": Tunable(0.624, 0.4, 0.85),
        "swing_gain": Tunable(4.57, 1.0, 12.0),
        "swing_effort": Tunable(0.996, 0.2, 1.0),
        "swing_angle": Tunable(0.601, 0.5, 0.8),
    }

    def act(self, observation: Array) -> Array:
        """Return the commands of the hand, the wrist and the gripper, (batch, action entries)."""
        seen = {name: observation[:, OBSERVATION[name]] for name in OBSERVATION.names}
        params = {name: value[:, None] for name, value in self.params.items()}
        door_yaw = seen["door_angle"] * seen["hinge_side"] * seen["opens_away"]
        normal = _beside(np.cos(door_yaw), np.sin(door_yaw), 0 * door_yaw)
        to_handle = seen["handle_from_grip"]
        off_line = to_handle - np.vecdot(to_handle, normal)[:, None] * normal
        self._advance(seen, off_line)

        # The hand turns with the door, and stays level except to turn the handle.
        roll, _, yaw = seen["grip_rotation"].T[..., None]
        level = -params["wrist_gain"] * roll
        face = params["wrist_gain"] * (params["follow_share"] * door_yaw - yaw)
        gain = params["approach_gain"]
        centre = _beside(params["centring_gain"] * off_line, 0 * roll)
        latched = seen["door_angle"] < _AJAR
        move = self.by_phase(
            lambda: _beside(gain * (to_handle - params["standoff"] * normal), level),
            lambda: _beside(gain * to_handle, level),
            lambda: _beside(0 * to_handle, level),
            lambda: centre + self._turn(seen, params, normal),
            lambda: (
                centre
                + self._turn(seen, params, normal) * latched
                + self._swing(seen, params, normal)
            ),
        )
        return _beside(move, face, np.where(self.phase >= int(Phase.GRASP), -1.0, 1.0)[:, None])

    def _advance(self, seen: dict[str, Array], off_line: Array) -> None:
        params = self.params
        closing = self.state["closing_steps"]
        distance = length(seen["handle_from_grip"])
        lost = (seen["finger_gap"][:, 0] < _EMPTY_GAP) | (distance > 0.07)
        self.phase[(self.phase >= int(Phase.TURN)) & lost] = int(Phase.APPROACH)
        ready = (length(off_line) < params["line_tolerance"]) & (seen["finger_gap"][:, 0] > 0.065)
        self.switch(Phase.APPROACH, Phase.REACH, ready)
        self.switch(Phase.REACH, Phase.GRASP, distance < params["grasp_tolerance"])
        closing[...] = np.where(self.during(Phase.GRASP), closing + 1, 0)
        self.switch(Phase.GRASP, Phase.TURN, closing > params["close_steps"])
        free = (seen["handle_type"][:, 2] > 0.5) | (seen["door_angle"][:, 0] > _AJAR)
        self.switch(
            Phase.TURN, Phase.SWING, free | (seen["handle_angle"][:, 0] > params["turn_angle"])
        )

    def _turn(self, seen: dict[str, Array], params: dict[str, Array], normal: Array) -> Array:
        """Twist the wrist, and also press a lever down along its own arc."""
        lever, _, pull = seen["handle_type"].T[..., None]
        side = seen["hinge_side"]
        angle = seen["handle_angle"]
        to_hinge = side * cross(_UP, normal)
        down = -np.sin(angle) * to_hinge - np.cos(angle) * _UP
        effort = params["turn_effort"] * clip(5.0 * (params["turn_angle"] - angle) + 1.0, 0, 1)
        return effort * _beside(0.6 * lever * down, -side * (1.0 - pull))

    def _swing(self, seen: dict[str, Array], params: dict[str, Array], normal: Array) -> Array:
        """Move square to the door. The arm's compliance takes up the rest of the arc."""
        effort = params["swing_gain"] * (params["swing_angle"] - seen["door_angle"])
        effort = np.minimum(effort, params["swing_effort"]) * seen["opens_away"]
        return _beside(effort * normal, np.zeros_like(effort))
