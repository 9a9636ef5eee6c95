"""Reads the solids of a task from its MuJoCo model."""

from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.rotations import quaternion_from_matrix
from residual_rl.models.joints import followers
from residual_rl.robot.rig import Rig
from residual_rl.robot.solids import FIXED, Link, Shape, Solids
from residual_rl.task.task import Task

_KINDS: dict[int, Any] = {
    int(getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}")): kind
    for kind in ("plane", "sphere", "capsule", "ellipsoid", "cylinder", "box", "mesh")
} | {int(mujoco.mjtGeom.mjGEOM_SDF): "mesh"}
_LOOSE = -2  # in place of a link's index, for an object
_DIRECTIONS = 600  # a hull keeps the furthest vertex in each, and so loses under 1% of its size
_THINNEST_M = 1e-4


def solids_of(task: Task, rig: Rig | None) -> tuple[Solids, ...]:
    """Return one for each way in which the scene can be set up. A robot on legs has none."""
    if rig is None or rig.floating or not rig.driven:
        return ()
    return tuple(_measured(model, rig, when) for when, model in task.shaped_models())


def _measured(model: mujoco.MjModel, rig: Rig, when: Mapping[str, float]) -> Solids:
    data = mujoco.MjData(model)
    if model.nkey:
        mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_kinematics(model, data)
    links, link_of = _links(model, data, rig)
    geoms = _solid_geoms(model, link_of[model.geom_bodyid])
    pairs = (divmod(signature, 1 << 16) for signature in model.exclude_signature.tolist())
    return Solids(
        links=tuple(links),
        shapes=tuple(_shape(model, data, g, int(link_of[model.geom_bodyid[g]])) for g in geoms),
        excluded=tuple((_name(model, one), _name(model, other)) for one, other in pairs),
        when=dict(when),
    )


def _links(model: mujoco.MjModel, data: mujoco.MjData, rig: Rig) -> tuple[list[Link], Array]:
    """Return the links, and each body's. A joint that the rig does not read stays as it starts."""
    names = {model.joint(joint.simulated).id: joint.name for joint in rig.joints}
    coupled = followers(model)
    links: list[Link] = []
    link_of = np.full(model.nbody, FIXED)
    for body in range(1, model.nbody):
        link_of[body] = link_of[model.body_parentid[body]]
        for joint in np.flatnonzero(model.jnt_bodyid == body).tolist():
            if model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_FREE:
                link_of[body] = _LOOSE
            leader = joint
            ratio = 1.0
            for _ in coupled:
                if leader not in names and leader in coupled:
                    leader, _, factor = coupled[leader]
                    ratio *= factor
            if leader not in names or link_of[body] == _LOOSE:
                continue
            link = Link(
                name=_name(model, body),
                parent=int(link_of[body]),
                joint=names[leader],
                reference=float(data.qpos[model.jnt_qposadr[leader]]),
                ratio=float(ratio),
                slides=bool(model.jnt_type[joint] == mujoco.mjtJoint.mjJNT_SLIDE),
                axis=_plain(data.xaxis[joint]),
                anchor=_plain(data.xanchor[joint]),
            )
            link_of[body] = len(links)
            links.append(link)
    return links, link_of


def _solid_geoms(model: mujoco.MjModel, link_of_geom: Array) -> list[int]:
    """Return the shapes that collide, and those that are only drawn where the others are lacking.

    A model that switches its arm's collisions off, for speed, has switched off the table's too.
    Otherwise a fixed shape that collides with nothing is a marker.
    """
    collides = (model.geom_contype | model.geom_conaffinity) > 0
    collides[[*model.pair_geom1, *model.pair_geom2]] = True
    shaped = set(link_of_geom[link_of_geom >= 0].tolist())
    bare = shaped - set(link_of_geom[collides].tolist())
    solid = collides | np.isin(link_of_geom, list(bare))
    if 2 * len(bare) >= len(shaped):
        solid |= (model.geom_rgba[:, 3] == 1) & (model.body_mocapid[model.geom_bodyid] < 0)
    solid &= (link_of_geom != _LOOSE) & np.isin(model.geom_type, list(_KINDS))
    return np.flatnonzero(solid).tolist()


def _shape(model: mujoco.MjModel, data: mujoco.MjData, geom: int, link: int) -> Shape:
    kind = _KINDS[int(model.geom_type[geom])]
    vertices = np.zeros(0)
    size = model.geom_size[geom]
    if kind == "mesh":
        mesh = model.geom_dataid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        if np.linalg.svd(vertices - vertices.mean(axis=0), compute_uv=False)[-1] < _THINNEST_M:
            size = np.maximum(np.abs(vertices).max(axis=0), _THINNEST_M)  # a sheet has no hull
            kind = "box"
            vertices = np.zeros(0)
        else:
            vertices = _outermost(vertices.astype(float))
    return Shape(
        name=model.geom(geom).name,
        body=_name(model, model.geom_bodyid[geom]),
        link=link,
        kind=kind,
        size=_plain(size),
        position=_plain(data.geom_xpos[geom]),
        quaternion=_plain(quaternion_from_matrix(data.geom_xmat[geom].reshape(1, 3, 3))),
        vertices=_plain(vertices, decimals=5),
    )


def _outermost(vertices: Array) -> Array:
    """The directions lie on a Fibonacci sphere, which is stretched to the shape's proportions."""
    heights = np.linspace(-1.0, 1.0, _DIRECTIONS)
    turns = np.pi * (1 + np.sqrt(5)) * np.arange(_DIRECTIONS)
    radii = np.sqrt(1 - heights**2)
    directions = np.column_stack([radii * np.cos(turns), radii * np.sin(turns), heights])
    directions /= np.ptp(vertices, axis=0)
    return vertices[np.unique([(vertices @ direction).argmax() for direction in directions])]


def _name(model: mujoco.MjModel, body: int) -> str:
    return model.body(body).name or f"body {body}"


def _plain(values: Array, decimals: int = 9) -> tuple[float, ...]:
    return tuple(np.round(values, decimals).ravel().tolist())
