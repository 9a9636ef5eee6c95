"""A URDF as people have it, as a MuJoCo model."""

import re
from collections import defaultdict
from pathlib import Path
from typing import TypeAlias
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from residual_rl.core.errors import UserError
from residual_rl.models.meshes import BadMesh, read_mesh

# For each kind of repair, the parts of the model that had it.
Repairs: TypeAlias = defaultdict[str, list[str]]

SPEED_PREFIX = "max_speed/"
_LEAST_MASS_KG, _LEAST_INERTIA = 1e-3, 1e-7
_MOMENTS = ("ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz")


def from_urdf(robot: Element, path: Path, repairs: Repairs) -> mujoco.MjSpec:
    """Return the model that a URDF's root describes, with meshes found from `path`.

    It changes `robot`, and notes each repair in `repairs`.
    """
    assets: dict[str, bytes] = {}
    names: dict[Path, str] = {}
    for unused in [e for e in robot if e.tag not in ("link", "joint", "material")]:
        robot.remove(unused)
    moving = {
        child.get("link")
        for joint in robot.findall("joint")
        if joint.get("type") != "fixed"
        for child in joint.findall("child")
    }
    for link in robot.findall("link"):
        _gather_meshes(link, path, assets, names, repairs)
        _repair_inertia(link, link.get("name") in moving, repairs)
    mimics = {j.get("name", ""): m for j in robot.findall("joint") for m in j.findall("mimic")}
    for joint in robot.findall("joint"):
        for mimic in joint.findall("mimic"):
            joint.remove(mimic)
    settings = {"fusestatic": "false", "discardvisual": "false", "strippath": "false"}
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", settings)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, "unicode"), assets=assets)
    spec.assets = assets
    for mesh in spec.meshes:  # a link that needs its mesh's volume has been given a mass
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    for body in spec.bodies[1:]:
        _sort_geoms(body)
    _couple(spec, mimics, repairs)
    for joint in robot.findall("joint"):
        for limit in joint.findall("limit"):
            if (speed := float(limit.get("velocity", 0))) > 0:
                spec.add_numeric(name=SPEED_PREFIX + joint.get("name", ""), data=[speed], size=1)
    return spec


def _gather_meshes(
    link: Element, path: Path, assets: dict[str, bytes], names: dict[Path, str], repairs: Repairs
) -> None:
    for shape in [*link.findall("visual"), *link.findall("collision")]:
        shape.attrib.pop("name", None)  # exporters repeat them
        for mesh in shape.iter("mesh"):
            reference = mesh.get("filename", "")
            try:
                file, data = read_mesh(reference, path.resolve().parent)
            except BadMesh as trouble:
                if shape.tag == "collision":
                    raise UserError(f"{path}: the collision mesh {reference} {trouble}") from None
                repairs["left out visual meshes that are missing or unreadable"].append(reference)
                link.remove(shape)
                break
            if file.suffix.lower() != Path(reference).suffix.lower():
                repairs["used an STL or OBJ of the same name in place of"].append(reference)
            plain = re.sub(r"\W", "_", file.stem, flags=re.ASCII) + file.suffix.lower()
            name = names.setdefault(file, f"{len(names)}_{plain}")
            assets[name] = data
            mesh.set("filename", name)


def _repair_inertia(link: Element, moves: bool, repairs: Repairs) -> None:
    name, inertial = link.get("name", ""), link.find("inertial")
    if inertial is None:
        inertial = ElementTree.SubElement(link, "inertial")
    mass, inertia = inertial.find("mass"), inertial.find("inertia")
    mass = ElementTree.SubElement(inertial, "mass") if mass is None else mass
    inertia = ElementTree.SubElement(inertial, "inertia") if inertia is None else inertia
    tensor = np.array([float(inertia.get(key, 0)) for key in _MOMENTS]).reshape(3, 3)
    if not float(mass.get("value", 0)) > 0:
        mass.set("value", str(_LEAST_MASS_KG if moves else 0))
        if not moves:
            inertia.attrib = dict.fromkeys(_MOMENTS, "0")
            return
        repairs["gave a gram to moving links with no mass, which you should correct"].append(name)
    moments, axes = np.linalg.eigh(np.nan_to_num(tensor))
    sound = np.maximum(moments, _LEAST_INERTIA)
    # No body has one principal moment above the sum of the other two.
    sound[:2] += max(sound[2] * (1 + 1e-4) - sound[:2].sum(), 0.0) / 2
    if not np.allclose(sound, moments, rtol=1e-3, atol=0):
        repairs["raised the smaller moments of impossible inertias"].append(name)
    tensor = axes @ np.diag(sound) @ axes.T
    inertia.attrib = dict(zip(_MOMENTS, map(str, tensor.ravel().tolist()), strict=True))


def _sort_geoms(body: mujoco.MjsBody) -> None:
    """The robot touches whatever is added around it, and not itself: its hulls often overlap."""
    solid = [geom for geom in body.geoms if geom.conaffinity]
    for geom in solid:
        geom.contype, geom.group = 0, 3 if len(solid) < len(body.geoms) else 0


def _couple(spec: mujoco.MjSpec, mimics: dict[str, Element], repairs: Repairs) -> None:
    joints = {joint.name for joint in spec.joints}
    for name, mimic in mimics.items():
        if name not in joints:
            continue
        if (leader := mimic.get("joint")) not in joints:
            raise ValueError(f"the joint '{name}' mimics '{leader}', which does not move or exist")
        coupling = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=name, name2=leader)
        coupling.data[:5] = (
            float(mimic.get("offset", 0)),
            float(mimic.get("multiplier", 1)),
            0,
            0,
            0,
        )
        coupling.solref, coupling.solimp[:2] = [0.01, 1.0], 0.999
        repairs["coupled mimic joints to their leaders"].append(name)
