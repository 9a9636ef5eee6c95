"""A loaded model as a scene to simulate and film, and as a rig to drive."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import mujoco
import numpy as np

from residual_rl.core.errors import UserError
from residual_rl.models import joints
from residual_rl.models.floating import BASE
from residual_rl.models.joints import EFFORT_PREFIX, HINGE, SPEED_PREFIX, TIP, USUAL_SPEED
from residual_rl.models.loading import load_model
from residual_rl.models.lookup import at_start
from residual_rl.models.tool import ToolKinematics
from residual_rl.robot.rig import Joint, Rig
from residual_rl.sim.scene import Camera, Scene, track_sites

PAYLOAD = "payload"
_TORQUE_STEP_S = 0.002  # a stand-in's own servo is explicit, and needs a short step
_TORQUE_REACH = 0.5  # a joint with no limit gets the torque of its servo at this error


class Builder(Protocol):
    """Something that changes a model. Equal ones make the same change."""

    def build(self, spec: mujoco.MjSpec) -> None:
        """Change the model before it is compiled."""


@dataclass(frozen=True)
class ModelScene:
    """coupling: how far each of `followers` moves for a unit of each of the rig's joints.

    payload: the body that takes each episode's load. own_sensors: those that the file has.
    """

    scene: Scene
    rig: Rig
    kinematics: ToolKinematics
    followers: list[str]
    coupling: np.ndarray
    payload: int
    own_sensors: list[str]

    @property
    def unit(self) -> str:
        """The unit of the joints' positions, which is "rad or m" if they are of both kinds."""
        return " or ".join(sorted({joint.unit for joint in self.rig.joints}, reverse=True))

    @property
    def speed_unit(self) -> str:
        """The unit of the joints' velocities."""
        return self.unit.replace(" or", "/s or") + "/s"

    def places(self, names: Sequence[str]) -> list[int]:
        """Return the positions of these joints among the rig's."""
        return list(map([joint.name for joint in self.rig.joints].index, names))


def build_scene(
    path: Path,
    control: str,
    period_s: float,
    builders: tuple[Builder, ...] = (),
    step_s: float | None = None,
) -> ModelScene:
    """Return a model file as a scene to simulate. It is built again only if the file has changed.

    Args:
        path: a URDF or MJCF file.
        control: "position" or "torque", the meaning of a command.
        period_s: the time between two commands, in seconds.
        builders: each changes the loaded model in turn.
        step_s: the longest physics step; by default the model's.
    """
    status = path.stat() if path.is_file() else None
    version = status and (status.st_mtime_ns, status.st_size)
    build: Callable[..., ModelScene] = _build_scene
    try:
        hash(builders)
    except TypeError:  # nothing tells whether such a part is the same as before
        build = _build_scene.__wrapped__
    try:
        return build(path.absolute(), control, period_s, builders, step_s, version)
    except ValueError as error:
        cause = " ".join(str(error).split()).removeprefix("Error: ")
        raise UserError(f"the task's parts do not fit {path}: {cause}") from None


@functools.lru_cache(maxsize=16)
def _build_scene(
    path: Path,
    control: str,
    period_s: float,
    builders: tuple[Builder, ...],
    step_s: float | None,
    version: object,
) -> ModelScene:
    spec = load_model(path, in_project=True).spec
    for number, sensor in enumerate(spec.sensors):
        sensor.name = sensor.name or f"sensor_{number}"
    own_sensors = [sensor.name for sensor in spec.sensors]
    for builder in builders:
        builder.build(spec)
    model = spec.compile()
    rig_joints = tuple(_joint(model, joint, control) for joint in joints.own_joints(model))
    objects = _track_objects(spec)
    site = spec.site(TIP)
    payload = site.parent.add_body(pos=site.pos, mass=1e-9, inertia=[1e-12] * 3)
    payload.name = f"added_{PAYLOAD}" if spec.body(PAYLOAD) else PAYLOAD
    payload.explicitinertial = True
    longest_s = step_s or spec.option.timestep
    if control == "torque":
        longest_s = min(longest_s, _TORQUE_STEP_S)
        for actuator in spec.actuators:
            actuator.set_to_motor()
            actuator.biasprm[:] = 0
            actuator.ctrllimited = mujoco.mjtLimited.mjLIMITED_FALSE
        spec.keys[0].ctrl = np.zeros(model.nu)
    spec.option.timestep = period_s / math.ceil(period_s / longest_s - 1e-9)
    if not spec.lights:
        spec.visual.headlight.ambient = [0.35] * 3
        spec.visual.headlight.diffuse = [0.6] * 3
    model = spec.compile()
    coupled = list(joints.followers(model))
    return ModelScene(
        _scene(model),
        Rig(joints=rig_joints, objects=dict.fromkeys(objects, ()), floating=_is_floating(model)),
        ToolKinematics(model, model.key_qpos[0]),
        [model.joint(joint).name for joint in coupled],
        joints.coupling(model)[:, coupled],
        model.body(payload.name).id,
        own_sensors,
    )


def _joint(model: mujoco.MjModel, index: int, control: str) -> Joint:
    name = model.joint(index).name
    unit = "rad" if model.jnt_type[index] == HINGE else "m"
    low, high = joints.travel(model, index)
    start = float(model.key_qpos[0, model.jnt_qposadr[index]])
    place = {"name": name, "simulated": name, "unit": unit, "low": low, "high": high}
    place["endless"] = unit == "rad" and not model.jnt_limited[index] and high - low >= 2 * np.pi
    servo = joints.servos(model).get(index)
    if servo is None:
        return Joint(**place, start=start)
    numerics = {model.numeric(i).name: model.numeric(i).data[0] for i in range(model.nnumeric)}
    gains = tuple((-model.actuator_biasprm[servo, 1:3]).tolist())
    limits = (model.jnt_actfrcrange[index, 1], model.actuator_forcerange[servo, 1])
    if EFFORT_PREFIX + name in numerics:
        limits = (numerics[EFFORT_PREFIX + name], 0.0)
    return Joint(
        **place,
        start=start,
        max_speed=float(numerics.get(SPEED_PREFIX + name, USUAL_SPEED[unit])),
        max_torque=float(min(filter(None, limits), default=_TORQUE_REACH * gains[0])),
        servo=gains if control == "torque" else (),
        grips=_grips(model, index),
    )


def _is_floating(model: mujoco.MjModel) -> bool:
    return bool(mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, BASE) >= 0)


def _grips(model: mujoco.MjModel, joint: int) -> bool:
    """A finger or a jaw is a joint that is not on the way from the base to the tip."""
    if _is_floating(model):
        return False  # the tip is then on the trunk
    body = model.site(TIP).bodyid[0]
    while body and body != model.jnt_bodyid[joint]:
        body = model.body_parentid[body]
    return not body


def _track_objects(spec: mujoco.MjSpec) -> list[str]:
    """A free body is an object, which goes by its joint's name."""
    free = [j for j in spec.joints if j.type == mujoco.mjtJoint.mjJNT_FREE and j.name != BASE]
    for joint in free:
        if spec.site(joint.name) is None:
            joint.parent.add_site(name=joint.name, rgba=[0, 0, 0, 0])
    track_sites(spec, [joint.name for joint in free])
    return [joint.name for joint in free]


def _scene(model: mujoco.MjModel) -> Scene:
    data = at_start(model)
    low = data.xpos[1:].min(axis=0)
    high = data.xpos[1:].max(axis=0)
    size = max(float(np.linalg.norm(high - low)), 0.2)
    x, y, z = ((low + high) / 2).tolist()
    views = {"corner": 135.0, "side": 90.0, "front": 180.0}
    cameras = {name: Camera((x, y, z), 2 * size, turn, -20.0) for name, turn in views.items()}
    action = Camera((x, y, z), 2 * size, 135.0, -20.0, frames=TIP)
    return Scene(model, {"action": action, **cameras}, goal_radius=0.03 * size)
