"""The ground under a floating base: a floor, and bumps that rise out of it.

Simulations share one height field, so an episode sets its roughness by how far that field is sunk.
"""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array

GROUND = "ground"
BUMPS = "ground_bumps"
HIGHEST_M = 0.15
HALF_WIDTH_M = 10.0
_CELL_M = 0.125
_POINTS = round(2 * HALF_WIDTH_M / _CELL_M) + 1
_CONTACT = ("condim", "friction", "solref", "solimp", "margin", "gap")


def add_ground(spec: mujoco.MjSpec, rough: bool) -> None:
    """Add the geom `ground` at z = 0. A floor that the model has already becomes that geom.

    With `rough`, also add the body and geom `ground_bumps`, sunk just below it.
    """
    planes = [geom for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE]
    ground = planes[0] if planes else _plain_floor(spec)
    _rename(spec, ground, GROUND)
    ground.material = _chequered(spec)
    ground.rgba = [0.5, 0.5, 0.5, 1]
    ground.size = [HALF_WIDTH_M, HALF_WIDTH_M, 1]
    if not rough:
        return
    size = [HALF_WIDTH_M, HALF_WIDTH_M, HIGHEST_M, 0.1]
    level = floor_height(spec)
    heights = np.random.default_rng(0).uniform(size=_POINTS**2)
    spec.add_hfield(name=BUMPS, nrow=_POINTS, ncol=_POINTS, size=size, userdata=heights)
    sunk = spec.worldbody.add_body(name=BUMPS, pos=[0, 0, level - HIGHEST_M])
    bumps = sunk.add_geom(name=BUMPS, type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname=BUMPS)
    bumps.group = 0
    bumps.material = ""
    bumps.rgba = [0.66, 0.56, 0.42, 1]
    for setting in ("contype", "conaffinity", "priority", *_CONTACT):
        setattr(bumps, setting, getattr(ground, setting))
    for pair in [pair for pair in spec.pairs if GROUND in (pair.geomname1, pair.geomname2)]:
        other = pair.geomname1 if pair.geomname2 == GROUND else pair.geomname2
        twin = spec.add_pair(geomname1=BUMPS, geomname2=other)
        for setting in _CONTACT:
            setattr(twin, setting, getattr(pair, setting))


def floor_height(spec: mujoco.MjSpec) -> float:
    """Return the height of the model's own floor, or zero if it has none."""
    planes = (g for g in spec.geoms if g.type == mujoco.mjtGeom.mjGEOM_PLANE)
    return next((float(plane.pos[2] + plane.parent.pos[2]) for plane in planes), 0.0)


def _plain_floor(spec: mujoco.MjSpec) -> mujoco.MjsGeom:
    plane = mujoco.mjtGeom.mjGEOM_PLANE
    return spec.worldbody.add_geom(type=plane, contype=1, conaffinity=1, condim=3, group=0)


def _rename(spec: mujoco.MjSpec, geom: mujoco.MjsGeom, name: str) -> None:
    references = [(pair, key) for pair in spec.pairs for key in ("geomname1", "geomname2")]
    for sensor in spec.sensors:
        kinds = {"objname": sensor.objtype, "refname": sensor.reftype}
        references += [(sensor, k) for k, v in kinds.items() if v == mujoco.mjtObj.mjOBJ_GEOM]
    for element, key in references:
        if geom.name and getattr(element, key) == geom.name:
            setattr(element, key, name)
    geom.name = name


def _chequered(spec: mujoco.MjSpec) -> str:
    """Add a material by which motion shows in a video, and return its name."""
    name = "added_ground_chequers"
    spec.add_texture(
        name=name,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.62, 0.66, 0.58],
        rgb2=[0.54, 0.58, 0.5],
        width=32,
        height=32,
    )
    material = spec.add_material(name=name, texrepeat=[2 * HALF_WIDTH_M] * 2, specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    return name


def highest_near(model: mujoco.MjModel, places: Array, radius_m: float) -> Array:
    """Return the highest bump within a square around each of (batch, 2) places.

    It is in metres from the field's highest point, and so below zero.
    """
    cells = int(np.ceil(radius_m / _CELL_M))
    column, row = np.round((places + HALF_WIDTH_M) / _CELL_M).astype(int).T[..., None, None]
    around = np.arange(-cells, cells + 1)
    rows, columns = (np.clip(i, 0, _POINTS - 1) for i in (row + around[:, None], column + around))
    return HIGHEST_M * (model.hfield(BUMPS).data[rows, columns].max(axis=(1, 2)) - 1.0)
