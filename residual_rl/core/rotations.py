"""Batched rotations. Quaternions are (w, x, y, z)."""

import numpy as np

from residual_rl.core.arrays import Array


def euler_from_quaternion(quaternion: Array) -> Array:
    """Return (roll, pitch, yaw) such that R = Rx(roll) Ry(pitch) Rz(yaw), as Fetch tasks use."""
    w, x, y, z = quaternion.T
    r00, r01, r02 = w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)
    r12, r22 = 2 * (y * z - w * x), w * w - x * x - y * y + z * z
    pitch = np.arctan2(r02, np.hypot(r12, r22))
    return np.stack([np.arctan2(-r12, r22), pitch, np.arctan2(-r01, r00)], axis=1)


def quaternion_from_euler(angles: Array) -> Array:
    """The inverse of `euler_from_quaternion`."""
    (cx, cy, cz), (sx, sy, sz) = np.cos(angles.T / 2), np.sin(angles.T / 2)
    w, x = cx * cy * cz - sx * sy * sz, sx * cy * cz + cx * sy * sz
    y, z = cx * sy * cz - sx * cy * sz, cx * cy * sz + sx * sy * cz
    return np.stack([w, x, y, z], axis=1)
