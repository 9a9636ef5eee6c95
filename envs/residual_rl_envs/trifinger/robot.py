"""The TriFingerPro's dimensions, limits and kinematics, in metres, kilograms and radians.

The figures are those of the Open Dynamic Robot Initiative's robot_properties_fingers and
trifinger_simulation. The origin is the middle of the arena's floor, and z is up. Arrays are
(..., finger, 3), with a finger's upper, middle and lower joint or a vector's x, y and z last.
"""

import numpy as np

from residual_rl.core.arrays import Array, clip, columns
from residual_rl.core.rotations import matrix_from_turn

FINGERS = ("0", "120", "240")
LINKS = ("upper", "middle", "lower")
JOINTS = tuple(f"{link}_{finger}" for finger in FINGERS for link in LINKS)
# Each finger is the one before, turned about z by this angle.
FINGER_SPACING_RAD = -2 * np.pi / 3
MOUNTS = matrix_from_turn(np.outer(np.arange(3), [0.0, 0.0, FINGER_SPACING_RAD]))

MAX_TORQUE_NM = 0.396
SAFETY_DAMPING = np.array([0.08, 0.08, 0.04])
POSITION_GAIN = np.array([15.0, 15.0, 9.0])
VELOCITY_GAIN = np.array([0.5, 1.0, 0.5])
JOINT_LOW = np.array([-0.33, 0.0, -2.7])
JOINT_HIGH = np.array([1.0, 1.57, 0.0])
START_POSE = np.array([0.0, 0.9, -1.7])

LINK_M = 0.16
TIP_RADIUS_M = 0.01
# The upper, middle and lower joint and the tip, each from the one before.
OFFSETS = np.array([[0, 0, 0.29], [0.01685, 0.0505, 0], [0.05015, 0, -LINK_M], [0.019, 0, -LINK_M]])
# The lower link's figures include its tip.
MASSES = np.array([0.26689, 0.27163, 0.06489])
CENTRES = np.array([[0.006, 0.122, 0], [0.03935, 0, -0.08667], [0.01671, 0, -0.05724]])
INERTIAS = 1e-6 * np.array([[1023.6, 64.5, 1022.3], [940.6, 948.2, 75.7], [219.2, 216.7, 7.0]])

GRAVITY = 9.81
_SIDEWAYS = OFFSETS[:, 0].sum()
_SHOULDER = np.array([0.0, OFFSETS[1, 1], OFFSETS[0, 2]])


# The links' first moments of mass: out of the finger's plane, and along the two long links.
_MOMENTS = (
    MASSES @ (np.cumsum(OFFSETS[:3, 0]) + CENTRES[:, 0]),
    MASSES[2] - MASSES[1] * CENTRES[1, 2] / LINK_M,
    -MASSES[2] * CENTRES[2, 2] / LINK_M,
)
# From joint angles to those of the finger's plane, its middle link and its lower link.
_SLOPES = np.array([[1.0, 0.0, 0.0], [0.0, 1.0, 1.0], [0.0, 0.0, 1.0]])


class Fingers:
    """The three fingers at given joint angles, shape (..., finger, joint), in closed form.

    `robot.kinematics.SerialChain` gives the same tips and Jacobians. For 64 robots it takes twice
    as long, in every step of training, and it has no gravity torques.
    """

    def __init__(self, angles: Array) -> None:
        slopes = angles @ _SLOPES
        sines = np.sin(slopes)
        cosines = np.cos(slopes)
        self._sin = sines[..., 0]
        self._cos = cosines[..., 0]
        # How far the middle and the lower link reach forward and down, in their plane.
        self._forward = LINK_M * sines[..., 1], LINK_M * sines[..., 2]
        self._down = LINK_M * cosines[..., 1], LINK_M * cosines[..., 2]
        self._ahead = self._forward[0] + self._forward[1]
        self._below = self._down[0] + self._down[1]

    def tips(self) -> Array:
        """Return the fingertips' positions in the world, shape (..., finger, 3), in metres."""
        return self._placed(self._ahead, self._below)

    def elbows(self) -> Array:
        """Return the upper end of each lower link's axis."""
        return self._placed(self._forward[0], self._down[0])

    def jacobians(self) -> Array:
        """Return (..., finger, joint, 3): how fast each joint moves its tip."""
        sin = self._sin
        cos = self._cos
        ahead = self._ahead
        below = self._below
        local = columns(
            *(-_SIDEWAYS * sin - below * cos, 0 * sin, below * sin - _SIDEWAYS * cos),
            *(ahead * sin, below, ahead * cos),
            *(self._forward[1] * sin, self._down[1], self._forward[1] * cos),
        )
        return local.reshape(*sin.shape, 3, 3) @ MOUNTS.mT

    def gravity_torques(self) -> Array:
        """Return the torques that hold the fingers still."""
        sideways, middle, lower = _MOMENTS
        forward = self._forward
        down = self._down
        return GRAVITY * columns(
            (middle * down[0] + lower * down[1]) * self._sin - sideways * self._cos,
            (middle * forward[0] + lower * forward[1]) * self._cos,
            lower * forward[1] * self._cos,
        )

    def _placed(self, ahead: Array, below: Array) -> Array:
        sin = self._sin
        cos = self._cos
        local = columns(_SIDEWAYS * cos - below * sin, ahead, -_SIDEWAYS * sin - below * cos)
        return np.vecdot(MOUNTS, (local + _SHOULDER)[..., None, :])


def angles_for(tips: Array) -> Array:
    """Inverse kinematics. A tip out of reach gets angles within the limits that come near it."""
    local = np.vecdot(MOUNTS.mT, tips[..., None, :]) - _SHOULDER
    x = local[..., 0]
    ahead = local[..., 1]
    z = local[..., 2]
    below = np.sqrt(np.maximum(x * x + z * z - _SIDEWAYS**2, 1e-6))
    upper = np.arctan2(_SIDEWAYS, below) - np.arctan2(x, -z)
    half_bend = np.arccos(np.minimum(np.hypot(ahead, below) / (2 * LINK_M), 1.0))
    middle = clip(np.arctan2(ahead, below) + half_bend, JOINT_LOW[1], JOINT_HIGH[1])
    aim = np.arctan2(ahead - LINK_M * np.sin(middle), below - LINK_M * np.cos(middle))
    return clip(columns(upper, middle, aim - middle), JOINT_LOW, JOINT_HIGH)
