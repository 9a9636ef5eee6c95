"""A URDF's visual and collision shapes, made fit for MuJoCo."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from residual_rl.core.errors import UserError
from residual_rl.models.meshes import BadMesh, Mesh, read_mesh
from residual_rl.models.repairs import Repairs

_SIZES = {
    "box": ("size",),
    "sphere": ("radius",),
    "cylinder": ("radius", "length"),
    "capsule": ("radius", "length"),
    "mesh": (),
}
_THINNEST_M = 1e-4


def gather_shapes(robot: Element, path: Path, repairs: Repairs) -> dict[str, bytes]:
    """Drop the shapes that cannot be used, and return the meshes under the names now in `robot`."""
    meshes = _Meshes(robot, path)
    for link in robot.findall("link"):
        name = link.get("name", "")
        for shape in [*link.findall("visual"), *link.findall("collision")]:
            shape.attrib.pop("name", None)  # exporters repeat them
            form = shape.find("geometry/*")
            if form is None or not _has_size(form, name, repairs):
                repairs["left out shapes of no size, on"].append(name)
                link.remove(shape)
            elif form.tag not in _SIZES:
                repairs[f"left out shapes of the unknown kind <{form.tag}>, on"].append(name)
                link.remove(shape)
            elif form.tag == "mesh" and not meshes.take(form, shape.tag == "collision", repairs):
                link.remove(shape)
    return meshes.assets


def _has_size(form: Element, link: str, repairs: Repairs) -> bool:
    """A plate or a disc with no thickness is given some. A line or a point is nothing."""
    if form.tag == "mesh":
        return all(map(float, form.get("scale", "1").split()))
    sizes = {key: list(map(float, form.get(key, "0").split())) for key in _SIZES.get(form.tag, ())}
    lacking = sum(not size > 0 for part in sizes.values() for size in part)
    if lacking > 1 or not all(size > 0 for size in sizes.get("radius", ())):
        return False
    if sizes.get("size") == [0.0]:
        return False
    if lacking:
        repairs[f"gave {1000 * _THINNEST_M:g} mm to shapes with no thickness, on"].append(link)
        for key, part in sizes.items():
            form.set(key, " ".join(str(size if size > 0 else _THINNEST_M) for size in part))
    return True


class _Meshes:
    """Reads each file once. assets: the meshes in use, by their new file names."""

    def __init__(self, robot: Element, path: Path) -> None:
        self.assets: dict[str, bytes] = {}
        self._path = path
        self._folder = path.resolve().parent
        self._read: dict[str, Mesh | BadMesh] = {}
        self._names: dict[Path, str] = {}
        compiler = robot.find("mujoco/compiler")  # of a URDF that was prepared for MuJoCo
        self._meshdir = None if compiler is None else compiler.get("meshdir")

    def take(self, form: Element, collides: bool, repairs: Repairs) -> bool:
        """Point a `<mesh>` at its asset. Return false if it must be left out."""
        reference = form.get("filename", "")
        if reference not in self._read:
            self._read[reference] = self._find(reference)
        mesh = self._read[reference]
        if isinstance(mesh, BadMesh):
            if collides:
                raise UserError(f"{self._path}: the collision mesh {reference} {mesh}")
            repairs["left out visual meshes that are missing or unreadable"].append(reference)
            return False
        if collides and not mesh.solid:
            repairs["left out collision meshes that are flat"].append(reference)
            return False
        if mesh.source.suffix.lower() != Path(reference.strip()).suffix.lower():
            repairs["used an STL or OBJ of the same name in place of"].append(reference)
        plain = re.sub(r"\W", "_", mesh.source.stem, flags=re.ASCII) + mesh.suffix
        name = self._names.setdefault(mesh.source, f"{len(self._names)}_{plain}")
        self.assets[name] = mesh.data
        form.set("filename", name)
        return True

    def _find(self, reference: str) -> Mesh | BadMesh:
        try:
            if self._meshdir and (self._folder / self._meshdir / Path(reference).name).is_file():
                reference = str(Path(self._meshdir, Path(reference).name))
            return read_mesh(reference, self._folder)
        except BadMesh as trouble:
            return trouble
