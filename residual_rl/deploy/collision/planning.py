"""A path between two poses, by RRT-Connect (Kuffner and LaValle, 2000)."""

from collections.abc import Callable

import numpy as np

from residual_rl.core.arrays import Array, clip

IsFree = Callable[[Array, Array], bool]  # whether the straight way from one pose to another is

_STEP_M = 0.3  # the furthest that one branch may move any point of the robot
_ROUNDS_TO_WIDEN = 100  # samples come from near the two poses at first, for a short way
_SHORTCUTS = 30


class _Tree:
    def __init__(self, root: Array, levers: Array, is_free: IsFree) -> None:
        self._poses = root[None]
        self._parents = [-1]
        self._levers = levers
        self._is_free = is_free

    @property
    def newest(self) -> Array:
        return self._poses[-1]

    def grow(self, target: Array, branches: int) -> bool:
        """Add up to this many branches towards `target`. Return whether any was free."""
        distances = np.abs(self._poses - target) @ self._levers
        node = int(distances.argmin())
        left = distances.min()
        for count in range(branches):
            pose = self._poses[node]
            following = target if left <= _STEP_M else pose + (target - pose) * (_STEP_M / left)
            if not self._is_free(pose, following):
                return count > 0
            self._poses = np.vstack([self._poses, following])
            self._parents.append(node)
            node = len(self._parents) - 1
            left = left - _STEP_M
            if following is target:
                break
        return True

    def way_to_root(self) -> list[Array]:
        way = []
        node = len(self._parents) - 1
        while node >= 0:
            way.append(self._poses[node])
            node = self._parents[node]
        return way


def find_path(
    ends: Array, limits: Array, levers: Array, is_free: IsFree, rounds: int
) -> list[Array] | None:
    """Return the corners of a free path, with both ends, or None. The same input gives the same.

    Args:
        ends: the first and the last pose, (2, joints).
        limits: each joint's lowest and highest position, (2, joints).
        levers: how far a unit of each joint's motion can move the robot, in metres.
        rounds: how many random poses to try.
    """
    if is_free(*ends):
        return list(ends)
    random = np.random.default_rng(0)
    trees = [_Tree(end, levers, is_free) for end in ends]
    for number in range(rounds):
        widening = min(0.1 + number / _ROUNDS_TO_WIDEN / 4, 1.0) * (limits[1] - limits[0])
        low = clip(ends.min(axis=0) - widening, *limits)
        high = clip(ends.max(axis=0) + widening, *limits)
        one = trees[number % 2]
        other = trees[1 - number % 2]
        if not one.grow(random.uniform(low, high), branches=2):
            continue
        if other.grow(one.newest, branches=1000) and np.array_equal(one.newest, other.newest):
            path = trees[0].way_to_root()[::-1] + trees[1].way_to_root()[1:]
            return _shortened(path, is_free, random)
    return None


def _shortened(path: list[Array], is_free: IsFree, random: np.random.Generator) -> list[Array]:
    path = _without_needless_corners(path, is_free)
    for _ in range(_SHORTCUTS if len(path) > 2 else 0):
        first, last = np.sort(random.choice(len(path) - 1, 2, replace=False))
        leave, join = (path[n] + random.uniform() * (path[n + 1] - path[n]) for n in (first, last))
        if is_free(leave, join):
            path = [*path[: first + 1], leave, join, *path[last + 1 :]]
    return _without_needless_corners(path, is_free)


def _without_needless_corners(path: list[Array], is_free: IsFree) -> list[Array]:
    kept = [0]
    while kept[-1] < len(path) - 1:
        further = range(len(path) - 1, kept[-1] + 1, -1)
        kept.append(next((n for n in further if is_free(path[kept[-1]], path[n])), kept[-1] + 1))
    return [path[n] for n in kept]
