"""Translates one simulation's MuJoCo model into what PyBullet loads.

Shapes, masses, joints, which bodies touch and their sliding friction carry over. Nothing of
MuJoCo's contact model does: contacts keep PyBullet's defaults.
"""

import itertools
from collections.abc import Iterable, Mapping

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.sim.backends.mujoco_parameters import position_servos

FREE = int(mujoco.mjtJoint.mjJNT_FREE)
SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)
_SLAB_M = 0.1  # the thickness of the box that stands in for a plane


def roots(model: mujoco.MjModel) -> list[int]:
    """Return the bodies that head a PyBullet body of their own. The world is one."""
    return [b for b in np.unique(model.body_rootid).tolist() if model.body_mocapid[b] < 0]


def joints_of(model: mujoco.MjModel, body: int) -> list[int]:
    """Return the indices of the joints that move this body against its parent."""
    return np.flatnonzero(model.jnt_bodyid == body).tolist()


def is_free(model: mujoco.MjModel, body: int) -> bool:
    """Return whether the body has a free joint."""
    return bool((model.jnt_type[joints_of(model, body)] == FREE).any())


def motorized(model: mujoco.MjModel) -> dict[int, int]:
    """Return the position servo of each joint that PyBullet's own motor drives, by their indices.

    That is every servoed joint of a model in which a servoed hinge has an armature. PyBullet has no
    armatures, and without them the servos' explicit torques would be unstable.
    """
    servos = position_servos(model)
    hinges = (joint for joint in servos if model.jnt_type[joint] != SLIDE)
    return servos if any(model.joint(joint).armature.any() for joint in hinges) else {}


def contacts(model: mujoco.MjModel) -> tuple[set[int], dict[tuple[int, int], float]]:
    """Return the geoms that collide, and the friction of each pair of bodies that can touch."""
    kind = model.geom_contype
    affinity = model.geom_conaffinity
    bodies = model.geom_bodyid
    touch = (kind[:, None] & affinity) | (affinity[:, None] & kind) > 0
    moves = model.body_dofnum[model.body_weldid[bodies]] > 0
    root = model.body_rootid[bodies]
    touch &= (moves[:, None] | moves) & (root[:, None] != root)
    rubbing = np.maximum(model.geom_friction[:, 0], mujoco.mjMINMU) * (model.geom_condim > 1)
    found = {}
    for pair in np.argwhere(np.triu(touch)):
        priority = model.geom_priority[pair]
        found[tuple(pair)] = rubbing[pair[priority == priority.max()]].max()
    for i in range(model.npair):
        friction = max(model.pair_friction[i, 0], mujoco.mjMINMU) * (model.pair_dim[i] > 1)
        found[model.pair_geom1[i], model.pair_geom2[i]] = friction
    pairs = {(min(bodies[list(g)]), max(bodies[list(g)])): float(f) for g, f in found.items()}
    return {int(geom) for pair in found for geom in pair}, pairs


def body_frictions(model: mujoco.MjModel, pairs: Mapping[tuple[int, int], float]) -> Array:
    """Return a friction for each body, such that PyBullet's products are the pairs' frictions."""
    rubbing = {pair: friction for pair, friction in pairs.items() if friction > 0}
    involved = np.zeros((len(rubbing), model.nbody))
    for row, pair in enumerate(rubbing):
        involved[row, list(pair)] = 1.0
    wanted = np.log(list(rubbing.values()))
    logs = np.linalg.lstsq(involved, wanted)[0]
    for row in np.flatnonzero(np.abs(involved @ logs - wanted) > 1e-6).tolist():
        one, other = (model.body(body).name for body in list(rubbing)[row])
        raise UserError(
            f"engine=bullet keeps one friction for each body, so it cannot give '{one}' against "
            f"'{other}' its own. Randomize the friction of a whole object, or use engine=mujoco"
        )
    return np.exp(logs) * involved.any(axis=0)


def urdf(model: mujoco.MjModel, root: int, solid: set[int], masses: Array) -> str:
    """Return one of `roots` and all below it. Links are named `body_N` and joints `joint_N`."""
    parts = []
    for body in np.flatnonzero(model.body_rootid == root).tolist():
        parts.append(_link(model, body, solid, masses[body]))
        if is_free(model, body):
            continue
        parent = f"body_{model.body_parentid[body]}"
        if body == root:
            parts.append(_empty_link(parent := "anchor"))
        place = _origin(model.body_pos[body], model.body_quat[body])
        joints = joints_of(model, body)
        if not joints:
            parts.append(_joint(f"weld_{body}", "fixed", parent, f"body_{body}", place))
        # A URDF link has one joint, so the others get massless links of their own.
        for joint in joints:
            child = f"body_{body}" if joint == joints[-1] else f"between_{joint}"
            if joint != joints[-1]:
                parts.append(_empty_link(child))
            parts.append(_moving_joint(model, joint, parent, child, place))
            parent = child
            place = ""
    return f'<robot name="root_{root}">{"".join(parts)}</robot>'


def filters(links: Iterable[int], pairs: Mapping[tuple[int, int], float]) -> list[tuple[int, int]]:
    """Return the pairs of bodies that pass through each other."""
    return [pair for pair in itertools.combinations(sorted(links), 2) if pair not in pairs]


def _link(model: mujoco.MjModel, body: int, solid: set[int], mass: float) -> str:
    geoms = [geom for geom in np.flatnonzero(model.geom_bodyid == body).tolist() if geom in solid]
    place = _origin(model.body_ipos[body], model.body_iquat[body])
    shapes = "".join(f"<collision>{_shape(model, geom)}</collision>" for geom in geoms)
    inertial = _inertial(place, mass, model.body_inertia[body])
    return f'<link name="body_{body}">{inertial}{shapes}</link>'


def _empty_link(name: str) -> str:
    return f'<link name="{name}">{_inertial("", 0.0, np.zeros(3))}</link>'


def _inertial(place: str, mass: float, moments: Array) -> str:
    xx, yy, zz = moments
    inertia = f'<inertia ixx="{xx}" iyy="{yy}" izz="{zz}" ixy="0" ixz="0" iyz="0"/>'
    return f'<inertial>{place}<mass value="{mass}"/>{inertia}</inertial>'


def _shape(model: mujoco.MjModel, geom: int) -> str:
    size = model.geom_size[geom]
    position = model.geom_pos[geom]
    turn = model.geom_quat[geom]
    kind = mujoco.mjtGeom(model.geom_type[geom]).name.removeprefix("mjGEOM_").lower()
    if kind == "plane":
        down = np.zeros(3)
        mujoco.mju_rotVecQuat(down, np.array([0.0, 0.0, -_SLAB_M / 2]), turn)
        kind = "box"
        size = np.r_[size[:2], _SLAB_M / 2]
        position = position + down
    rod = f'radius="{size[0]}" length="{2 * size[1]}"'
    dimensions = {
        "box": f'size="{_numbers(2 * size)}"',
        "sphere": f'radius="{size[0]}"',
        "capsule": rod,
        "cylinder": rod,
    }
    if kind not in dimensions:
        name = model.geom(geom).name
        raise UserError(f"engine=bullet has no {kind} shape for '{name}'; use engine=mujoco")
    return f"{_origin(position, turn)}<geometry><{kind} {dimensions[kind]}/></geometry>"


def _moving_joint(model: mujoco.MjModel, joint: int, parent: str, child: str, place: str) -> str:
    slides = model.jnt_type[joint] == SLIDE
    has_armature = model.joint(joint).armature.any() and joint not in motorized(model)
    if not slides and (model.jnt_pos[joint].any() or has_armature):
        raise UserError(
            f"engine=bullet cannot give the joint '{model.joint(joint).name}' an armature, or an "
            "axis that misses its body's origin; use engine=mujoco"
        )
    # To PyBullet, a lower limit above the upper one means none.
    low, high = model.jnt_range[joint] if model.jnt_limited[joint] else (1.0, -1.0)
    details = (
        f'{place}<axis xyz="{_numbers(model.jnt_axis[joint])}"/>'
        f'<limit lower="{low}" upper="{high}" effort="0" velocity="0"/>'
    )
    return _joint(f"joint_{joint}", "prismatic" if slides else "revolute", parent, child, details)


def _joint(name: str, kind: str, parent: str, child: str, details: str) -> str:
    ends = f'<parent link="{parent}"/><child link="{child}"/>'
    return f'<joint name="{name}" type="{kind}">{ends}{details}</joint>'


def _origin(position: Array, quaternion: Array) -> str:
    """URDF's angles are those of Rz(yaw) Ry(pitch) Rx(roll). This form has no singularity."""
    w, x, y, z = quaternion
    plus = np.arctan2(z + x, w - y)
    minus = np.arctan2(z - x, w + y)
    pitch = 2 * np.arctan2(np.hypot(z - x, w + y), np.hypot(z + x, w - y)) - np.pi / 2
    angles = [plus - minus, pitch, plus + minus]
    return f'<origin xyz="{_numbers(position)}" rpy="{_numbers(angles)}"/>'


def _numbers(values: Iterable[float]) -> str:
    return " ".join(str(float(value)) for value in values)
