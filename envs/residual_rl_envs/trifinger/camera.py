"""The cube's pose as the robot's cameras give it: ten times a second, late and noisy."""

from collections.abc import Mapping

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.rotations import matrix_from_turn
from residual_rl.core.seeds import Draws

PERIOD_S = 0.1
DELAY_S = 0.09
LONGEST_DELAY_S = 0.39
POSITION_NOISE_M = 0.001
ANGLE_NOISE_RAD = 0.01

_FRAMES = 5  # enough for all that are on their way
# A frame is a position followed by three axes.
MEMORY = {"frames": (_FRAMES, 4, 3), "camera_clock": (), "camera_delay": ()}


def switch_on(draws: Draws, extra_delay_s: Array) -> dict[str, Array]:
    """An episode starts at any moment between two frames."""
    return {
        "camera_clock": draws.uniform("camera_clock", 1, 0.0, PERIOD_S)[:, 0],
        "camera_delay": np.clip(DELAY_S + extra_delay_s, 0.0, LONGEST_DELAY_S),
    }


def see(
    pose: Array, ids: Array, draws: Draws, memory: Mapping[str, Array], elapsed_s: float | None
) -> Array:
    """Return the newest frame that has arrived. `elapsed_s` is None at an episode's start."""
    frames = memory["frames"]
    clock = memory["camera_clock"]
    clock[ids] += elapsed_s or 0.0
    due = (clock[ids] >= PERIOD_S) | (elapsed_s is None)
    if due.any():
        noise = draws.normal("camera_noise", 6)[due]
        taking = ids[due]
        frame = pose[due].reshape(-1, 4, 3)
        frame[:, 0] += POSITION_NOISE_M * noise[:, :3]
        frame[:, 1:] = frame[:, 1:] @ matrix_from_turn(ANGLE_NOISE_RAD * noise[:, 3:])
        frames[taking, 1:] = frame[:, None] if elapsed_s is None else frames[taking, :-1]
        frames[taking, 0] = frame
        clock[taking] %= PERIOD_S
    on_their_way = np.ceil((memory["camera_delay"][ids] - clock[ids]) / PERIOD_S)
    return frames[ids, np.maximum(on_their_way, 0).astype(int)].reshape(-1, 12)
