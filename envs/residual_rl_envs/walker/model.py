"""The walker in MuJoCo: a skeleton in a plane, moved by Hill-type muscles and nothing else."""

import functools

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.sim.backends.mujoco_engine import MujocoEngine
from residual_rl.sim.scene import Camera, Scene
from residual_rl_envs.walker import anatomy
from residual_rl_envs.walker.anatomy import LEG, LEG_JOINTS, MUSCLES, SIDES, TRUNK, Point, Pulley
from residual_rl_envs.walker.spec import CONTACTS, JOINTS, LANDMARKS, MUSCLE_NAMES

_GROUND = """
<mujoco model="walker">
  <compiler angle="radian"/>
  <option integrator="implicitfast" tolerance="1e-6"><flag island="disable"/></option>
  <size memory="1M"/>
  <visual><headlight ambient="0.5 0.5 0.5" diffuse="0.3 0.3 0.3" specular="0 0 0"/></visual>
  <default>
    <geom contype="0" conaffinity="0" rgba="0.88 0.85 0.76 1"/>
    <site rgba="0 0 0 0"/>
  </default>
  <asset>
    <texture name="metres" type="2d" builtin="checker" width="64" height="64"
             rgb1="0.6 0.63 0.67" rgb2="0.7 0.73 0.76"/>
    <material name="ground" texture="metres" texrepeat="1 1" texuniform="true"/>
  </asset>
  <worldbody>
    <light directional="true" dir="0.2 0.5 -1" diffuse="0.35 0.35 0.35" specular="0 0 0"/>
    <geom name="ground" type="plane" pos="40 0 0" size="50 1 1" material="ground" rgba="1 1 1 1"/>
  </worldbody>
</mujoco>
"""
_CAMERAS = {
    "side": Camera((0.0, 0.0, 0.85), 2.5, 90, -6, follows="pelvis"),
    "angled": Camera((0.0, 0.0, 0.85), 2.7, 135, -14, follows="pelvis"),
}
_RESTING = np.array([0.25, 0.4, 0.8, 1.0])
_ACTIVE = np.array([1.0, 0.05, 0.05, 1.0])
_GEOM = mujoco.mjtGeom
_OBJECT = mujoco.mjtObj
_SENSOR = mujoco.mjtSensor
_ACROSS = [1.0, 1.0, 0.0, 0.0]  # turns a cylinder's axis from up to sideways
_BONE_ENDS = {
    "pelvis": (-0.1007, 0.0815, 0.0),
    "torso": (0.0, 0.45, 0.0),
    "head": (0.0, 0.03, 0.0),
    "femur": LEG["tibia"].place,
    "tibia": LEG["foot"].place,
}
_BONE_RADII = {"pelvis": 0.05, "torso": 0.07, "head": 0.085, "femur": 0.02, "tibia": 0.017}


@functools.cache
def walker_scene(step_s: float, obstacles: int) -> Scene:
    """Return the walker and this many obstacles, for a physics step of `step_s` seconds."""
    spec = mujoco.MjSpec.from_string(_GROUND)
    spec.option.timestep = step_s
    _add_trunk(spec)
    for side in SIDES:
        _add_leg(spec, side)
        for name in MUSCLES:
            _add_muscle(spec, name, side)
    _add_contacts(spec, obstacles)
    _add_sensors(spec)
    spec.add_key(name="start")
    model = spec.compile()
    model.geom_sameframe[:] = 0  # episodes move the obstacles
    return Scene(model, _CAMERAS, dress=_colour_muscles)


def load_and_tilt(engine: MujocoEngine, ids: Array, load_kg: Array, slope_rad: Array) -> None:
    """Gravity tilts in place of the ground, so heights and distances stay those along the slope."""
    engine.parameter("body_mass")[ids, engine.model.body("backpack").id] += load_kg
    down = np.column_stack([np.sin(slope_rad), 0 * slope_rad, np.cos(slope_rad)])
    engine.parameter("opt.gravity")[ids] = engine.model.opt.gravity[2] * down


def weaken(engine: MujocoEngine, ids: Array, strengths: Array) -> None:
    """Scale each leg's active muscle force. `strengths` has a column for each side."""
    engine.parameter("actuator_gainprm")[ids, :, 2] *= np.repeat(strengths, len(MUSCLES), axis=1)


def place_obstacles(engine: MujocoEngine, ids: Array, obstacles: Array) -> None:
    """`obstacles` is (episode, obstacle, 3): x, the centre's height, and the radius."""
    for number, (x, height, radius) in enumerate(obstacles.transpose(1, 2, 0)):
        geom = engine.model.geom(f"obstacle_{number}").id
        engine.parameter("geom_pos")[ids, geom] = np.column_stack([x, 0 * x, height])
        engine.parameter("geom_size")[ids, geom, 0] = radius


def _at(point: Point, side: str = "right") -> list[float]:
    forward, up, outward = point
    return [forward, outward if side == "left" else -outward, up]


def _named(segment: str, side: str) -> str:
    return f"{segment}_{side}" if segment in LEG else segment


def _add_segment(spec: mujoco.MjSpec, name: str, side: str = "right") -> mujoco.MjsBody:
    segment = (TRUNK | LEG)[name]
    body = spec.body(_named(segment.parent, side)).add_body(
        name=_named(name, side),
        pos=_at(segment.place, side),
        mass=segment.mass,
        ipos=_at(segment.centre, side),
        inertia=[segment.inertia] * 3,  # only the one about the sideways axis matters in a plane
        explicitinertial=True,
    )
    if name in _BONE_ENDS:
        start = _at(LEG["femur"].place)[::2] if name == "pelvis" else [0.0, 0.0]
        bone = [start[0], 0.0, start[1], *_at(_BONE_ENDS[name], side)]
        body.add_geom(type=_GEOM.mjGEOM_CAPSULE, fromto=bone, size=[_BONE_RADII[name]] * 3)
    return body


def _add_trunk(spec: mujoco.MjSpec) -> None:
    pelvis, torso, head = (_add_segment(spec, name) for name in TRUNK)
    pelvis.add_joint(name="pelvis_x", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[1, 0, 0])
    pelvis.add_joint(name="pelvis_z", type=mujoco.mjtJoint.mjJNT_SLIDE, axis=[0, 0, 1])
    pelvis.add_joint(name="pelvis_tilt", axis=[0, -1, 0])
    torso.quat = [np.cos(anatomy.TRUNK_LEAN_RAD / 2), 0, np.sin(anatomy.TRUNK_LEAN_RAD / 2), 0]
    torso.add_body(
        name="backpack", pos=[-0.15, 0, 0.3], mass=1e-6, inertia=[1e-9] * 3, explicitinertial=True
    )
    head.add_site(name="head")


def _add_leg(spec: mujoco.MjSpec, side: str) -> None:
    for name, joint, limits in zip(LEG, LEG_JOINTS, anatomy.JOINT_RANGES, strict=True):
        body = _add_segment(spec, name, side)
        body.add_joint(name=f"{joint}_{side}", axis=[0, -1, 0], range=limits, damping=0.2)
    body.add_site(name=f"ankle_{side}")
    for name, point in (("heel", anatomy.HEEL), ("toe", anatomy.TOE)):
        ball = {"name": f"{name}_{side}", "pos": _at(point, side)}
        body.add_geom(size=[anatomy.CONTACT_RADIUS_M] * 3, **ball)
        body.add_site(size=[1.3 * anatomy.CONTACT_RADIUS_M] * 3, **ball)
    sole = [*_at(anatomy.HEEL, side), *_at(anatomy.TOE, side)]
    body.add_geom(type=_GEOM.mjGEOM_CAPSULE, fromto=sole, size=[0.025] * 3)


def _add_muscle(spec: mujoco.MjSpec, name: str, side: str) -> None:
    muscle = MUSCLES[name]
    label = f"{name}_{side}"
    tendon = spec.add_tendon(name=label, width=0.011)
    for number, step in enumerate(muscle.path):
        body = spec.body(_named(step[0], side))
        point = f"{label}_{number}"
        if isinstance(step, Pulley):
            size = [step.radius, 0.05, 0]
            body.add_geom(name=point, type=_GEOM.mjGEOM_CYLINDER, size=size, quat=_ACROSS, group=3)
            body.add_site(name=point, pos=_at(step.side))
            tendon.wrap_geom(point, point)
        else:
            body.add_site(name=point, pos=_at(step[1], side))
            tendon.wrap_site(point)
    # From half the best fibre length to one and a half times it. MuJoCo extrapolates beyond.
    lengths = anatomy.best_path_length(name) + muscle.working_length * np.array([-0.5, 0.5])
    actuator = spec.add_actuator(
        name=label, target=label, trntype=mujoco.mjtTrn.mjTRN_TENDON, lengthrange=lengths
    )
    actuator.set_to_muscle(
        timeconst=[anatomy.ACTIVATION_S, anatomy.DEACTIVATION_S],
        tausmooth=0.0,
        range=[0.5, 1.5],
        force=muscle.force,
        scale=1.0,
        lmin=0.4,
        lmax=1.7,
        vmax=anatomy.FASTEST_CONTRACTION * muscle.fibre / muscle.working_length,
        fpmax=muscle.passive,
        fvmax=1.4,
    )
    actuator.ctrlrange = actuator.actrange = [0.0, 1.0]


def _add_contacts(spec: mujoco.MjSpec, obstacles: int) -> None:
    for ball in CONTACTS:
        friction = [0.8, 0.8, 0.005, 0.0001, 0.0001]
        spec.add_pair(name=f"{ball}_ground", geomname1="ground", geomname2=ball, friction=friction)
    for number in range(obstacles):
        log = spec.worldbody.add_geom(
            name=f"obstacle_{number}",
            type=_GEOM.mjGEOM_CAPSULE,
            size=[0.1, 0.4, 0],
            quat=_ACROSS,
            rgba=[0.55, 0.38, 0.24, 1],
        )
        for ball in CONTACTS:
            spec.add_pair(geomname1=log.name, geomname2=ball, condim=1)


def _add_sensors(spec: mujoco.MjSpec) -> None:
    def add(quantity: str, kind: int, of: int, names: tuple[str, ...]) -> None:
        for name in names:
            spec.add_sensor(name=f"{name}/{quantity}", type=kind, objtype=of, objname=name)

    sites = tuple(name for name in LANDMARKS if name != "mass_centre")
    add("position", _SENSOR.mjSENS_FRAMEPOS, _OBJECT.mjOBJ_SITE, sites)
    add("velocity", _SENSOR.mjSENS_FRAMELINVEL, _OBJECT.mjOBJ_SITE, sites)
    for quantity, kind in (("position", "COM"), ("velocity", "LINVEL")):
        kind = getattr(_SENSOR, f"mjSENS_SUBTREE{kind}")
        spec.add_sensor(
            name=f"mass_centre/{quantity}", type=kind, objtype=_OBJECT.mjOBJ_BODY, objname="pelvis"
        )
    add("length", _SENSOR.mjSENS_ACTUATORPOS, _OBJECT.mjOBJ_ACTUATOR, MUSCLE_NAMES)
    add("force", _SENSOR.mjSENS_ACTUATORFRC, _OBJECT.mjOBJ_ACTUATOR, MUSCLE_NAMES)
    add("touch", _SENSOR.mjSENS_TOUCH, _OBJECT.mjOBJ_SITE, CONTACTS)
    add("limit", _SENSOR.mjSENS_JOINTLIMITFRC, _OBJECT.mjOBJ_JOINT, JOINTS)


def _colour_muscles(
    model: mujoco.MjModel, data: mujoco.MjData
) -> tuple[mujoco.MjModel, mujoco.MjData]:
    """From blue at rest to red. The square root brings out walking's low activations."""
    model.tendon_rgba[:] = _RESTING + np.sqrt(data.act)[:, None] * (_ACTIVE - _RESTING)
    return model, data
