"""The body's segments and muscles, in metres, kilograms, newtons and radians.

The figures are from the OpenSim model gait9dof18musc by Ajay Seth and Carmichael Ong (CC BY 3.0),
after Delp and others. They keep its axes: forward, up, and to the right, for the right leg. The
foot's three bones are one segment here, and the paths are simplified.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from residual_rl.core.arrays import Array

Point: TypeAlias = tuple[float, float, float]

SIDES = ("left", "right")
LEG_JOINTS = ("hip", "knee", "ankle")
# Ligaments take hold at these angles. Hip flexion, knee extension and dorsiflexion are positive.
JOINT_RANGES = np.radians([[-30, 120], [-140, 10], [-40, 20]])
TRUNK_LEAN_RAD = 0.1396  # of the torso on the pelvis; the back is stiff
CONTACT_RADIUS_M = 0.05
HEEL = (-0.0188, -0.002, 0.0079)
TOE = (0.16, -0.004, 0.009)
FASTEST_CONTRACTION = 15.0  # fibre lengths a second
ACTIVATION_S = 0.01
DEACTIVATION_S = 0.04


class Segment(NamedTuple):
    """`place` is its joint in its parent. `inertia` is about the axis of that joint."""

    parent: str
    place: Point
    mass: float
    centre: Point
    inertia: float


TRUNK = {
    "pelvis": Segment("world", (0, 0, 0), 11.777, (-0.0707, 0, 0), 0.0579),
    "torso": Segment("pelvis", (-0.1007, 0.0815, 0), 34.2366, (-0.03, 0.32, 0), 1.4314),
    "head": Segment("torso", (0, 0.55, 0), 4.5, (0, 0, 0), 0.001),
}
LEG = {
    "femur": Segment("pelvis", (-0.0707, -0.0661, 0.0835), 9.3014, (0, -0.17, 0), 0.1412),
    "tibia": Segment("femur", (-0.0045, -0.3958, 0), 3.7075, (0, -0.1867, 0), 0.0511),
    "foot": Segment("tibia", (0, -0.43, 0), 1.5666, (0.0636, -0.0148, 0), 0.0083),
}
BODY_WEIGHT_N = 9.81 * sum(s.mass for s in (*TRUNK.values(), *LEG.values(), *LEG.values()))


class Pulley(NamedTuple):
    """A cylinder around a segment's joint. A tendon passes it on the side of the point `side`."""

    segment: str
    radius: float
    side: Point


class Muscle(NamedTuple):
    """`strain` is the tendon's at `force`, the greatest isometric one.

    passive: the force of the resting muscle at 1.7 times its best length, as a share of `force`.
    """

    force: float
    fibre: float
    tendon: float
    pennation: float
    strain: float
    path: tuple[tuple[str, Point] | Pulley, ...]
    passive: float = 0.5

    @property
    def working_length(self) -> float:
        """MuJoCo's tendons are rigid, so the fibres here take on the real tendon's stretch too."""
        return float(self.fibre / np.cos(self.pennation) + self.strain * self.tendon)

    @property
    def best_length(self) -> float:
        """The length of the whole path at which the half-active muscle is strongest."""
        return float(self.fibre * np.cos(self.pennation) + (1 + self.strain / 2) * self.tendon)


_BEHIND = (-0.08, 0, 0)
_ACHILLES = ("foot", (-0.0488, -0.011, 0.0026))
_KNEECAP = (Pulley("tibia", 0.042, (0.06, 0.06, 0)), ("tibia", (0.039, -0.082, 0.0)))
# fmt: off
MUSCLES = {
    "hamstrings": Muscle(4105.5, 0.069, 0.349, 0.2618, 0.049, (
        ("pelvis", (-0.1192, -0.0975, 0.0715)), Pulley("tibia", 0.033, _BEHIND),
        ("tibia", (-0.027, -0.0477, -0.0196)))),
    "biceps_femoris": Muscle(557.1, 0.11, 0.117, 0.4014, 0.049, (
        ("femur", (0.005, -0.2111, 0.0234)), ("tibia", (-0.0301, -0.036, 0.0294)),
        ("tibia", (-0.0234, -0.0563, 0.0343)))),
    "gluteus": Muscle(3337.6, 0.157, 0.048, 0.0, 0.049, (
        ("pelvis", (-0.1349, 0.0176, 0.0563)), ("pelvis", (-0.1376, -0.052, 0.0914)),
        ("femur", (-0.0426, -0.053, 0.0293)), ("femur", (-0.0156, -0.1016, 0.0419)))),
    "iliopsoas": Muscle(2697.3, 0.117, 0.13, 0.1396, 0.049, (
        ("pelvis", (-0.0647, 0.0887, 0.0289)), ("pelvis", (-0.0238, -0.057, 0.0759)),
        Pulley("femur", 0.04, (0.08, 0, 0)), ("femur", (0.0016, -0.0507, 0.0038)),
        ("femur", (-0.0188, -0.0597, 0.0104)))),
    "rectus_femoris": Muscle(2191.7, 0.076, 0.346, 0.0873, 0.049, (
        ("pelvis", (-0.0295, -0.0311, 0.0968)), *_KNEECAP), passive=0.05),
    "vasti": Muscle(9594.0, 0.099, 0.102, 0.0524, 0.049, (
        ("femur", (0.029, -0.1924, 0.031)), ("femur", (0.0335, -0.2084, 0.0285)),
        *_KNEECAP), passive=0.05),
    "gastrocnemius": Muscle(4690.6, 0.051, 0.384, 0.2967, 0.1, (
        ("femur", (-0.023, -0.386, -0.0235)), _ACHILLES)),
    "soleus": Muscle(7925.0, 0.044, 0.244, 0.4363, 0.1, (
        ("tibia", (-0.0024, -0.1533, 0.0071)), _ACHILLES)),
    "tibialis": Muscle(2116.8, 0.068, 0.238, 0.0873, 0.049, (
        ("tibia", (0.0179, -0.1624, 0.0115)), ("tibia", (0.0329, -0.3951, -0.0177)),
        ("foot", (0.0678, -0.0242, -0.0226)))),
}
# fmt: on
# The source ends these muscles at the kneecap. Ours go on to the tibia, by this much more.
PATELLAR_LIGAMENT_M = {"rectus_femoris": 0.103, "vasti": 0.106}


def best_path_length(name: str) -> float:
    """Return the length of a muscle's path at which it is strongest, in metres."""
    return MUSCLES[name].best_length + PATELLAR_LIGAMENT_M.get(name, 0.0)


def standing_height(lean: Array) -> Array:
    """Return the pelvis's height when the straight body leans forward from flat feet."""
    behind, below, _ = np.sum([segment.place for segment in LEG.values()], axis=0)
    return CONTACT_RADIUS_M - HEEL[1] - below * np.cos(lean) + behind * np.sin(lean)
