"""An MJCF file as people have it, perhaps without the files that only show it."""

from pathlib import Path

import mujoco

from residual_rl.core.errors import UserError
from residual_rl.models.repairs import Repairs
from residual_rl.models.xml_files import read_xml_text

_FIRST_HIDDEN_GROUP = 3


def from_mjcf(path: Path, repairs: Repairs) -> mujoco.MjSpec:
    """Return the model in the file, and note each repair in `repairs`."""
    # MuJoCo itself would take any file for UTF-8, and goes by the suffix.
    file = str(path.resolve().with_suffix(".xml"))
    spec = mujoco.MjSpec.from_file(file, include={file: read_xml_text(path).encode()})
    _drop_missing_meshes(spec, path, repairs)
    _drop_missing_textures(spec, repairs)
    _drop_empty_shapes(spec, repairs)
    for body in spec.bodies[1:]:
        if body.geoms and all(geom.group >= _FIRST_HIDDEN_GROUP for geom in body.geoms):
            for geom in filter(_collides, body.geoms):
                geom.group = 0
                repairs["drew links with no visual shape by their collision shapes"].append(
                    body.name or "?"
                )
    try:
        spec.compile()
    except ValueError as error:
        if "inertia" not in str(error):
            raise
        compiler = spec.compiler
        compiler.balanceinertia, compiler.boundinertia, compiler.boundmass = True, 1e-7, 1e-3
        repairs["let MuJoCo mend impossible inertias"].append(" ".join(str(error).split()))
    return spec


def _collides(geom: mujoco.MjsGeom) -> bool:
    return bool(geom.contype or geom.conaffinity)


def _is_missing(spec: mujoco.MjSpec, part: mujoco.MjsMesh | mujoco.MjsTexture, within: str) -> bool:
    """A part of an attached model, whose folder is another, is left for MuJoCo to find."""
    if not part.file or part.file in spec.assets or "/" in part.name:
        return False
    file = Path(part.file).name if spec.strippath else part.file
    return not Path(spec.modelfiledir, getattr(spec, within), file).is_file()


def _drop_missing_meshes(spec: mujoco.MjSpec, path: Path, repairs: Repairs) -> None:
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    for mesh in [mesh for mesh in spec.meshes if _is_missing(spec, mesh, "meshdir")]:
        name = mesh.name or Path(mesh.file).stem
        for geom in [geom for geom in spec.geoms if geom.meshname == name]:
            if _collides(geom) or geom.name in paired:
                raise UserError(
                    f"{path}: the collision mesh {mesh.file} is missing. Put it in "
                    f"{Path(spec.modelfiledir, spec.meshdir)}"
                )
            if _weighs(spec, geom):
                repairs["lost the mass of missing meshes, which you should correct, in"].append(
                    geom.parent.name or "?"
                )
            spec.delete(geom)
        repairs["left out visual meshes that are missing"].append(mesh.file)
        spec.delete(mesh)


def _weighs(spec: mujoco.MjSpec, geom: mujoco.MjsGeom) -> bool:
    low, high = spec.compiler.inertiagrouprange
    has_mass = geom.mass > 0 or (geom.mass != 0 and geom.density > 0)  # a mass not given is NaN
    counts = not geom.parent.explicitinertial and geom.parent.name != "world"
    return counts and has_mass and low <= geom.group <= high


def _drop_missing_textures(spec: mujoco.MjSpec, repairs: Repairs) -> None:
    for texture in [one for one in spec.textures if _is_missing(spec, one, "texturedir")]:
        name = texture.name or Path(texture.file).stem
        for material in spec.materials:
            material.textures = ["" if one == name else one for one in material.textures]
        repairs["left out textures that are missing"].append(texture.file)
        spec.delete(texture)


def _drop_empty_shapes(spec: mujoco.MjSpec, repairs: Repairs) -> None:
    kinds = mujoco.mjtGeom
    sized = (kinds.mjGEOM_SPHERE, kinds.mjGEOM_BOX, kinds.mjGEOM_CYLINDER, kinds.mjGEOM_CAPSULE)
    for geom in list(spec.geoms):
        if geom.type in sized and not geom.meshname and not geom.size.any():
            repairs["left out shapes of no size, on"].append(geom.parent.name or "?")
            spec.delete(geom)
