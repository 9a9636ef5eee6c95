"""What the solids are to each other: the robot's links, its hands, and the scene."""

from collections.abc import Sequence

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.robot.rig import Joint
from residual_rl.robot.solids import FIXED, Shape, Solids


class Anatomy:
    """A *part* is a link with all of its shapes, or one fixed shape. The links come first.

    Attributes:
        part_of: each shape's part. names: each part's, for messages.
        of_robot: whether a part is a link that the motors move. A door is a link, and is not.
        hand: for the last link of an arm and all that it carries, that hand's number; else -1.
        limb: the first link of the chain that a part belongs to, if that has a hand; else -1.
        joint_of: for each link, the index of the joint that moves it.
        levers: for each joint, the furthest that a unit of its motion can move any point.
    """

    def __init__(self, solids: Solids, joints: Sequence[Joint]) -> None:
        self.solids = solids
        links = solids.links
        fixed = [shape for shape in solids.shapes if shape.link == FIXED]
        self.names = [*(link.name for link in links), *(s.name or s.body for s in fixed)]
        numbers = iter(range(len(links), len(self.names)))
        self.part_of = np.array(
            [next(numbers) if shape.link == FIXED else shape.link for shape in solids.shapes],
            dtype=np.intp,
        )
        self.is_fixed = np.arange(len(self.names)) >= len(links)
        self.parent = np.array([link.parent for link in links] + [FIXED] * len(fixed))
        names = [joint.name for joint in joints]
        self.joint_of = np.array([names.index(link.joint) for link in links], dtype=np.intp)

        carries = np.eye(len(self.names), dtype=bool)  # [a link, each part that moves with it]
        for index in reversed(range(len(links))):
            if links[index].parent != FIXED:
                carries[links[index].parent] |= carries[index]
        driven, grips = np.zeros((2, len(self.names)), dtype=bool)
        driven[: len(links)] = [joints[index].max_speed > 0 for index in self.joint_of]
        grips[: len(links)] = [joints[index].grips for index in self.joint_of]
        self.of_robot = carries[driven].any(axis=0) | carries[:, driven].any(axis=1)
        self.hand = self._hands(carries, driven & ~grips, grips)
        self.limb = np.full(len(self.names), -1)
        for first in np.flatnonzero(
            (self.parent == FIXED) & carries[:, self.hand >= 0].any(axis=1)
        ):
            self.limb[carries[first]] = first
        self.levers = self._levers(len(joints))

    def named(self, name: str) -> Array:
        """Return which parts have a shape or a body of this name."""
        mask = np.zeros(len(self.names), dtype=bool)
        mask[self.part_of[[name in (s.name, s.body) for s in self.solids.shapes]]] = True
        return mask

    def _hands(self, carries: Array, of_arm: Array, grips: Array) -> Array:
        hand = np.full(len(self.names), -1)
        for last in np.flatnonzero(of_arm & (carries[:, of_arm].sum(axis=1) == 1)):
            parent = self.parent[last]
            # Where the task's tip is on one finger, that finger's joint counts as the arm's.
            is_finger = parent != FIXED and (grips & (self.parent == parent)).any()
            hand[carries[parent if is_finger else last]] = last
        return hand

    def _levers(self, count: int) -> Array:
        links = self.solids.links
        levers = np.zeros(count)
        reach = np.zeros(len(links))
        for shape in self.solids.shapes:
            if shape.link != FIXED:
                apart = np.linalg.norm(np.subtract(shape.position, links[shape.link].anchor))
                reach[shape.link] = max(reach[shape.link], apart + _radius(shape))
        for index, link in reversed(list(enumerate(links))):
            levers[self.joint_of[index]] += abs(link.ratio) * (1.0 if link.slides else reach[index])
            if link.parent != FIXED:
                apart = np.linalg.norm(np.subtract(link.anchor, links[link.parent].anchor))
                reach[link.parent] = max(reach[link.parent], apart + reach[index])
        return levers


def _radius(shape: Shape) -> float:
    if shape.kind == "mesh":
        return float(np.linalg.norm(np.reshape(shape.vertices, (-1, 3)), axis=1).max())
    return float(sum(shape.size[:2]) if shape.kind == "capsule" else np.linalg.norm(shape.size))
