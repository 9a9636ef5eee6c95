"""The ground under a floating base: a floor, and bumps that rise out of it.

Simulations share one height field, so an episode sets its roughness by how far that field is sunk.
"""

import mujoco
import numpy as np

from residual_rl.core.arrays import Array

GROUND, BUMPS = "ground", "ground_bumps"
HIGHEST_M = 0.15
HALF_WIDTH_M, _CELL_M = 10.0, 0.125
_POINTS = round(2 * HALF_WIDTH_M / _CELL_M) + 1


def add_ground(spec: mujoco.MjSpec, rough: bool) -> None:
    """Add the geom `ground` at z = 0. A floor that the model has already becomes that geom.

    With `rough`, also add the body and geom `ground_bumps`, sunk out of reach.
    """
    planes = [geom for geom in spec.geoms if geom.type == mujoco.mjtGeom.mjGEOM_PLANE]
    ground = planes[0] if planes else spec.worldbody.add_geom(contype=1, conaffinity=1, group=0)
    for pair in spec.pairs:
        pair.geomname1, pair.geomname2 = (
            GROUND if name == ground.name else name for name in (pair.geomname1, pair.geomname2)
        )
    spec.add_texture(
        name=GROUND,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=[0.62, 0.66, 0.58],
        rgb2=[0.54, 0.58, 0.5],
        width=32,
        height=32,
    )
    material = spec.add_material(name=GROUND, texrepeat=[2 * HALF_WIDTH_M] * 2, specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = GROUND
    ground.name, ground.material, ground.rgba = GROUND, GROUND, [0.5, 0.5, 0.5, 1]
    ground.type, ground.size = mujoco.mjtGeom.mjGEOM_PLANE, [HALF_WIDTH_M, HALF_WIDTH_M, 1]
    if rough:
        size = [HALF_WIDTH_M, HALF_WIDTH_M, HIGHEST_M, 0.1]
        bumps = np.random.default_rng(0).uniform(size=_POINTS**2)
        spec.add_hfield(name=BUMPS, nrow=_POINTS, ncol=_POINTS, size=size, userdata=bumps)
        sunk = spec.worldbody.add_body(name=BUMPS, pos=[0, 0, -HIGHEST_M])
        field = sunk.add_geom(name=BUMPS, type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname=BUMPS)
        field.contype, field.conaffinity = ground.contype, ground.conaffinity
        field.group, field.material, field.rgba = 0, "", [0.66, 0.56, 0.42, 1]


def highest_near(model: mujoco.MjModel, places: Array, radius_m: float) -> Array:
    """Return the highest bump within a square around each of (batch, 2) places.

    It is in metres from the field's highest point, and so below zero.
    """
    cells = int(np.ceil(radius_m / _CELL_M))
    column, row = np.round((places + HALF_WIDTH_M) / _CELL_M).astype(int).T[..., None, None]
    around = np.arange(-cells, cells + 1)
    rows, columns = (np.clip(i, 0, _POINTS - 1) for i in (row + around[:, None], column + around))
    return HIGHEST_M * (model.hfield(BUMPS).data[rows, columns].max(axis=(1, 2)) - 1.0)
