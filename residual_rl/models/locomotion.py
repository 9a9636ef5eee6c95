"""Finds a model's legs and wheels, by their names and their arrangement."""

import re
from dataclasses import dataclass

import mujoco
import numpy as np

from residual_rl.core.arrays import Array, length
from residual_rl.models import joints
from residual_rl.models.joints import HINGE

# A word, with at most a side before it: not the inside of "allegro" or "bushing".
_LEG_WORDS = re.compile(
    r"(?<![a-z])([a-z]|[fhrlb][lrfh]|left|right|upper|lower|front|rear|hind)?"
    r"(leg|foot|toe|hip(?!p)|knee|ankle|thigh|calf|shank|shin|coxa|tibia)"
)
_WHEEL_WORDS = re.compile(r"wheel", re.I)


@dataclass(frozen=True)
class Limb:
    """joints: its own, from the trunk outwards. end: its last body."""

    joints: tuple[int, ...]
    end: int


@dataclass(frozen=True)
class Locomotion:
    """root: the body that carries the whole robot. wheels: joints."""

    root: int
    legs: tuple[Limb, ...]
    wheels: tuple[int, ...]

    @property
    def kind(self) -> str | None:
        """One of "quadruped", "legged" and "wheeled", or None for a robot that stays put."""
        if len(self.wheels) >= 2 and len(self.legs) < 2:
            return "wheeled"
        if len(self.legs) == 4 and all(len(leg.joints) == 3 for leg in self.legs):
            return "quadruped"
        return "legged" if len(self.legs) >= 2 else None


def find_locomotion(model: mujoco.MjModel) -> Locomotion:
    """Return what the robot with the most joints in a model stands or rolls on."""
    own = joints.own_joints(model)
    root = int(np.bincount(model.body_rootid[model.jnt_bodyid[own]]).argmax())
    own = [j for j in own if model.body_rootid[model.jnt_bodyid[j]] == root]

    def names(joint: int) -> str:
        return f"{model.joint(joint).name} {model.body(model.jnt_bodyid[joint]).name}"

    turning = [j for j in own if model.jnt_type[j] == HINGE]
    wheels = [j for j in turning if _WHEEL_WORDS.search(names(j)) and _turns_freely(model, j)]
    limbs = [limb for limb in _limbs(model, own) if len(set(limb.joints) - set(wheels)) >= 2]
    legs = [
        limb
        for limb in limbs
        if _LEG_WORDS.search(
            _words(" ".join([*map(names, limb.joints), model.body(limb.end).name]))
        )
    ]
    if len(legs) < 2 and len(limbs) == 4 and _at_four_corners(model, limbs):
        legs = limbs
    return Locomotion(root, tuple(legs), tuple(wheels))


def foot_point(model: mujoco.MjModel, leg: Limb) -> Array:
    """Return the middle of a leg's foot, in the frame of its last body."""
    spheres = (model.geom_bodyid == leg.end) & (
        model.geom_type == int(mujoco.mjtGeom.mjGEOM_SPHERE)
    )
    if spheres.any():
        return max(model.geom_pos[spheres], key=length).copy()
    # A last link with a joint of its own is a shin, and its foot is about twice as far as its mass.
    return 2 * model.body_ipos[leg.end] if model.body_jntnum[leg.end] else np.zeros(3)


def _words(names: str) -> str:
    return re.sub(r"(?<=[a-zA-Z])(?=[A-Z][a-z])", " ", names).lower()


def _turns_freely(model: mujoco.MjModel, joint: int) -> bool:
    return bool(not model.jnt_limited[joint] or np.ptp(model.jnt_range[joint]) > 4 * np.pi)


def _limbs(model: mujoco.MjModel, own: list[int]) -> list[Limb]:
    """Return the branches of the tree, each without the joints that it shares with another."""
    paths: dict[int, tuple[int, ...]] = {0: ()}
    for body in range(1, model.nbody):
        here = tuple(joint for joint in own if model.jnt_bodyid[joint] == body)
        paths[body] = paths[model.body_parentid[body]] + here
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    whole = {p for p in paths.values() if p and not any(p == q[:-1] for q in paths.values())}
    whole = {p for p in whole if not any(p != q and p == q[: len(p)] for q in whole)}
    limbs = []
    for path in sorted(whole):
        shared = {joint for other in whole - {path} for joint in other}
        bodies = [body for body, one in paths.items() if one == path]
        end = max(bodies, key=lambda body: length(data.xpos[body] - data.xanchor[path[-1]]))
        limbs.append(Limb(tuple(joint for joint in path if joint not in shared), end))
    return limbs


def _at_four_corners(model: mujoco.MjModel, limbs: list[Limb]) -> bool:
    """Whether equal limbs hang at the corners of a level rectangle, unlike a hand's fingers."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    hips = data.xanchor[[limb.joints[0] for limb in limbs]]
    sides = np.abs(hips - hips.mean(axis=0))
    is_rectangle = np.ptp(sides, axis=0).max() < 0.05 * sides.max()
    is_level = sides[0, 2] < 0.05 * sides.max() < sides[0, :2].min() / 2
    return bool(is_rectangle and is_level and len({len(limb.joints) for limb in limbs}) == 1)
