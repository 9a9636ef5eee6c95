"""Finds a way from where a robot is parked to its start that hits nothing."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.deploy.collision.anatomy import Anatomy
from residual_rl.deploy.collision.collider import Collider, survey, touching
from residual_rl.deploy.collision.planning import find_path
from residual_rl.deploy.guard_settings import WorkspaceSettings
from residual_rl.robot.limits import METRES_PER_RAD
from residual_rl.robot.rig import Joint
from residual_rl.robot.solids import Shape, Solids

# The clearances that are tried in turn, each with its number of random poses.
_ATTEMPTS = ((0.03, 400), (0.01, 800), (0.002, 1500))
_RANGE_M = _ATTEMPTS[0][0]
_FINEST_STRIDE_M = 0.008
# Either end may be nearer to something than the clearance. The way must part from it at this rate,
# from this far off the parked pose, and at once from the start.
_PARTING_M_RAD = 0.1
_CLOSE_BY_RAD = np.array([0.1, 0.0])
# A parked hand that touches something may scrape along it, as a peg must to leave its hole.
_TOUCHING_M = 0.003
_SCRAPE_M = 0.002
_ROUNDING_M = 0.0003
# A parked link that the model has deeper than this in the scene is not where the model thinks.
_IMPOSSIBLE_M = 0.04
# A link that is this deep in an obstacle which the model lacks shows that none is there for it.
_NOT_THERE_M = 0.02


class WayHome:
    """Poses are those of all the rig's `joints`.

    Attributes:
        fingers: which of the joints are a hand's own. A way leaves them as they are.
    """

    def __init__(
        self, solids: Solids, joints: Sequence[Joint], workspace: WorkspaceSettings
    ) -> None:
        added = tuple(_obstacles(solids, workspace))
        anatomy = Anatomy(dataclasses.replace(solids, shapes=solids.shapes + added), joints)
        start = np.array([joint.start for joint in joints])
        watched, at_start = survey(anatomy, start, 2 * _RANGE_M)
        self._anatomy = anatomy
        self._collider = Collider(anatomy, watched, _RANGE_M)
        self._hands = touching(anatomy)
        self._most = np.where(self._hands, np.inf, at_start / 2)  # some links never part far
        is_added = np.arange(len(anatomy.names)) >= len(anatomy.names) - len(added)
        self._added = is_added[:, None] | is_added
        self._scale = np.array([1.0 if j.unit == "rad" else METRES_PER_RAD for j in joints])
        in_hand = anatomy.joint_of[anatomy.hand[: len(solids.links)] >= 0]
        self.fingers = np.array([j.grips and n in in_hand for n, j in enumerate(joints)])

    def find(self, ends: Array, limits: Array, is_allowed: Callable[[Array], bool]) -> list[Array]:
        """Return the corners of a way, with both of its `ends`, or raise a `UserError`.

        Args:
            ends, limits: the parked pose and the start; each joint's lowest and highest position.
            is_allowed: whatever else a pose on the way must satisfy.
        """
        at_ends = np.array([self._collider.distances(end) for end in ends])
        absent = self._added & (at_ends.min(axis=0) < -_NOT_THERE_M)
        self._refuse_the_impossible(at_ends[0])
        allowances = np.where(at_ends > 0, at_ends / 2, at_ends - _ROUNDING_M)
        scraping = self._hands & (at_ends[0] < _TOUCHING_M)
        allowances[0, scraping] = np.minimum(at_ends[0, scraping], 0.0) - _SCRAPE_M
        obstacles: list[str] = []
        for clearance, rounds in _ATTEMPTS:
            least = np.where(absent, -np.inf, np.minimum(self._most, clearance))
            near_ends = np.where(at_ends < least, allowances, np.inf)

            def obstacle(pose: Array, least: Array = least, near_ends: Array = near_ends) -> str:
                if not is_allowed(pose):
                    return "the hand would leave guards.workspace"
                return self._too_near(pose, ends, least, near_ends)

            def is_free(one: Array, other: Array, stride: float = clearance) -> bool:
                poses = self._between(one, other, max(stride, _FINEST_STRIDE_M))
                found = next(filter(None, map(obstacle, poses)), "")
                obstacles.append(found)
                return not found

            path = find_path(ends, limits, self._anatomy.levers + 1e-3, is_free, rounds)
            if path is not None:
                return path
        raise UserError(
            f"no way to the start was found, and on the straight one {obstacles[0]}. "
            "Move the robot nearer to its start by hand"
        )

    def _too_near(self, pose: Array, ends: Array, least: Array, near_ends: Array) -> str:
        one, other, distance = self._collider.near(pose)
        if not (distance < least[one, other]).any():
            return ""
        away = np.maximum((np.abs(pose - ends) / self._scale).max(axis=1) - _CLOSE_BY_RAD, 0.0)
        allowed = (near_ends[:, one, other] + _PARTING_M_RAD * away[:, None]).min(axis=0)
        for contact in np.flatnonzero(distance < np.minimum(least[one, other], allowed)):
            first, second = sorted((one[contact], other[contact]))
            return f"{self._anatomy.names[first]} would hit {self._anatomy.names[second]}"
        return ""

    def _between(self, one: Array, other: Array, stride_m: float) -> Iterator[Array]:
        """Yield poses up to `other`, far apart at first, so that an obstacle shows soon."""
        count = max(math.ceil(np.abs(other - one) @ self._anatomy.levers / stride_m), 1)
        for number in sorted(range(1, count + 1), key=lambda n: -(n & -n)):
            yield one + (other - one) * (number / count)

    def _refuse_the_impossible(self, distances: Array) -> None:
        names = self._anatomy.names
        in_scene = self._anatomy.is_fixed & ~self._added
        for link, solid in np.argwhere((distances < -_IMPOSSIBLE_M) & in_scene):
            raise UserError(
                f"by the model, {names[link]} is {-100 * distances[link, solid]:.0f} cm inside "
                f"{names[solid]}, so no way to the start can be trusted. Check the joints' zeros "
                "and signs, or move the robot clear by hand"
            )


def _obstacles(solids: Solids, workspace: WorkspaceSettings) -> Iterator[Shape]:
    """Yield the user's planes and boxes, and the surface at z = 0 that a URDF's arm stands on."""
    planes = {
        f"guards.workspace.planes.{n}": (p.point, p.normal) for n, p in workspace.planes.items()
    }
    if not any(shape.kind == "plane" for shape in solids.shapes):
        planes["the plane z = 0"] = ((0.0, 0.0, 0.0), (0.0, 0.0, 1.0))
    for name, (point, normal) in planes.items():
        turn = np.zeros(4)
        mujoco.mju_quatZ2Vec(turn, np.array(normal, dtype=float))
        yield Shape(name=name, kind="plane", size=(0, 0, 1), position=point, quaternion=tuple(turn))
    for name, box in workspace.boxes.items():
        if box.keep_out:
            size = np.subtract(box.high, box.low) / 2
            middle = np.add(box.high, box.low) / 2
            label = f"guards.workspace.boxes.{name}"
            yield Shape(name=label, kind="box", size=tuple(size), position=tuple(middle))
