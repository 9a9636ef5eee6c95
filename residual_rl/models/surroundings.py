"""Puts a robot into a scene from a file of its own: a table, furniture, and things to pick up."""

import warnings
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np

from residual_rl.core.errors import UserError
from residual_rl.models.loading import explaining, read_spec
from residual_rl.models.repairs import Repairs, sentences

# How contacts are solved, which a scene's author chooses for grasping.
_CONTACT_OPTIONS = ("cone", "impratio", "noslip_iterations")
_OVERLAP_M = 0.002
_PREFIX = "scene_"
# A URDF's reader says these of joints that it expects to be driven.
_OF_A_ROBOT = ("guessed a top speed", "set no limit of force")

# The scene's names must stay the user's. `_keep_classes_apart` removes what this warns of.
warnings.filterwarnings("ignore", "Attaching a spec with an empty prefix")


def add_scene(spec: mujoco.MjSpec, path: Path) -> list[str]:
    """Add a URDF or MJCF scene to a robot's model, in the same world frame.

    Args:
        spec: the robot, with its servos and start pose. It is changed in place.
        path: the scene, without the robot. Its first keyframe, if any, is where its things start.

    Returns:
        A sentence for each change.
    """
    repairs: Repairs = defaultdict(list)
    with explaining(path):
        scene, is_urdf = read_spec(path, None, repairs)
        for number, joint in enumerate(scene.joints):
            joint.name = joint.name or _free_name(scene, joint.parent.name, number)
        if is_urdf:
            _let_links_touch_the_robot(scene)
            _keep_names_apart(scene, spec)
        if scene.actuators:
            raise UserError(
                f"{path} has actuators, but a scene is passive. If it holds the robot too, give "
                "it as model= and leave out scene="
            )
        _take_options(spec, scene, repairs)
        starts = _joint_starts(scene)[:1]
        keys = [(key.name, np.array(key.ctrl), np.array(key.act)) for key in spec.keys]
        poses = _joint_starts(spec)
        for model in (spec, scene):  # MuJoCo would keep each model's keyframes apart
            for key in model.keys:
                model.delete(key)
        assets = {**spec.assets, **scene.assets}
        _keep_classes_apart(scene, spec)
        spec.attach(scene, prefix="", frame=spec.worldbody.add_frame())
        spec.assets = assets
        whole = spec.compile()
    for (name, ctrl, act), pose in zip(keys, poses, strict=True):
        qpos = whole.qpos0.copy()
        for joint, values in (pose | (starts[0] if starts else {})).items():
            first = whole.joint(joint).qposadr[0]
            qpos[first : first + len(values)] = values
        spec.add_key(name=name, qpos=qpos, ctrl=ctrl, act=act)
    scene_notes = [note for note in sentences(repairs) if not note.startswith(_OF_A_ROBOT)]
    return [f"added the scene: {path.name}", *scene_notes]


def name_overlaps(model: mujoco.MjModel, robot: int) -> list[str]:
    """Return a sentence if the start pose has the robot under the body `robot` inside the scene."""
    data = mujoco.MjData(model)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_fwdPosition(model, data)
    repairs: Repairs = defaultdict(list)
    for bodies in model.geom_bodyid[data.contact.geom[data.contact.dist < -_OVERLAP_M]]:
        if (model.body_rootid[bodies] == robot).sum() == 1:
            names = " and ".join(model.body(body).name or "?" for body in bodies)
            repairs["these overlap at the start, so move one or change the keyframe"].append(names)
    return sentences(repairs)


def _free_name(scene: mujoco.MjSpec, wanted: str, number: int) -> str:
    """A tracked object goes by its joint's name, so that is its body's if it can be."""
    return wanted if wanted and scene.joint(wanted) is None else f"{_PREFIX}joint_{number}"


def _let_links_touch_the_robot(scene: mujoco.MjSpec) -> None:
    """A URDF's links pass through those of any URDF, as they pass through each other."""
    for geom in scene.geoms:
        geom.contype = geom.conaffinity
        geom.conaffinity = 0


def _keep_names_apart(scene: mujoco.MjSpec, robot: mujoco.MjSpec) -> None:
    """Any two URDFs are likely to share a link such as base_link, or a mesh or a colour."""
    for body in scene.bodies[1:]:
        if robot.body(body.name) is not None:
            body.name = _PREFIX + body.name
    scene.assets = {_PREFIX + name: data for name, data in scene.assets.items()}
    for mesh in scene.meshes:
        mesh.name = _PREFIX + mesh.name
        mesh.file = _PREFIX + mesh.file
    for material in scene.materials:
        material.name = _PREFIX + material.name
    for geom in scene.geoms:
        geom.meshname = geom.meshname and _PREFIX + geom.meshname
        geom.material = geom.material and _PREFIX + geom.material


def _keep_classes_apart(scene: mujoco.MjSpec, robot: mujoco.MjSpec) -> None:
    """A saved model may have one default class of each name. Elements keep their values."""
    for default in ElementTree.fromstring(scene.to_xml()).iterfind(".//default[@class]"):
        name = default.attrib["class"]
        if robot.find_default(name) is not None:
            scene.find_default(name).name = _PREFIX + name
    scene.default.name = f"{_PREFIX}main"


def _take_options(spec: mujoco.MjSpec, scene: mujoco.MjSpec, repairs: Repairs) -> None:
    usual = mujoco.MjSpec().option
    for name in _CONTACT_OPTIONS:
        if getattr(scene.option, name) not in (getattr(usual, name), getattr(spec.option, name)):
            setattr(spec.option, name, getattr(scene.option, name))
            repairs["took these options from the scene"].append(name)
    if usual.timestep != scene.option.timestep < spec.option.timestep:
        spec.option.timestep = scene.option.timestep
        repairs["took these options from the scene"].append("timestep")
    scene.option = spec.option


def _joint_starts(spec: mujoco.MjSpec) -> list[dict[str, np.ndarray]]:
    """Return each keyframe's positions, by joint."""
    model = spec.compile()
    names = [model.joint(joint).name for joint in range(model.njnt)]
    return [
        dict(zip(names, np.split(qpos, model.jnt_qposadr[1:]), strict=False))
        for qpos in model.key_qpos
    ]
