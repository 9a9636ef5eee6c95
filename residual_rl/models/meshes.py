"""Finds the mesh files that a URDF names, and puts them in a form that MuJoCo reads."""

import io
import logging
import os
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.models.packages import HOW_TO_FIND, package_folders

MAX_MESH_BYTES = 100_000_000
_READABLE = (".stl", ".obj", ".dae", ".ply", ".glb", ".off")
_MOST_STL_FACES = 200_000  # MuJoCo's limit, which OBJ does not have
_STL_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("colour", "<u2")])

logging.getLogger("trimesh").setLevel(logging.CRITICAL)  # of textures, which are not read


class BadMesh(Exception):
    """The message completes "the mesh NAME ..."."""


@dataclass(frozen=True)
class Mesh:
    """source: the file. data: its faces in the format `suffix`. solid: whether it has a hull."""

    source: Path
    data: bytes
    suffix: str
    solid: bool


def read_mesh(reference: str, folder: Path) -> Mesh:
    """Return the mesh that a model in `folder` names, in metres if its file states a unit.

    A file that is missing or unreadable is replaced by an STL or OBJ of the same name beside it.
    """
    named = list(_places(reference.replace("\\", "/").strip(), folder))
    twins = (path.with_suffix(kind) for path in named if path.name for kind in _READABLE[:2])
    troubles = []
    for path in dict.fromkeys(filter(None, map(_in_any_case, (*named, *twins)))):
        try:
            return _converted(path)
        except BadMesh as trouble:
            troubles.append(trouble)
    raise troubles[0] if troubles else BadMesh(f"is missing. {HOW_TO_FIND}")


def _places(reference: str, folder: Path) -> Iterator[Path]:
    match = re.fullmatch(
        r"(?:(?:package|model):///?|(?:file://)?\$\(find )([^/)]+)\)?/(.*)", reference
    )
    if match is None:
        yield from (root / reference.removeprefix("file://") for root in (folder, folder.parent))
        return
    package, rest = match.groups()
    yield from (root / rest for root in package_folders(package, folder))
    yield from (root / rest for root in (folder, *folder.parents))


def _in_any_case(path: Path) -> Path | None:
    if path.is_file():
        return path
    beside = (
        path.parent.iterdir() if os.access(path.parent, os.R_OK) and path.parent.is_dir() else ()
    )
    return next((p for p in beside if p.name.lower() == path.name.lower() and p.is_file()), None)


def _converted(path: Path) -> Mesh:
    kind = path.suffix.lower()
    if kind not in _READABLE:
        raise BadMesh(f"is of a kind that is not read. Save it as one of: {', '.join(_READABLE)}")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise BadMesh(f"is larger than the limit of {MAX_MESH_BYTES:,} bytes. Simplify it")
    data = path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise BadMesh("is a Git LFS pointer. Run: git lfs pull")
    try:
        corners = _triangles(data, kind)
    except Exception as error:  # the parsers' errors share no narrower class
        raise BadMesh(f"is damaged ({' '.join(str(error).split()):.100}). Save it again") from None
    if not len(corners) or not (np.abs(corners) < 2**30).all():
        raise BadMesh("is damaged: it has no faces, or corners at no finite place. Save it again")
    points = corners.reshape(-1, 3)
    spread = np.linalg.svdvals(points - points.mean(axis=0))
    if len(corners) < 2 or not spread[1] > 1e-6 * spread[0]:
        raise BadMesh("has too few faces to be a shape. Save it again")
    solid = bool(spread[2] > 1e-6 * spread[0])
    if len(corners) > _MOST_STL_FACES:
        from trimesh import Trimesh

        whole = Trimesh(points, np.arange(len(points)).reshape(-1, 3))
        return Mesh(path, whole.export(file_type="obj").encode(), ".obj", solid)
    faces = np.zeros(len(corners), _STL_FACE)
    faces["corners"] = corners
    return Mesh(path, struct.pack("<80xI", len(faces)) + faces.tobytes(), ".stl", solid)


def _triangles(data: bytes, kind: str) -> Array:
    """Return every face of every part of the file, shape (faces, 3 corners, 3).

    MuJoCo itself reads no text STL, and only the first part of an OBJ. As in ROS, a COLLADA file's
    unit counts, and its up axis does not.
    """
    import trimesh

    # Given bytes and no path, it opens none of the other files that this one may name.
    scene = trimesh.load_scene(io.BytesIO(data), kind[1:], process=False, skip_materials=True)
    unit = re.search(rb"<unit\b[^>]*\bmeter=[\"']([^\"']+)", data) if kind == ".dae" else None
    parts = [np.zeros((0, 3, 3))]
    for node in scene.graph.nodes_geometry:
        placed, name = scene.graph[node]
        part = scene.geometry[name]
        if isinstance(part, trimesh.Trimesh):
            parts.append(part.triangles @ placed[:3, :3].T + placed[:3, 3])
    return np.concatenate(parts) * (float(unit[1].replace(b",", b".")) if unit else 1.0)
