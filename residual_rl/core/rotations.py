"""Batched rotations. Quaternions are (w, x, y, z)."""

import numpy as np

from residual_rl.core.arrays import Array, columns, direction, length

_IDENTITY = np.eye(3)
_IDENTITY_4 = np.eye(4)
_SKEW = np.cross(_IDENTITY[None], _IDENTITY[:, None]).reshape(3, 9)


def _outer_less_identity(matrix: Array) -> Array:
    """Return 4 q q^T - I, which is linear in the rotation matrix of q."""
    axis = _SKEW @ matrix.ravel()
    trace = np.trace(matrix)
    return np.block([[trace, axis], [axis[:, None], matrix + matrix.T - trace * _IDENTITY]])


_OUTER = np.array([_outer_less_identity(unit.reshape(3, 3)).ravel() for unit in np.eye(9)])


def euler_from_quaternion(quaternion: Array) -> Array:
    """Return (roll, pitch, yaw) such that R = Rx(roll) Ry(pitch) Rz(yaw), as Fetch tasks use."""
    r00, r01, r02, _, _, r12, _, _, r22 = matrix_from_quaternion(quaternion).reshape(-1, 9).T
    pitch = np.arctan2(r02, np.hypot(r12, r22))
    return columns(np.arctan2(-r12, r22), pitch, np.arctan2(-r01, r00))


def quaternion_from_euler(angles: Array) -> Array:
    """The inverse of `euler_from_quaternion`."""
    cx, cy, cz = np.cos(angles.T / 2)
    sx, sy, sz = np.sin(angles.T / 2)
    w = cx * cy * cz - sx * sy * sz
    x = sx * cy * cz + cx * sy * sz
    y = cx * sy * cz - sx * cy * sz
    z = cx * cy * sz + sx * sy * cz
    return columns(w, x, y, z)


def skew(vectors: Array) -> Array:
    """Return the matrices that take a cross product with the vectors."""
    return (vectors @ _SKEW).reshape(*vectors.shape, 3)


def cross(one: Array, other: Array) -> Array:
    """As `np.cross`, which is slow on the few vectors of a single robot."""
    return (skew(one) @ other[..., None])[..., 0]


def matrix_from_quaternion(quaternion: Array) -> Array:
    """Return rotation matrices, (..., 3, 3), for unit quaternions, (..., 4)."""
    across = skew(quaternion[..., 1:])
    return _IDENTITY + 2 * (quaternion[..., :1, None] * across + across @ across)


def quaternion_from_matrix(matrix: Array) -> Array:
    """Return the quaternion with w >= 0, from the best-conditioned row of 4 q q^T."""
    outer = (matrix.reshape(-1, 9) @ _OUTER).reshape(-1, 4, 4) + _IDENTITY_4
    row = outer[np.arange(len(matrix)), outer.diagonal(0, 1, 2).argmax(axis=1)]
    return row / np.copysign(length(row), row[:, 0])[:, None]


def matrix_from_turn(turn: Array) -> Array:
    """A turn is a rotation's axis times its angle."""
    angle = np.maximum(length(turn), 1e-12)[..., None, None]
    across = skew(turn) / angle
    return _IDENTITY + np.sin(angle) * across + (1 - np.cos(angle)) * (across @ across)


def turn_from_matrix(matrix: Array) -> Array:
    """The inverse of `matrix_from_turn`, with angles up to pi."""
    quaternion = quaternion_from_matrix(matrix)
    angle = 2 * np.arctan2(length(quaternion[:, 1:]), quaternion[:, 0])
    return angle[:, None] * direction(quaternion[:, 1:])


def small_turn(matrix: Array) -> Array:
    """A quicker `turn_from_matrix`, with the angle's sine in place of the angle."""
    return matrix.reshape(*matrix.shape[:-2], 9) @ _SKEW.T / 2
