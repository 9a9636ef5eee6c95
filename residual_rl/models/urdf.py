"""A URDF as people have it, as a MuJoCo model."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import mujoco
import numpy as np

from residual_rl.models.repairs import Repairs
from residual_rl.models.urdf_joints import add_extras, read_joints
from residual_rl.models.urdf_shapes import gather_shapes
from residual_rl.models.urdf_spelling import correct_spelling

_STEP_S = 0.005
_LEAST_MASS_KG = 1e-3
_LEAST_INERTIA = 1e-7
_MOMENTS = ("ixx", "ixy", "ixz", "ixy", "iyy", "iyz", "ixz", "iyz", "izz")


def from_urdf(robot: Element, path: Path, repairs: Repairs) -> mujoco.MjSpec:
    """Return the model that a URDF's root describes, with meshes found from `path`.

    It changes `robot`, and notes each repair in `repairs`.
    """
    correct_spelling(robot, repairs)
    _check_tree(robot, repairs)
    assets = gather_shapes(robot, path, repairs)
    for unused in [e for e in robot if e.tag not in ("link", "joint", "material")]:
        robot.remove(unused)
    weightless = _weightless(robot)
    for link in robot.findall("link"):
        _repair_inertia(link, link.get("name") in weightless, repairs)
    extras = read_joints(robot, repairs)
    settings = {"fusestatic": "false", "discardvisual": "false", "strippath": "false"}
    ElementTree.SubElement(ElementTree.SubElement(robot, "mujoco"), "compiler", settings)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, "unicode"), assets=assets)
    spec.assets = assets
    for mesh in spec.meshes:  # a link that needs its mesh's volume has been given a mass
        mesh.inertia = mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
    for body in spec.bodies[1:]:
        _sort_geoms(body)
    add_extras(spec, extras, repairs)
    spec.option.timestep = _STEP_S
    return spec


def _ends(joint: Element) -> tuple[str, str]:
    """Return the names of a joint's parent and child."""
    parent, child = (joint.find(end) for end in ("parent", "child"))
    if parent is None or child is None:
        raise ValueError(f"the joint '{joint.get('name')}' lacks a parent or a child")
    return parent.get("link", ""), child.get("link", "")


def _check_tree(robot: Element, repairs: Repairs) -> None:
    links = {link.get("name", ""): link for link in robot.findall("link")}
    if not links:
        raise ValueError("it has no link. If it only defines macros, give the file that uses them")
    for joint in robot.findall("joint"):
        for name in set(_ends(joint)) - links.keys():
            if name != "world":
                raise ValueError(f"the joint '{joint.get('name')}' names no link: '{name}'")
            links[name] = ElementTree.SubElement(robot, "link", name=name)  # Gazebo needs none
    if "world" in links and (
        _mass(links["world"]) or any(_ends(joint)[1] == "world" for joint in robot.findall("joint"))
    ):
        links["world"].set("name", "world_link")
        for end in robot.findall("joint/*[@link='world']"):
            end.set("link", "world_link")
        repairs["renamed links that have a name of MuJoCo's own, to"].append("world_link")


def _mass(link: Element) -> float:
    mass = link.find("inertial/mass")
    return 0.0 if mass is None else float(mass.get("value", 0))


def _weightless(robot: Element) -> set[str]:
    """Return the links that a joint moves, where neither they nor what is fixed to them weighs."""
    fixed_to = {}
    moving = set()
    for joint in robot.findall("joint"):
        parent, child = _ends(joint)
        if joint.get("type") == "fixed":
            fixed_to[child] = parent
        else:
            moving.add(child)
    for link in robot.findall("link"):
        name = link.get("name", "")
        for _ in fixed_to:  # bounded, since a faulty file may hold a loop
            name = fixed_to.get(name, name)
        if _mass(link) > 0:
            moving.discard(name)
    return moving


def _repair_inertia(link: Element, needs_mass: bool, repairs: Repairs) -> None:
    name = link.get("name", "")
    inertial = link.find("inertial")
    if inertial is None:
        inertial = ElementTree.SubElement(link, "inertial")
    mass = inertial.find("mass")
    inertia = inertial.find("inertia")
    mass = ElementTree.SubElement(inertial, "mass") if mass is None else mass
    inertia = ElementTree.SubElement(inertial, "inertia") if inertia is None else inertia
    tensor = np.array([float(inertia.get(key, 0)) for key in _MOMENTS]).reshape(3, 3)
    if not float(mass.get("value", 0)) > 0:
        mass.set("value", str(_LEAST_MASS_KG if needs_mass else 0))
        if not needs_mass:
            inertia.attrib = dict.fromkeys(_MOMENTS, "0")
            return
        repairs["gave a gram to moving links with no mass, which you should correct"].append(name)
    moments, axes = np.linalg.eigh(np.nan_to_num(tensor))
    sound = np.maximum(moments, _LEAST_INERTIA)
    # No body has one principal moment above the sum of the other two.
    sound[:2] += max(sound[2] * (1 + 1e-4) - sound[:2].sum(), 0.0) / 2
    sound[0] = max(sound[0], 1e-4 * sound[2])  # or a thin rod's would be impossible once rounded
    if not np.allclose(sound, moments, rtol=1e-3, atol=0):
        repairs["raised the smaller moments of impossible inertias"].append(name)
    tensor = axes @ np.diag(sound) @ axes.T
    inertia.attrib = dict(zip(_MOMENTS, map(str, tensor.ravel().tolist()), strict=True))


def _sort_geoms(body: mujoco.MjsBody) -> None:
    """The robot touches whatever is added around it, and not itself: its hulls often overlap."""
    solid = [geom for geom in body.geoms if geom.conaffinity]
    for geom in solid:
        geom.contype = 0
        geom.group = 3 if len(solid) < len(body.geoms) else 0
