"""Checks each command of an episode, over the whole way from the last."""

import math
from collections.abc import Callable

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import unknown_name
from residual_rl.deploy.collision.anatomy import Anatomy
from residual_rl.deploy.collision.collider import Collider, survey, touching
from residual_rl.deploy.guard_settings import GuardSettings

# In a task that is not about contact, a hand's target may still lie this far inside a surface.
_PRESS_M = 0.005
# No point of the robot moves further between two poses that are checked.
_STRIDE_M = 0.04
_SPARE_M = 0.001  # a slide aims this far clear, since it takes curved surfaces for flat
_SLIDES = 2


class CommandCheck:
    """Positions and targets are those of all the rig's joints.

    Args:
        start: the pose in which episodes begin.
        for_contact: whether the task needs its hands to touch things.
    """

    def __init__(
        self, anatomy: Anatomy, start: Array, for_contact: bool, guards: GuardSettings
    ) -> None:
        self._anatomy = anatomy
        watched, at_start = survey(anatomy, start, 2 * guards.clearance_m + _PRESS_M)
        hands = touching(anatomy)
        # What has a joint of its own, such as a door, is there to be moved.
        left_out = ~anatomy.of_robot & ~anatomy.is_fixed
        for name in guards.may_touch:
            if not anatomy.named(name).any():
                names = {n for shape in anatomy.solids.shapes for n in (shape.name, shape.body)}
                raise unknown_name("shape or body in guards.may_touch", name, sorted(names - {""}))
            left_out |= anatomy.named(name)
        watched &= np.outer(~left_out, ~left_out)
        if for_contact:  # several fingers that work on one object brush against each other too
            limb = anatomy.limb
            watched &= ~hands & ~((limb[:, None] != limb) & np.outer(limb >= 0, limb >= 0))
        self._least = np.minimum(guards.clearance_m, at_start / 2)
        self._least[hands] = np.minimum(at_start[hands], 0.0) - _PRESS_M
        self._collider = Collider(anatomy, watched, guards.clearance_m)

    def limit(
        self, last: Array, wanted: Array, limited: Callable[[Array], Array], fired: list[str]
    ) -> Array:
        """Return `wanted`, or targets that slide along what it would hit, or else `last`.

        `limited` puts changed targets through the other guards again.
        """
        least = self._least
        hit = self._first_hit(last, wanted, least)
        if hit is None:
            return wanted
        # Parts that are too near already may stay so, and may part.
        least = np.minimum(least, self._collider.distances(last) - 1e-6)
        for slide in range(_SLIDES + 1):
            hit = self._first_hit(last, wanted, least)
            if hit is None:
                return wanted
            pose, contacts, owed, label = hit
            fired.append(f"collision: {label}")
            if slide < _SLIDES:
                gradients = self._collider.gradients(contacts, len(wanted))
                owed = np.maximum(owed + _SPARE_M - gradients @ (wanted - pose), 0.0)
                wanted = limited(wanted + np.linalg.lstsq(gradients, owed, rcond=0.05)[0])
        return last

    def about_to_hit(self, positions: Array, ahead: Array) -> str:
        """Return the parts that would meet between two poses, or nothing."""
        least = np.minimum(self._least, 0.0)
        if self._first_hit(positions, ahead, least) is None:
            return ""
        least = np.minimum(least, self._collider.distances(positions) - _SPARE_M)
        hit = self._first_hit(positions, ahead, least)
        return "" if hit is None else hit[3]

    def _first_hit(
        self, one: Array, other: Array, least: Array
    ) -> tuple[Array, Array, Array, str] | None:
        """Return the pose, its contacts that are too near, by how much, and the worst pair."""
        change = other - one
        poses = max(math.ceil(np.abs(change) @ self._anatomy.levers / _STRIDE_M), 1)
        for number in range(1, poses + 1):
            pose = one + change * (number / poses)
            first, second, distance = self._collider.near(pose)
            if not len(distance):
                continue
            owed = least[first, second] - distance
            worst = owed.argmax()
            if owed[worst] > 0:
                contacts = np.flatnonzero(owed > 0)
                names = (
                    self._anatomy.names[part] for part in sorted((first[worst], second[worst]))
                )
                return pose, contacts, owed[contacts], " and ".join(names)
        return None
