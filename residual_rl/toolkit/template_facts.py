"""For each template of `new`: what it changes in a model, and the numbers that size its files."""

from collections.abc import Callable
from typing import Any, NamedTuple

import mujoco
import numpy as np

from residual_rl.models import grasps, joints
from residual_rl.models.floating import BASE, bolt_down, free_base
from residual_rl.models.legs import LegKinematics
from residual_rl.models.locomotion import find_locomotion
from residual_rl.models.lookup import at_start
from residual_rl.models.scene_building import ModelScene
from residual_rl.models.sensors import wrench_site
from residual_rl.models.tool import point_tool_down
from residual_rl.toolkit.tilt_and_slide import TiltAndSlide

PERIOD_S = 0.04
# Of how far the tip moves for a radian.
_TOLERANCE_SHARE = 0.01
_DAMPING_SHARE = 0.03
_PAYLOAD_SHARE, _CARRIED_SHARE = 0.05, 0.4  # of the moving mass, at a tip and on a trunk
# An admittance is steady under two steps of delay if a step takes up this share of a force.
_ADMITTANCE_GAIN = 0.3
_MOST_DAMPING = 2000.0
_DAMPINGS = ("damping", "slide_damping", "straighten_damping")
# The default bound on a correction of a joint's target, and the most for a finger's, of its travel.
_BOUND = 0.1
_BOUND_SHARE = 0.1
_LONGEST_PULL_M = 0.25
_A1_HEIGHT_M = 0.3  # the shipped quadruped's, from whose ranges the others are scaled


class Template(NamedTuple):
    """prepare: changes the robot's model, and says how. facts: the numbers for the files."""

    prepare: Callable[[mujoco.MjSpec], list[str]]
    facts: Callable[..., dict[str, Any]]


def _reach_facts(built: ModelScene) -> dict[str, Any]:
    model = built.scene.model
    rig = built.rig
    kinematics = built.kinematics
    (tip,), (jacobian,) = kinematics(kinematics.start[None])
    lever_m = max(float(np.linalg.norm(jacobian, ord=2)), 0.01)
    first = model.joint(rig.driven[0].name).id
    shares = {
        j.name: _BOUND_SHARE * (j.high - j.low) for j in rig.driven if j.unit == "m" or j.grips
    }
    return {
        "bound": _BOUND,
        "short_bounds": {name: _rounded(share) for name, share in shares.items() if share < _BOUND},
        "tolerance_m": _rounded(_TOLERANCE_SHARE * lever_m),
        "damping": _rounded((_DAMPING_SHARE * lever_m) ** 2),
        "payload_kg": _rounded(_PAYLOAD_SHARE * model.body_subtreemass[model.jnt_bodyid[first]]),
        "max_speed": _rounded(min(1.5, np.median([joint.max_speed for joint in rig.driven]))),
        "driven": [rig.joints.index(joint) for joint in rig.driven],
        "stands_on_a_floor": tip[2] > 0.1 * lever_m,
    }


def _grasp_facts(built: ModelScene, grasp: str) -> dict[str, Any]:
    model = built.scene.model
    data = at_start(built.scene.model)
    body, joint = grasps.graspable(model)[grasp]
    slides = bool(model.jnt_type[joint] == joints.SLIDE)
    finger = next(one for one in built.rig.driven if one.grips)
    closed, opened = (
        abs(q[model.joint(finger.name).qposadr[0]]) for q in grasps.finger_ends(model)
    )
    moved = model.body_weldid[model.geom_bodyid] == model.body_weldid[body]
    solid = np.flatnonzero(moved & (model.geom_contype | model.geom_conaffinity).astype(bool))
    facts = {
        "slides": slides,
        "held": grasp if slides else model.joint(joint).name,
        "held_body": model.body(model.jnt_bodyid[joint]).name or "all",
        "held_geoms": [model.geom(geom).name for geom in solid],
        "start": _listed(data.xpos[body if slides else model.jnt_bodyid[joint]]),
        "opened": float(opened > closed),
        "closed": float(opened < closed),
        "fixture": "",
    }
    if not slides:
        return facts
    rooms = np.array(joints.travel(model, joint)) - data.qpos[model.jnt_qposadr[joint]]
    room = float(np.clip(max(rooms, key=abs), -_LONGEST_PULL_M, _LONGEST_PULL_M))
    root = model.body(model.body_rootid[body])
    return facts | {
        "axis": _listed(np.sign(room) * data.xaxis[joint]),
        "nearest_m": _rounded(0.4 * abs(room)),
        "farthest_m": _rounded(0.8 * abs(room)),
        "fixture": "" if root.jntnum[0] else root.name,
    }


def _prepare_insertion(spec: mujoco.MjSpec) -> list[str]:
    notes = bolt_down(spec)
    model = spec.compile()
    links = np.flatnonzero(model.body_rootid == find_locomotion(model).root)
    if not model.body_gravcomp[links].any():
        for link in links:
            spec.bodies[link].gravcomp = 1.0
        notes.append("compensated gravity, as an arm's own controller does, for: its links")
    point_tool_down(spec)
    notes.append(
        "took this site for the force sensor's frame, which env.wrench_site can change: "
        + wrench_site(spec)
    )
    return [*notes, "pointed the tool straight down, in the first keyframe"]


def _insertion_facts(built: ModelScene) -> dict[str, Any]:
    model = built.scene.model
    driven = [joint.name for joint in built.rig.driven]
    jacobian = built.kinematics(built.kinematics.start[None])[1][0, built.places(driven)]
    gains = np.array([model.actuator(name).gainprm[0] for name in driven])
    stiffness = 1.0 / (jacobian[:, 2] ** 2 / gains).sum()
    steady = min(stiffness * PERIOD_S / _ADMITTANCE_GAIN, _MOST_DAMPING)
    # With less than its own damping, the controller would move a soft arm faster than it follows.
    least = {name: TiltAndSlide.tunables[name].default for name in _DAMPINGS}
    return {"dampings": {name: _rounded(max(steady, own)) for name, own in least.items()}}


def _floating_facts(built: ModelScene) -> dict[str, Any]:
    model = built.scene.model
    driven = built.rig.driven
    moving = find_locomotion(model)
    data = at_start(model)
    mass = model.body_subtreemass[moving.root]
    rolling = np.zeros((2, len(driven)))
    for row, joint in enumerate(driven):
        index = model.joint(joint.name).id
        if index in moving.wheels:
            axle = data.xaxis[index]
            radius_m = max(data.xanchor[index, 2], 1e-3)
            side = data.xanchor[index, 1] - data.xanchor[list(moving.wheels), 1].mean()
            rolling[:, row] = axle[1] / radius_m * np.array([1.0, -side])
    speeds = np.array([joint.max_speed for joint in driven])
    forwards, yaw = np.minimum(0.4 / np.maximum(np.abs(rolling / speeds).max(axis=1), 1e-9), 1.0)
    return {
        "kind": moving.kind,
        "trunk": model.body(moving.root).name,
        "payload_kg": _rounded(_CARRIED_SHARE * mass / (1 if moving.kind == "quadruped" else 4)),
        "push_n": _rounded(64.0 * mass),
        "standing": [round(joint.start, 4) for joint in driven],
        "wheel_forwards": rolling[0].round(3).tolist(),
        "wheel_turning": rolling[1].round(3).tolist(),
        "forwards": _rounded(forwards),
        "yaw": _rounded(yaw),
    }


def _quadruped_facts(built: ModelScene) -> dict[str, Any]:
    legs = LegKinematics(built.scene.model, BASE)
    size = abs(float(legs(legs.start[None])[0][0, 0, 2])) / _A1_HEIGHT_M
    return _floating_facts(built) | {
        "forwards": _rounded(np.sqrt(size)),
        "sideways": _rounded(0.4 * np.sqrt(size)),
        "bound_m": _rounded(0.06 * size),
        "roughness_m": _rounded(min(0.12 * size, 0.15)),
    }


def _listed(vector: np.ndarray) -> list[float]:
    return (vector.round(4) + 0.0).tolist()  # which turns -0.0 into 0.0


def _rounded(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="0")


TEMPLATES = {
    "reach": Template(bolt_down, _reach_facts),
    "grasp": Template(bolt_down, _grasp_facts),
    "insert": Template(_prepare_insertion, _insertion_facts),
    "quadruped": Template(free_base, _quadruped_facts),
    "floating": Template(free_base, _floating_facts),
}
