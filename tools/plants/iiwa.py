"""A KUKA LBR iiwa 14, written from the lengths and the joint speeds in its data sheet."""

from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from plants.servoed import Link, ServoedRobot

# For each joint: its height above the one before, its axis, its speed in degrees a second, its
# link's mass, and its servo's stiffness. The masses and the stiffnesses are ours.
_JOINTS = (
    (0.16, "0 0 1", 85, 5.0, 2000),
    (0.20, "0 1 0", 85, 5.0, 2000),
    (0.21, "0 0 1", 100, 3.5, 1200),
    (0.21, "0 -1 0", 75, 3.5, 1200),
    (0.19, "0 0 1", 130, 2.5, 500),
    (0.21, "0 1 0", 135, 1.8, 300),
    (0.08, "0 0 1", 135, 0.4, 200),
)
_LINK = """
<body pos="0 0 {height}" gravcomp="1">
  <inertial pos="0 0 0.08" mass="{mass}" diaginertia="0.02 0.02 0.008"/>
  <joint name="{name}" axis="{axis}" armature="0.3" damping="1" frictionloss="0.5"/>
  {carried}
</body>"""
_LOAD = '<body name="load" pos="0 0 0.03"><geom size="0.03" mass="1"/></body>'


class Iiwa(ServoedRobot):
    """It carries a load of up to `most_load_kg`, which its controller does not know of."""

    def __init__(self, start: Mapping[str, float], link: Link, most_load_kg: float) -> None:
        self._most_load_kg = most_load_kg
        arm = _LOAD
        servos = ""
        speeds = {}
        rows = list(zip(start, _JOINTS, strict=True))
        for name, (height, axis, _, mass, _) in reversed(rows):
            arm = _LINK.format(height=height, mass=mass, name=name, axis=axis, carried=arm)
        for name, (_, _, speed, _, stiffness) in rows:
            servos += f'<position name="{name}" joint="{name}" kp="{stiffness}" dampratio="1"/>'
            speeds[name] = np.radians(speed)
        model = mujoco.MjModel.from_xml_string(
            '<mujoco><option timestep="0.002" integrator="implicitfast"/>'
            f"<worldbody>{arm}</worldbody><actuator>{servos}</actuator></mujoco>"
        )
        super().__init__(model, speeds, start, link, 0.04)

    def set_up(
        self, seed: int, random: np.random.Generator, poses: Mapping[str, Sequence[float]]
    ) -> None:
        """Draw the load."""
        self.model.body("load").mass = random.uniform(0.001, self._most_load_kg)
