"""Finds the mesh files that a URDF names, in a form that MuJoCo reads."""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path

import mujoco
import numpy as np

MAX_MESH_BYTES = 100_000_000
_READABLE = (".stl", ".obj")


class BadMesh(Exception):
    """The message completes "the mesh NAME ..."."""


def read_mesh(reference: str, folder: Path) -> tuple[Path, bytes]:
    """A file of another kind is replaced by an STL or OBJ of the same name beside it."""
    named = list(_places(reference.replace("\\", "/").strip(), folder))
    twins = (path.with_suffix(kind) for path in named if path.name for kind in _READABLE)
    found = [path for path in map(_in_any_case, (*named, *twins)) if path]
    if not found:
        raise BadMesh("is missing. Put its package beside the model, or in ROS_PACKAGE_PATH")
    path = next((path for path in found if path.suffix.lower() in _READABLE), None)
    if path is None:
        raise BadMesh("is of a kind that MuJoCo cannot read. Save it as STL or OBJ beside that")
    if path.stat().st_size > MAX_MESH_BYTES:
        raise BadMesh(f"is larger than the limit of {MAX_MESH_BYTES:,} bytes. Simplify it")
    data = path.read_bytes()
    if data.startswith(b"version https://git-lfs"):
        raise BadMesh("is a Git LFS pointer. Run: git lfs pull")
    try:
        data = _binary_stl(data) if path.suffix.lower() == ".stl" else data
        name = f"mesh{path.suffix.lower()}"
        trial = f'<mujoco><asset><mesh file="{name}" inertia="shell"/></asset></mujoco>'
        mujoco.MjModel.from_xml_string(trial, {name: data})
    except ValueError:
        raise BadMesh("is damaged, or has too many faces. Save it again, simplified") from None
    return path, data


def _places(reference: str, folder: Path) -> Iterator[Path]:
    match = re.fullmatch(
        r"(?:(?:package|model)://|(?:file://)?\$\(find )([^/)]+)\)?/(.*)", reference
    )
    if match is None:
        yield from (root / reference.removeprefix("file://") for root in (folder, folder.parent))
        return
    package, rest = match.groups()
    for root in (folder, *folder.parents):
        yield from (root / package / rest, root / rest)
    for variable, within in (("ROS_PACKAGE_PATH", ""), ("AMENT_PREFIX_PATH", "share")):
        for root in filter(None, os.environ.get(variable, "").split(os.pathsep)):  # type: ignore[assignment]
            yield Path(root, within, package, rest)


def _in_any_case(path: Path) -> Path | None:
    if path.is_file():
        return path
    beside = (
        path.parent.iterdir() if os.access(path.parent, os.R_OK) and path.parent.is_dir() else ()
    )
    return next((p for p in beside if p.name.lower() == path.name.lower() and p.is_file()), None)


def _binary_stl(data: bytes) -> bytes:
    if len(data) >= 84 and len(data) == 84 + 50 * struct.unpack_from("<I", data, 80)[0]:
        return data
    corners = np.array(re.findall(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)", data), dtype=float)
    faces = np.zeros(len(corners) // 3, dtype="3<f4, 9<f4, <u2")
    faces["f1"] = corners.reshape(-1, 9)
    return struct.pack("<80xI", len(faces)) + faces.tobytes()
