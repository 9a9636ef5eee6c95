"""Fetch models with no meshes and only the hand's contacts, for fast training.

With `servos`, the hand is on a jointed arm that carries its own weight, as a real Fetch's does.
With `mocap`, it slides along three axes under a constraint like the full model's weld. That weld
is stiff, so the arm hardly shows in how the hand moves.
"""

import functools

import mujoco

from residual_rl.core.errors import unknown_name
from residual_rl_envs.fetch import joints
from residual_rl_envs.fetch.scenery import add_scenery
from residual_rl_envs.fetch.setups import GRIP_BELOW_LINK, SHOULDER_Y, Arm, Setup

# For each physics step, the constraint's time constant and damping ratio that best reproduce the
# full model's response to random commands.
HAND_RESPONSE = {0.01: (0.031, 0.8465), 0.005: (0.0239, 0.9372), 0.002: (0.02, 1.0)}
# How far forward of the robot's base the arm can hold its gripper, pointing roughly down.
_REACH = 1.275

_WORLD = """
<mujoco model="Fetch">
  <option timestep="{step}"><flag island="disable"/></option>
  <compiler angle="radian"/>
  <size memory="1M"/>
  <default>
    <default class="finger">
      <joint type="slide" range="0 0.05" armature="100" damping="1000"
             solimplimit="0.99 0.999 0.01" solreflimit="0.01 1"/>
      <geom type="box" size="0.0135 0.007 0.0385" mass="4" condim="4" friction="1 0.05 0.01"
            solimp="0.99 0.99 0.01" contype="0" {contact}/>
      <position kp="30000" ctrlrange="0 0.2"/>
    </default>
    <default class="tip">
      <geom type="sphere" pos="0 0 -0.0285" size="0.01" mass="0" contype="0" conaffinity="0"/>
      <pair margin="0.001" friction="0.65 0.65 0.005 0.0001 0.0001" solimp="0.99 0.995 0.005"
            solref="0.015 1"/>
    </default>
  </default>
  <worldbody>
    <geom name="floor" type="plane" size="2 2 1" contype="0"/>
    {robot}
  </worldbody>
  <contact>{tips_on_table}</contact>
  <equality>{weld}</equality>
  <actuator>{actuators}</actuator>
  <keyframe><key name="start"/></keyframe>
</mujoco>
"""
_HAND = """
<site name="grip" pos="0 0 -0.02" quat="1 0 1 0"/>
<geom name="palm" class="finger" pos="-0.002 0 0.093" size="0.036 0.062 0.061" condim="3"/>
{fingers}
"""
_ON_SLIDES = """
<body name="hand_target" mocap="true" pos="{x} {y} {z}"/>
<body name="hand" pos="{x} {y} {z}">
  <inertial pos="0 0 0" mass="{mass}" diaginertia="1 1 1"/>
  <joint name="hand_x" type="slide" axis="1 0 0" range="-1 {forward}"
         solimplimit="0.999 0.999 0.01"/>
  <joint name="hand_y" type="slide" axis="0 1 0"/>
  <joint name="hand_z" type="slide" axis="0 0 1"/>
  {hand}
</body>
"""
_WELD = """
<connect name="hand" body1="hand" body2="hand_target" anchor="0 0 0"
         solimp="0.9 0.95 0.001" solref="{} {}"/>
"""
_LINK = """
<body name="{joint.name}_link" pos="{x} {y} {z}" gravcomp="1">
  <inertial pos="0.1 0 0" mass="{joint.mass}" diaginertia="0.002 0.007 0.007"/>
  <joint name="{joint.simulated}" axis="{joint.axis}" {ends} armature="0.5"/>
  {carried}
</body>
"""
_ON_THE_WRIST = """
<body name="hand" pos="{length} 0 0" quat="1 0 -1 0" gravcomp="1">
  <inertial pos="0 0 0.09" mass="1.5" diaginertia="0.002 0.002 0.002"/>
  {hand}
</body>
"""
_SERVO = (
    '<position name="{0.simulated}" joint="{0.simulated}" kp="{0.stiffness}" kv="{0.damping}"/>'
)
# At a long step the full model's stiff fingers would kick the block away, so they are softer there.
_PUSHING_CONTACT = 'margin="0.003" solref="0.03 1.4"'
_CONTACT = 'margin="0.001" solref="0.01 1"'
_CLOSED_FINGERS = """
<geom name="fingers" class="finger" size="0.0135 0.0149 0.0385"/>
<geom name="fingers_tip" class="tip"/>
"""
_FINGER = """
<body name="{name}" pos="0 {y} 0" childclass="finger" gravcomp="{gravcomp}">
  <joint name="{name}" axis="0 {side} 0"/>
  <geom name="{name}" mass="{mass}"/>
  <geom name="{name}_tip" class="tip"/>
</body>
"""
_TIP_ON_TABLE = '<pair name="{0}_table" class="tip" geom1="{0}_tip" geom2="table"/>'
_FINGER_SIDES = {"right_finger": 1, "left_finger": -1}


@functools.cache
def lean_model(setup: Setup, step_s: float, arm: Arm) -> mujoco.MjModel:
    """Return the robot at this set-up's table, compiled for a physics step of `step_s` seconds."""
    model = lean_source(setup, step_s, arm).compile()
    if arm == "servos":
        joints.start_there(model, setup)
    return model


def lean_source(setup: Setup, step_s: float, arm: Arm) -> mujoco.MjSpec:
    """Return the same model before it is compiled. `step_s` must be a key of `HAND_RESPONSE`."""
    if step_s not in HAND_RESPONSE:
        raise unknown_name("env.physics_step_s", step_s, map(str, HAND_RESPONSE))
    sides = _FINGER_SIDES if setup.gripper_moves else {}
    is_jointed = arm == "servos"
    weight = {"mass": 0.1, "gravcomp": 1} if is_jointed else {"mass": 4, "gravcomp": 0}
    fingers = [_FINGER.format(name=n, side=s, y=0.0079 * s, **weight) for n, s in sides.items()]
    hand = _HAND.format(fingers="".join(fingers) or _CLOSED_FINGERS)
    actuators = [f'<position name="{name}" joint="{name}" class="finger"/>' for name in sides]
    if is_jointed:
        actuators += map(_SERVO.format, joints.ARM)
    spec = mujoco.MjSpec.from_string(
        _WORLD.format(
            step=step_s,
            contact=_PUSHING_CONTACT if step_s >= 0.01 and not sides else _CONTACT,
            robot=_on_an_arm(hand, setup) if is_jointed else _on_slides(hand, setup),
            tips_on_table="".join(map(_TIP_ON_TABLE.format, sides or ["fingers"])),
            weld="" if is_jointed else _WELD.format(*HAND_RESPONSE[step_s]),
            actuators="".join(actuators),
        )
    )
    if is_jointed:
        # The others solve contacts without the servos' damping, so a stiff arm kicks the block.
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    add_scenery(spec, setup)
    # A finger meets the table at its tip's one contact alone, which is far cheaper than four.
    spec.geom("table").contype = 0
    return spec


def _on_slides(hand: str, setup: Setup) -> str:
    x, y, grip_z = setup.grip_start
    return _ON_SLIDES.format(
        x=x,
        y=y,
        z=grip_z + GRIP_BELOW_LINK,
        forward=setup.robot_x + _REACH - x,
        mass=12.0 if setup.gripper_moves else 20.0,
        hand=hand,
    )


def _on_an_arm(hand: str, setup: Setup) -> str:
    origins = joints.link_origins()
    origins[0] = setup.robot_x + joints.SHOULDER_AHEAD_M, SHOULDER_Y, joints.SHOULDER_HEIGHT_M
    carried = _ON_THE_WRIST.format(length=joints.GRIPPER_LENGTH_M, hand=hand)
    for joint, (x, y, z) in reversed(list(zip(joints.ARM, origins, strict=True))):
        ends = 'range="{} {}"'.format(*joint.ends) if joint.ends else ""
        carried = _LINK.format(joint=joint, x=x, y=y, z=z, ends=ends, carried=carried)
    return carried
