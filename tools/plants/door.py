"""A second Panda at a second lever door, with other servos, pads and latch, and a 2 ms step.

The arm is written from the kinematics and the limits in Franka's data sheet. The door has the
dimensions of the task's, and its bolt is a friction-free lock that lets go past the release angle.
"""

from collections.abc import Callable, Mapping, Sequence

import mujoco
import numpy as np

from plants.servoed import Link, ServoedRobot, log_uniform

# For each link: its place and turn in the one before, its mass, and its servo's stiffness.
_LINKS = (
    ("0 0 0.333", "1 0 0 0", 4.97, 1500),
    ("0 0 0", "1 -1 0 0", 0.65, 1500),
    ("0 -0.316 0", "1 1 0 0", 3.23, 1500),
    ("0.0825 0 0", "1 1 0 0", 3.59, 1500),
    ("-0.0825 0.384 0", "1 -1 0 0", 1.23, 600),
    ("0 0 0", "1 1 0 0", 1.67, 600),
    ("0.088 0 0", "1 1 0 0", 0.74, 200),
)
SPEEDS = {f"panda_joint{number}": 2.175 if number < 5 else 2.61 for number in range(1, 8)}
SPEEDS |= {"panda_finger_joint1": 0.2, "panda_finger_joint2": 0.2}
_RELEASE_RAD = 0.6
_SHUT_RAD = 0.003

_LINK = """
<body pos="{place}" quat="{turn}" gravcomp="1">
  <inertial pos="0 0 -0.03" mass="{mass}" diaginertia="0.015 0.015 0.006"/>
  <joint name="panda_joint{number}" armature="0.15" damping="1" frictionloss="0.2"
         actuatorfrcrange="-{torque} {torque}"/>
  {carried}
</body>"""
_FINGER = """
<body pos="0 0 0.0584" gravcomp="1">
  <joint name="panda_finger_joint{number}" type="slide" axis="0 {side} 0" range="0 0.04"
         armature="1" damping="120" actuatorfrcrange="-40 40"/>
  <geom class="hand" type="box" pos="0 {back} 0.032" size="0.009 0.005 0.022" mass="0.015"/>
</body>"""
_HAND = """
<body pos="0 0 0.107" euler="0 0 -0.7853982" gravcomp="1">
  <geom class="hand" type="box" pos="0 0 0.03" size="0.03 0.1 0.03" mass="0.73"/>
  {fingers}
</body>"""
_WORLD = """
<mujoco>
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="5"/>
  <default>
    <geom contype="0" conaffinity="1" friction="0.9" solref="0.01 1" solimp="0.95 0.99 0.001"/>
    <default class="hand"><geom contype="1" conaffinity="0"/></default>
  </default>
  <worldbody>
    {arm}
    <body name="door" pos="{x} {hinge_y} 0.68">
      <joint name="door_hinge" axis="0 0 {swing}" range="0 1.6" springref="-0.3"
             stiffness="{spring}"
             damping="{damping}" frictionloss="{friction}" solreflimit="0.005 1"/>
      <geom type="box" pos="0 {middle} -0.2" size="0.02 0.32 0.94" mass="{mass}" friction="0.4"/>
      <body pos="-0.08 {spindle} {up}">
        <joint name="door_latch" axis="{turn} 0 0" range="0 0.9" springref="-0.4"
               stiffness="{latch_spring}" damping="0.05" frictionloss="0.05" armature="0.005"/>
        <geom type="capsule" fromto="0 0 0 0.06 0 0" size="0.009" mass="0.28"/>
        <geom type="capsule" fromto="0 0 0 0 {lever} 0" size="{radius}" mass="0.02"/>
        <site name="handle" pos="0 {held} 0"/>
      </body>
    </body>
  </worldbody>
  <equality>
    <joint joint1="panda_finger_joint1" joint2="panda_finger_joint2"/>
    <joint name="bolt" joint1="door_hinge" solref="0.005 1" solimp="0.99 0.99 0.001"/>
  </equality>
  <actuator>{servos}</actuator>
</mujoco>"""


class Door(ServoedRobot):
    """`hanging` gives a seed's hinge side and direction, which an operator would be told."""

    tracker_noise_m = 0.001

    def __init__(
        self, start: Mapping[str, float], link: Link, hanging: Callable[[int], tuple[float, float]]
    ) -> None:
        self._hanging = hanging
        model = _model(1.0, 1.0, np.random.default_rng(0))
        super().__init__(model, SPEEDS, start, link, 0.05, {"handle": "handle"})

    def set_up(
        self, seed: int, random: np.random.Generator, poses: Mapping[str, Sequence[float]]
    ) -> None:
        """Build this episode's door."""
        parked = self.data.qpos
        self.model = _model(*self._hanging(seed), random)
        self.data = mujoco.MjData(self.model)
        self.data.qpos = parked
        self.tracker_bias = random.normal(0.0, 0.005, 3)

    def advance(self, seconds: float) -> None:
        """Simulate this much time, and look at the bolt a few times within it."""
        for _ in range(5):
            is_thrown = self.data.joint("door_latch").qpos[0] < _RELEASE_RAD
            is_shut = self.data.joint("door_hinge").qpos[0] < _SHUT_RAD
            self.data.eq_active[self.model.equality("bolt").id] = is_thrown and is_shut
            super().advance(seconds / 5)


def _model(side: float, away: float, random: np.random.Generator) -> mujoco.MjModel:
    fingers = (_FINGER.format(number=n, side=s, back=0.005 * s) for n, s in ((1, 1), (2, -1)))
    arm = _HAND.format(fingers="".join(fingers))
    servos = [
        f'<position name="{name}" joint="{name}" kp="5000"/>' for name in SPEEDS if "fing" in name
    ]
    for number, (place, turn, mass, stiffness) in reversed(list(enumerate(_LINKS, start=1))):
        torque = 87 if number < 5 else 12
        arm = _LINK.format(
            place=place, turn=turn, mass=mass, number=number, torque=torque, carried=arm
        )
        name = f"panda_joint{number}"
        servos.append(f'<position name="{name}" joint="{name}" kp="{stiffness}" dampratio="1"/>')
    ahead, aside, up = random.uniform(-0.04, 0.04, 3)
    text = _WORLD.format(
        arm=arm,
        servos="".join(servos),
        x=(0.66 if away > 0 else 0.84) + ahead,
        hinge_y=0.44 * side + aside,
        swing=side * away,
        middle=-0.32 * side,
        spindle=-0.5 * side,
        up=up,
        turn=-side,
        lever=0.12 * side,
        held=0.07 * side,
        radius=0.011 * random.uniform(0.85, 1.15),
        mass=15 * log_uniform(random, 0.5, 2.0),
        spring=4 * log_uniform(random, 0.4, 2.5),
        damping=3 * log_uniform(random, 0.4, 2.5),
        friction=log_uniform(random, 0.4, 2.5),
        latch_spring=0.5 * log_uniform(random, 0.5, 2.0),
    )
    return mujoco.MjModel.from_xml_string(text)
