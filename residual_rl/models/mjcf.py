"""An MJCF file as people have it, perhaps without the files that only show it."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco

from residual_rl.core.errors import UserError
from residual_rl.models.repairs import Repairs
from residual_rl.models.xml_files import read_xml_text

_FIRST_HIDDEN_GROUP = 3
_MISSING = re.compile(r"Error opening file '(.*)'")
_NO_VOLUME = re.compile(r"mesh volume is too small: (.*?) \. Try")
_SHELL = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL


def from_mjcf(path: Path, repairs: Repairs) -> mujoco.MjSpec:
    """Return the model in the file, and note each repair in `repairs`."""
    # MuJoCo itself would take any file for UTF-8, and goes by the suffix.
    file = str(path.resolve().with_suffix(".xml"))
    spec = mujoco.MjSpec.from_file(file, include={file: read_xml_text(path).encode()})
    _drop_empty_shapes(spec, repairs)
    _move_shell_inertias(spec, repairs)
    _compile_with_repairs(spec, path, repairs)
    for body in spec.bodies[1:]:
        if body.geoms and all(geom.group >= _FIRST_HIDDEN_GROUP for geom in body.geoms):
            for geom in filter(_collides, body.geoms):
                geom.group = 0
                repairs["drew links with no visual shape by their collision shapes"].append(
                    body.name or "?"
                )
    return spec


def _compile_with_repairs(spec: mujoco.MjSpec, path: Path, repairs: Repairs) -> None:
    """MuJoCo says which files are missing, since only it knows an attached model's folder."""
    mended_inertias = False
    while True:
        try:
            spec.compile()
        except ValueError as error:
            missing = _MISSING.search(str(error))
            meshes = _read_from(spec, spec.meshes, "meshdir", missing[1]) if missing else []
            textures = _read_from(spec, spec.textures, "texturedir", missing[1]) if missing else []
            flat = _NO_VOLUME.search(str(error))
            shell = spec.mesh(flat[1]) if flat else None
            if meshes or textures:
                _drop_meshes(spec, meshes, path, repairs)
                _drop_textures(spec, textures, repairs)
            elif shell is not None and shell.inertia != _SHELL:
                shell.inertia = _SHELL
                repairs["took meshes with no volume for shells"].append(shell.name)
            elif "inertia" in str(error) and not mended_inertias:
                mended_inertias = True
                spec.compiler.balanceinertia = True
                spec.compiler.boundinertia = 1e-7
                spec.compiler.boundmass = 1e-3
                repairs["let MuJoCo mend impossible inertias"].append(" ".join(str(error).split()))
            else:
                raise
        else:
            return


def _move_shell_inertias(spec: mujoco.MjSpec, repairs: Repairs) -> None:
    """Older files set `shellinertia` on a mesh's geom, where MuJoCo now refuses it."""
    meshes = {mesh.name or Path(mesh.file).stem: mesh for mesh in spec.meshes}
    for geom in spec.geoms:
        is_mesh = geom.type == mujoco.mjtGeom.mjGEOM_MESH and geom.meshname in meshes
        if is_mesh and geom.typeinertia == mujoco.mjtGeomInertia.mjINERTIA_SHELL:
            geom.typeinertia = mujoco.mjtGeomInertia.mjINERTIA_VOLUME
            meshes[geom.meshname].inertia = _SHELL
            repairs["moved shellinertia from geoms to their meshes"].append(geom.meshname)


def _collides(geom: mujoco.MjsGeom) -> bool:
    return bool(geom.contype or geom.conaffinity)


def _read_from(spec: mujoco.MjSpec, parts: Sequence[Any], folder: str, file: str) -> list[Any]:
    """Return the meshes or textures whose file is this one, as MuJoCo's message gives it."""

    def plain(*pieces: str) -> str:
        return posixpath.normpath(posixpath.join(*(one.replace("\\", "/") for one in pieces)))

    found = []
    for part in parts:
        own = posixpath.basename(plain(part.file)) if spec.strippath else part.file
        within = getattr(getattr(part, "compiler", spec.compiler), folder)
        if part.file and plain(within, own) == plain(file):
            found.append(part)
    return found


def _drop_meshes(
    spec: mujoco.MjSpec, meshes: Sequence[mujoco.MjsMesh], path: Path, repairs: Repairs
) -> None:
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    for mesh in meshes:
        name = mesh.name or Path(mesh.file).stem
        for geom in [geom for geom in spec.geoms if geom.meshname == name]:
            if _collides(geom) or geom.name in paired:
                raise UserError(
                    f"{path}: the collision mesh {mesh.file} is missing. Put it at "
                    f"{Path(mesh.compiler.meshdir, mesh.file)}, from the model that names it"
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


def _drop_textures(
    spec: mujoco.MjSpec, textures: Sequence[mujoco.MjsTexture], repairs: Repairs
) -> None:
    for texture in textures:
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
