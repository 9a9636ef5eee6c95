"""The TriFinger robot, its arena and the cube, from primitive shapes."""

import functools
import itertools
import math

import mujoco
import numpy as np

from residual_rl.core.rotations import matrix_from_turn, quaternion_from_matrix
from residual_rl.sim.scene import Camera, Scene
from residual_rl_envs.trifinger import robot
from residual_rl_envs.trifinger.challenge import ARENA_RADIUS_M, CUBE_HALF_M, CUBE_MASS_KG
from residual_rl_envs.trifinger.robot import FINGERS, LINKS
from residual_rl_envs.trifinger.spec import TICK_S

# The position loop is stable only at the robot's own rate. Torques allow a longer physics step.
_MOST_TICKS = 4
_WALL_PANELS = 18
_WALL_LEAN_RAD = 0.45
_WALL_HALF_HEIGHT_M = 0.04
_FACE_COLOURS = ("d62728", "e377c2", "2ca02c", "f2c811", "1f5fd0", "17becf")

# With less `impratio`, a held cube would creep out of the fingers within a long episode.
_ARENA = f"""
<mujoco model="TriFinger">
  <compiler angle="radian"/>
  <option integrator="implicitfast" cone="elliptic" impratio="50" tolerance="1e-5">
    <flag island="disable"/>
  </option>
  <size memory="1M"/>
  <visual><headlight ambient="0.4 0.4 0.4" diffuse="0.3 0.3 0.3" specular="0 0 0"/></visual>
  <default>
    <geom contype="0" conaffinity="0" condim="1" rgba="0.3 0.32 0.36 1"/>
    <pair solimp="0.99 0.99 0.001" solref="0.012 1"/>
  </default>
  <worldbody>
    <light directional="true" dir="0.2 0.3 -1" diffuse="0.45 0.45 0.45" specular="0 0 0"/>
    <geom name="floor" type="plane" size="0.5 0.5 1" rgba="0.8 0.8 0.78 1"/>
    <body name="wall"/>
    <body name="cube" pos="0 0 {CUBE_HALF_M}" simple="false">
      <freejoint name="cube"/>
      <geom name="cube" type="box" size="{CUBE_HALF_M} {CUBE_HALF_M} {CUBE_HALF_M}"
            mass="{CUBE_MASS_KG}" contype="1" material="cube" rgba="1 1 1 1"/>
    </body>
  </worldbody>
</mujoco>
"""
_CAMERAS = {
    "angled": Camera((0.0, 0.0, 0.07), 0.56, 85, -32),
    "top": Camera((0.0, 0.0, 0.05), 0.62, 90, -70),
}
# Capsules for the camera alone: both ends, and the radius.
_SHELLS: dict[str, list[tuple[float, ...]]] = {
    "upper": [(0, 0.04, 0, 0, 0.22, 0, 0.018)],
    "middle": [(0, 0, 0, 0.045, 0, 0, 0.016), (0.045, 0, 0, 0.045, 0, -0.16, 0.018)],
    "lower": [(0.015, 0, 0, 0.019, 0, -0.07, 0.013), (0.019, 0, -0.13, 0.019, 0, -0.16, 0.006)],
}
_SPHERE = mujoco.mjtGeom.mjGEOM_SPHERE
_CAPSULE = mujoco.mjtGeom.mjGEOM_CAPSULE


@functools.cache
def trifinger_scene(servos: bool, frame_skip: int, full_pose: bool, goal_radius: float) -> Scene:
    """Return the robot, its arena and the cube, compiled.

    Args:
        servos: whether commands include joint positions.
        frame_skip: the robot's ticks in one control step.
        full_pose: whether the goal has an orientation too.
        goal_radius: of a position goal's marker in videos, in metres.
    """
    spec = mujoco.MjSpec.from_string(_ARENA)
    substeps = frame_skip if servos else math.ceil(frame_skip / _MOST_TICKS)
    spec.option.timestep = frame_skip * TICK_S / substeps
    _add_wall(spec)
    _paint_cube(spec, full_pose)
    for finger, mount in zip(FINGERS, quaternion_from_matrix(robot.MOUNTS), strict=True):
        _add_finger(spec, finger, mount)
    for index, name in enumerate(robot.JOINTS):
        _add_motor(spec, name, index % len(LINKS), servos)
    _add_contacts(spec)
    spec.add_key(name="start")
    model = spec.compile()
    model.key_qpos[0, -9:] = np.tile(robot.START_POSE, 3)
    return Scene(model, _CAMERAS, 0.0 if full_pose else goal_radius)


def _add_wall(spec: mujoco.MjSpec) -> None:
    """The arena's rim leans outwards. Planes are far cheaper to test than boxes."""
    facing_in = matrix_from_turn(np.array([0.0, _WALL_LEAN_RAD - np.pi / 2, 0.0]))
    middle = np.array([ARENA_RADIUS_M, 0.0, 0.0]) + _WALL_HALF_HEIGHT_M * facing_in[:, 0]
    turns = matrix_from_turn(np.outer(np.arange(_WALL_PANELS), [0, 0, 2 * np.pi / _WALL_PANELS]))
    for turn, quaternion in zip(turns, quaternion_from_matrix(turns @ facing_in), strict=True):
        spec.body("wall").add_geom(
            type=mujoco.mjtGeom.mjGEOM_PLANE,
            pos=turn @ middle,
            quat=quaternion,
            size=[_WALL_HALF_HEIGHT_M, 0.041, 1],
            conaffinity=1,
            rgba=[0.55, 0.6, 0.66, 1],
        )


def _paint_cube(spec: mujoco.MjSpec, full_pose: bool) -> None:
    texture = spec.add_texture(name="faces", type=mujoco.mjtTexture.mjTEXTURE_CUBE, nchannel=3)
    texture.width = 4
    texture.height = 4 * len(_FACE_COLOURS)
    texture.data = b"".join(16 * bytes.fromhex(colour) for colour in _FACE_COLOURS)
    spec.add_material(name="cube").textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "faces"
    if full_pose:
        spec.worldbody.add_body(name="goal", mocap=True, pos=[0, 0, -1]).add_geom(
            type=mujoco.mjtGeom.mjGEOM_BOX,
            size=[CUBE_HALF_M] * 3,
            material="cube",
            rgba=[1, 1, 1, 0.3],
        )


def _add_finger(spec: mujoco.MjSpec, finger: str, mount: np.ndarray) -> None:
    body = spec.worldbody
    tip = robot.OFFSETS[3]
    for index, link in enumerate(LINKS):
        body = body.add_body(
            name=f"{link}_{finger}",
            pos=robot.OFFSETS[index],
            quat=mount if index == 0 else [1, 0, 0, 0],
            mass=robot.MASSES[index],
            ipos=robot.CENTRES[index],
            inertia=robot.INERTIAS[index],
            explicitinertial=True,
        )
        body.add_joint(
            name=body.name,
            axis=[0, 1, 0] if index == 0 else [1, 0, 0],
            range=[robot.JOINT_LOW[index], robot.JOINT_HIGH[index]],
            damping=0.005,
            actfrcrange=[-robot.MAX_TORQUE_NM, robot.MAX_TORQUE_NM],
        )
        for *ends, radius in _SHELLS[link]:
            body.add_geom(type=_CAPSULE, fromto=ends, size=[radius] * 3)
    shank = [tip[0], 0, -0.03, tip[0], 0, 0.025 + tip[2]]
    body.add_geom(name=f"shank_{finger}", type=_CAPSULE, fromto=shank, size=[0.009] * 3)
    body.add_geom(
        name=f"tip_{finger}",
        type=_SPHERE,
        pos=tip,
        size=[robot.TIP_RADIUS_M] * 3,
        contype=1,
        rgba=[0.95, 0.95, 0.95, 1],
    )


def _add_motor(spec: mujoco.MjSpec, name: str, joint: int, servos: bool) -> None:
    """The robot limits a command, subtracts its safety damping, and limits the result again."""
    drive = {"trntype": mujoco.mjtTrn.mjTRN_JOINT, "biastype": mujoco.mjtBias.mjBIAS_AFFINE}
    limit = [-robot.MAX_TORQUE_NM, robot.MAX_TORQUE_NM]
    motor = spec.add_actuator(name=name, target=name, forcerange=limit, **drive)
    if servos:
        motor.biasprm[1:3] = -robot.POSITION_GAIN[joint], -robot.VELOCITY_GAIN[joint]
    safety = spec.add_actuator(name=f"safety_{name}", target=name, **drive)
    safety.biasprm[2] = -robot.SAFETY_DAMPING[joint]


def _add_contacts(spec: mujoco.MjSpec) -> None:
    def pair(one: str, other: str, friction: float) -> None:
        spec.add_pair(
            name=f"{one}_{other}",
            geomname1=one,
            geomname2=other,
            condim=3 if friction else 1,
            friction=[friction, friction, 0.005, 0.0001, 0.0001],
        )

    pair("cube", "floor", 0.5)
    for finger in FINGERS:
        pair(f"tip_{finger}", "cube", 0.8)
        pair(f"shank_{finger}", "cube", 0.8)
        pair(f"tip_{finger}", "floor", 0.8)
    for one, other in itertools.combinations(FINGERS, 2):
        for part in ("tip", "shank"):
            pair(f"{part}_{one}", f"{part}_{other}", 0.0)
