"""The shapes of a robot's links and of the scene around it, as plain data that a bundle can carry.

Everything is in the task's frame, with each joint at its `reference`. Lengths are in metres.
"""

from dataclasses import dataclass, field
from typing import Literal

FIXED = -1  # in place of a link's index, for what no joint moves


@dataclass(frozen=True, kw_only=True)
class Link:
    """What one hinge or slide moves. A parent comes before its children.

    joint: the rig's joint that moves it, by `ratio` times that joint's distance from `reference`.
    """

    name: str
    parent: int
    joint: str
    reference: float
    ratio: float
    slides: bool
    axis: tuple[float, ...]
    anchor: tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class Shape:
    """A convex shape. `size` is MuJoCo's, and a mesh is the hull of its flattened `vertices`.

    name, body: its own name in the model, which may be empty, and that of its body.
    """

    name: str
    body: str = ""
    link: int = FIXED
    kind: Literal["plane", "sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh"]
    size: tuple[float, ...]
    position: tuple[float, ...]
    quaternion: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0)
    vertices: tuple[float, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Solids:
    """excluded: the pairs of bodies that the model says never to collide.

    when: the values in the task's memory for which the scene is like this, such as a door's side.
    """

    links: tuple[Link, ...]
    shapes: tuple[Shape, ...]
    excluded: tuple[tuple[str, ...], ...] = ()
    when: dict[str, float] = field(default_factory=dict)
