"""The door in front of the arm. It is built with its hinge on the left, opening away."""

import functools

import mujoco
import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.sim.backends.mujoco_engine import MujocoEngine
from residual_rl.sim.scene import Camera, Scene, track_sites
from residual_rl_envs.door.panda import FINGER_TRAVEL_M, add_panda, start_pose
from residual_rl_envs.door.spec import RELEASE_ANGLE_RAD, Arm, Handle

PHYSICS_STEP_S = 0.01
# The robot stands closer to a door that it will push than to one that it will pull.
_DOOR_X = {"push": 0.66, "pull": 0.84}
_BOLT_THROW_M = 0.014

_DOOR = """
<mujoco>
  <compiler angle="radian"/>
  <default><geom type="box" contype="0" conaffinity="0" rgba="0.85 0.83 0.78 1"/></default>
  <visual><headlight ambient="0.35 0.35 0.35" diffuse="0.35 0.35 0.35"/></visual>
  <worldbody>
    <light directional="true" dir="0.5 0.3 -1" diffuse="0.45 0.45 0.45" specular="0 0 0"/>
    <body name="frame" pos="0.66 0.44 0.68">
      <geom name="hinge_post" pos="0 0.04 -0.2" size="0.04 0.035 0.95"/>
      <geom name="lintel" pos="0 -0.32 0.785" size="0.04 0.395 0.035"/>
      <body name="post" pos="0 -0.645 0">
        <geom name="post" pos="0 -0.035 -0.2" size="0.04 0.035 0.95"/>
        <geom name="strike" pos="{strike_x} -0.015 0" size="0.01 0.015 0.04" rgba="0.8 0.7 0.3 1"/>
      </body>
      <body name="door">
        <joint name="hinge" axis="0 0 1" range="0 1.6" stiffness="4" springref="-0.3" damping="3"
               frictionloss="1"/>
        <inertial pos="0 -0.32 -0.2" mass="15" diaginertia="5 4.5 0.51"/>
        <geom name="panel" pos="0 -0.32 -0.2" size="0.02 0.32 0.94" rgba="0.55 0.38 0.24 1"/>
        <body name="handle" pos="-0.02 -0.5 0">
          <inertial pos="-0.04 0 0" mass="0.3" diaginertia="0.001 0.001 0.001"/>
          {handle}
        </body>
        <body name="bolt" pos="0 -0.645 0">
          <inertial pos="0 0 0" mass="0.05" diaginertia="1e-4 1e-4 1e-4"/>
          {bolt}
        </body>
      </body>
    </body>
  </worldbody>
  {coupling}
</mujoco>
"""
_METAL = 'rgba="0.95 0.75 0.2 1"'
_SPINDLE = f"""
<joint name="latch" axis="-1 0 0" range="0 0.9" stiffness="0.5" springref="-0.4" damping="0.05"
       frictionloss="0.05" armature="0.005"/>
<geom name="stem" type="capsule" fromto="0 0 0 -0.06 0 0" size="0.009" {_METAL}/>
"""
_HANDLES = {
    "lever": f"""{_SPINDLE}
        <geom name="handle" type="capsule" pos="-0.06 0.06 0" zaxis="0 1 0"
              size="0.011 0.06" {_METAL}/>
        <site name="handle" pos="-0.06 0.07 0" size="0.001"/>""",
    "round": f"""{_SPINDLE}
        <geom name="handle" type="sphere" pos="-0.06 0 0" size="0.025" {_METAL}/>
        <site name="handle" pos="-0.06 0 0" size="0.001"/>""",
    "pull": f"""
        <geom name="upper_stem" type="capsule" fromto="0 0 0.06 -0.06 0 0.06"
              size="0.007" {_METAL}/>
        <geom name="lower_stem" type="capsule" fromto="0 0 -0.06 -0.06 0 -0.06"
              size="0.007" {_METAL}/>
        <geom name="handle" type="capsule" pos="-0.06 0 0" size="0.011 0.08" {_METAL}/>
        <site name="handle" pos="-0.06 0 0" size="0.001"/>""",
}
# A handle that turns draws a bolt out of the frame. A pull handle's door has a sprung roller.
_BOLT = """
<joint name="bolt" type="slide" axis="0 1 0" armature="2"/>
<geom name="bolt" type="sphere" pos="0 -0.01 0" size="0.004" rgba="0.8 0.7 0.3 1"/>
"""
_ROLLER = """
<joint name="latch" type="slide" axis="0 1 0" range="0 0.02" stiffness="1000" springref="-0.005"
       damping="20" frictionloss="1" armature="1"/>
<geom name="bolt" type="sphere" pos="0 0.007 0" size="0.012" rgba="0.8 0.7 0.3 1"/>
"""
_COUPLING = f"""
<equality>
  <joint name="spindle" joint1="bolt" joint2="latch" solimp="0.99 0.99 0.001"
         polycoef="0 {_BOLT_THROW_M / RELEASE_ANGLE_RAD} 0 0 0"/>
</equality>
"""
_CAMERAS = {
    "angled": Camera((0.58, 0.0, 0.62), 1.1, 48, -28),
    "other_side": Camera((0.58, 0.0, 0.62), 1.1, -48, -28),
    "top": Camera((0.6, 0.0, 0.68), 1.5, 0, -70),
}
_POLICY_CAMERAS = {
    "wrist": Camera((0.06, 0.0, 0.0), 0.24, 15, -42, mounted="grip"),
    "overhead": Camera((0.68, 0.0, 0.68), 0.62, 0, -58),
}
_BACKDROP = ("panel", "post", "hinge_post", "lintel", "floor")


@functools.cache
def door_scene(handle: Handle, arm: Arm = "servos") -> Scene:
    """Return the Panda and the door with this kind of handle, compiled, with their cameras."""
    turns = handle != "pull"
    door = _DOOR.format(
        handle=_HANDLES[handle],
        bolt=_BOLT if turns else _ROLLER,
        coupling=_COUPLING if turns else "",
        strike_x=0.0155 if turns else 0.021,
    )
    spec = mujoco.MjSpec.from_string(door)
    add_panda(spec, handle, arm)
    scenery = {"contype": 0, "conaffinity": 0, "type": mujoco.mjtGeom.mjGEOM_BOX}
    spec.worldbody.add_geom(
        pos=[-0.03, 0, -0.235], size=[0.14, 0.12, 0.235], rgba=[0.3, 0.32, 0.36, 1], **scenery
    )
    spec.worldbody.add_geom(
        name="floor", pos=[0.5, 0, -0.49], size=[3, 3, 0.02], rgba=[0.6, 0.63, 0.67, 1], **scenery
    )
    _add_contacts(spec)
    track_sites(spec, ["grip", "handle"])
    spec.option.timestep = PHYSICS_STEP_S
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    if arm == "servos":  # this one lets contacts feel the servos' damping, as at a finer step
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)
    spec.option.tolerance = 1e-6
    spec.memory = 2**20
    for name in ("door", "handle", "bolt"):
        spec.body(name).simple = False
    spec.add_key(name="start")
    model = spec.compile()
    model.key_qpos[0, -9:] = [*start_pose(handle), FINGER_TRAVEL_M, FINGER_TRAVEL_M]
    if arm == "servos":
        model.key_ctrl[0] = model.key_qpos[0, -9:]
    # Episodes move these parts, so MuJoCo must not assume that they share their body's frame.
    model.geom_sameframe[:] = model.site_sameframe[:] = model.body_sameframe[:] = 0
    return Scene(model, _CAMERAS, source=spec, policy_cameras=_POLICY_CAMERAS, backdrop=_BACKDROP)


def _add_contacts(spec: mujoco.MjSpec) -> None:
    pairs = [("bolt", "strike", 0.2), ("palm", "handle", 0.5), ("palm", "post", 0.5)]
    for side in ("left", "right"):
        pairs += [(f"{side}_pad", "handle", 1.0), (f"{side}_tip", "panel", 0.5)]
    for one, other, friction in [*pairs, ("palm", "panel", 0.5)]:
        spec.add_pair(
            name=f"{one}_{other}",
            geomname1=one,
            geomname2=other,
            friction=[friction, friction, 0.005, 0.0001, 0.0001],
            solimp=[0.98, 0.99, 0.001, 0.5, 2],
        )


def lengthen_bolt(engine: MujocoEngine, ids: Array, metres: Array) -> None:
    """Let the bolt reach further into the frame. It comes before `hang_door`, which mirrors it."""
    engine.parameter("geom_pos")[ids, engine.model.geom("bolt").id, 1] -= metres


def hang_door(engine: MujocoEngine, ids: Array, side: Array, away: Array, offset: Array) -> None:
    """Rebuild the door for each episode's hinge side and direction, and move its handle.

    Of the handle's `offset`, x and y move the whole door and z moves the handle up the door.
    """
    model = engine.model
    bodies = np.arange(model.body("frame").id, model.body("bolt").id + 1)
    geoms = np.flatnonzero(np.isin(model.geom_bodyid, bodies))
    rows = ids[:, None]
    engine.parameter("body_pos")[rows, bodies, 1] *= side[:, None]
    engine.parameter("body_ipos")[rows, bodies, 1] *= side[:, None]
    engine.parameter("geom_pos")[rows, geoms, 1] *= side[:, None]
    engine.parameter("site_pos")[ids, model.site("handle").id, 1] *= side
    # Every joint counts upwards as it opens.
    axes = engine.parameter("jnt_axis")
    axes[rows, np.flatnonzero(np.isin(model.jnt_bodyid, bodies))] *= side[:, None, None]
    axes[ids, model.joint("hinge").id] *= away[:, None]
    strike = model.geom("strike").id
    engine.parameter("geom_pos")[ids, strike, 0] *= away

    positions = engine.parameter("body_pos")
    frame = model.body("frame").id
    positions[ids, frame, 0] = np.where(away > 0, _DOOR_X["push"], _DOOR_X["pull"])
    positions[ids, frame, :2] += offset[:, :2]
    positions[rows, [model.body("handle").id, model.body("bolt").id], 2] += offset[:, 2:]
    engine.parameter("geom_pos")[ids, strike, 2] += offset[:, 2]
