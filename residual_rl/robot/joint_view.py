"""A robot's readings, behind the interface through which a task talks to a physics engine."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import unknown_name
from residual_rl.core.rotations import matrix_from_quaternion, quaternion_from_matrix, small_turn
from residual_rl.robot.kinematics import arm_kinematics
from residual_rl.robot.rig import POSE, Rig


class Motion(NamedTuple):
    """A frame's pose and velocity, in world coordinates."""

    position: Array
    quaternion: Array
    velocity: Array
    angular_velocity: Array


class Readings(NamedTuple):
    """What a batch of robots measures at one moment.

    Attributes:
        positions, velocities: of the rig's joints, shape (batch, joints).
        poses: of the rig's objects, shape (batch, objects, 7), with unit quaternions.
        sensors: what each of the model's sensors would read, by its name in the model.
    """

    positions: Array
    velocities: Array
    poses: Array
    sensors: Mapping[str, Array]


class JointView:
    """Implements `task.task.Engine` on readings alone. A real robot is a batch of one.

    The hand's pose follows from the joints, and an object's velocity from its last two poses.

    Attributes:
        rig: the robot's.
        readings: the last ones.
        earlier_poses: the objects' poses in the readings before those.
        placements: where the task last asked for each object to start.
        has_unmeasured: whether the task has fields that only a simulator knows.
    """

    def __init__(self, rig: Rig, count: int = 1, has_unmeasured: bool = False) -> None:
        self.count = count
        self.has_unmeasured = has_unmeasured
        self.rig = rig
        self._joints = {joint.simulated: index for index, joint in enumerate(rig.joints)}
        self._objects = {name: index for index, name in enumerate(rig.objects)}
        self._arm = arm_kinematics(rig) if rig.arm else None
        start = np.tile([joint.start for joint in rig.joints], (count, 1))
        self._targets = start.copy()
        self.earlier_poses = np.zeros((count, len(rig.objects), len(POSE)))
        self.readings = Readings(start, np.zeros_like(start), self.earlier_poses.copy(), {})
        self.placements: dict[str, list[float]] = {}
        self._elapsed_s = 1.0

    def update(self, readings: Readings, earlier_poses: Array, elapsed_s: float) -> None:
        """Take new readings, which came `elapsed_s` after the objects had `earlier_poses`."""
        self.readings = readings
        self.earlier_poses = earlier_poses
        self._elapsed_s = elapsed_s

    def motion(self, site: str) -> Motion:
        """Return the pose and velocity of an object, or of an arm's site `grip`."""
        if site not in self._objects:
            return self._hand_motion()
        now = self.readings.poses[:, self._objects[site]]
        before = self.earlier_poses[:, self._objects[site]]
        moved = now[:, :3] - before[:, :3]
        axes, earlier_axes = matrix_from_quaternion(np.array([now[:, 3:], before[:, 3:]]))
        turned = small_turn(axes @ earlier_axes.mT)
        return Motion(now[:, :3], now[:, 3:], moved / self._elapsed_s, turned / self._elapsed_s)

    def has_joint(self, joint: str) -> bool:
        """Return whether the rig has the joint of this name in the task's model."""
        return joint in self._joints

    def joint_position(self, joints: Sequence[str]) -> Array:
        """Return (batch, joints) positions, or an object's (batch, 7) pose."""
        if joints[0] in self._objects:
            return self.readings.poses[:, self._objects[joints[0]]]
        return self.readings.positions[:, self._places(joints)]

    def joint_velocity(self, joints: Sequence[str]) -> Array:
        """Return (batch, joints) speeds, in rad/s or m/s."""
        return self.readings.velocities[:, self._places(joints)]

    def set_joint_position(self, joints: Sequence[str], ids: Array, values: Array) -> None:
        """Note where an object should be put. A real joint cannot be placed."""
        if joints[0] in self._objects:
            self.placements[joints[0]] = values[0].tolist()

    def set_joint_velocity(self, joints: Sequence[str], ids: Array, values: Array) -> None:
        """A real episode starts at rest."""

    def sensors(self, names: Sequence[str], quantity: str = "") -> Array:
        """Return what the model's sensor would read, (batch, values).

        One that the rig lacks may feed only an unmeasured field. It reads NaN, so any other shows.
        """
        (name,) = names
        name = f"{name}/{quantity}" if quantity else name
        if name in self.readings.sensors:
            return self.readings.sensors[name]
        if not self.has_unmeasured:
            raise unknown_name("sensor of the robot's rig", name, self.readings.sensors)
        return np.full((self.count, 1), np.nan)

    def activations(self) -> Array:
        """Raise, since a rig has no muscles."""
        raise NotImplementedError("a rig has no muscles")

    def geom_size(self, geom: str) -> Array:
        """Return an object's (batch, 3) half sizes, in metres."""
        return np.tile(self.rig.objects[geom], (self.count, 1))

    def controls(self, actuators: Sequence[str]) -> Array:
        """Return the (batch, actuators) targets that those joints were last given."""
        return self._targets[:, self._places(actuators)]

    def set_controls(self, actuators: Sequence[str], values: Array) -> None:
        """Take (batch, actuators) values as those joints' targets."""
        self._targets[:, self._places(actuators)] = values

    def set_target(self, body: str, position: Array, quaternion: Array) -> None:
        """Raise, since only a simulator can drag a body."""
        raise NotImplementedError("a rig takes joint targets")

    def _places(self, joints: Sequence[str]) -> list[int]:
        return [self._joints[name] for name in joints]

    def _hand_motion(self) -> Motion:
        assert self._arm is not None
        arm = slice(self._arm.size)
        hand = self._arm.tool(self.readings.positions[:, arm])
        velocity, spin = hand.motion_for(self.readings.velocities[:, arm])
        return Motion(hand.position, quaternion_from_matrix(hand.axes), velocity, spin)
