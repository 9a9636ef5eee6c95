"""The Fetch hand without its arm, for fast training.

In the full model a stiff weld drags the gripper to its target, so the arm hardly shows in how the
hand moves. Here the hand slides along three axes under the same kind of constraint.
"""

import functools

import mujoco

from residual_rl.core.errors import unknown_name
from residual_rl_envs.fetch.scenery import add_scenery
from residual_rl_envs.fetch.setups import GRIP_BELOW_LINK, Setup

# For each physics step, the constraint's time constant and damping ratio that best reproduce the
# full model's response to random commands.
HAND_RESPONSE = {0.01: (0.031, 0.8465), 0.005: (0.0239, 0.9372), 0.002: (0.02, 1.0)}
# How far forward of the robot's base the arm can hold its gripper, pointing roughly down.
_REACH = 1.275

_HAND = """
<mujoco model="Fetch hand">
  <option timestep="{step}"><flag island="disable"/></option>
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
    <body name="hand_target" mocap="true" pos="{x} {y} {z}"/>
    <body name="hand" pos="{x} {y} {z}">
      <inertial pos="0 0 0" mass="{mass}" diaginertia="1 1 1"/>
      <joint name="hand_x" type="slide" axis="1 0 0" range="-1 {forward}"
             solimplimit="0.999 0.999 0.01"/>
      <joint name="hand_y" type="slide" axis="0 1 0"/>
      <joint name="hand_z" type="slide" axis="0 0 1"/>
      <site name="grip" pos="0 0 -0.02" quat="1 0 1 0"/>
      <geom name="palm" class="finger" pos="-0.002 0 0.093" size="0.036 0.062 0.061" condim="3"/>
      {fingers}
    </body>
  </worldbody>
  <contact>{tips_on_table}</contact>
  <equality>
    <connect name="hand" body1="hand" body2="hand_target" anchor="0 0 0"
             solimp="0.9 0.95 0.001" solref="{time_constant} {damping_ratio}"/>
  </equality>
  <actuator>{actuators}</actuator>
  <keyframe><key name="start"/></keyframe>
</mujoco>
"""
# At a long step the full model's stiff fingers would kick the block away, so they are softer there.
_PUSHING_CONTACT = 'margin="0.003" solref="0.03 1.4"'
_CONTACT = 'margin="0.001" solref="0.01 1"'
_CLOSED_FINGERS = """
<geom name="fingers" class="finger" size="0.0135 0.0149 0.0385"/>
<geom name="fingers_tip" class="tip"/>
"""
_FINGER = """
<body name="{name}" pos="0 {y} 0" childclass="finger">
  <joint name="{name}" axis="0 {side} 0"/>
  <geom name="{name}"/>
  <geom name="{name}_tip" class="tip"/>
</body>
"""
_TIP_ON_TABLE = '<pair name="{0}_table" class="tip" geom1="{0}_tip" geom2="table"/>'
_FINGER_SIDES = {"right_finger": 1, "left_finger": -1}


@functools.cache
def lean_model(setup: Setup, step_s: float) -> mujoco.MjModel:
    """Return the hand at this set-up's table, compiled for a physics step of `step_s` seconds."""
    return lean_source(setup, step_s).compile()


def lean_source(setup: Setup, step_s: float) -> mujoco.MjSpec:
    """Return the same model before it is compiled. `step_s` must be a key of `HAND_RESPONSE`."""
    if step_s not in HAND_RESPONSE:
        raise unknown_name("env.physics_step_s", step_s, map(str, HAND_RESPONSE))
    sides = _FINGER_SIDES if setup.gripper_moves else {}
    x, y, grip_z = setup.grip_start
    spec = mujoco.MjSpec.from_string(
        _HAND.format(
            step=step_s,
            x=x,
            y=y,
            z=grip_z + GRIP_BELOW_LINK,
            forward=setup.robot_x + _REACH - x,
            contact=_PUSHING_CONTACT if step_s >= 0.01 and not sides else _CONTACT,
            mass=20.0 - 4.0 * len(sides),
            fingers="".join(_FINGER.format(name=n, side=s, y=0.0079 * s) for n, s in sides.items())
            or _CLOSED_FINGERS,
            tips_on_table="".join(map(_TIP_ON_TABLE.format, sides or ["fingers"])),
            actuators="".join(f'<position name="{n}" joint="{n}" class="finger"/>' for n in sides),
            time_constant=HAND_RESPONSE[step_s][0],
            damping_ratio=HAND_RESPONSE[step_s][1],
        )
    )
    add_scenery(spec, setup)
    # A finger meets the table at its tip's one contact alone, which is far cheaper than four.
    spec.geom("table").contype = 0
    return spec
