"""One real robot, behind the interface through which a task talks to a physics engine."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from residual_rl.core.arrays import Array, direction
from residual_rl.core.errors import RobotFault, unknown_name
from residual_rl.core.rotations import (
    cross,
    matrix_from_quaternion,
    quaternion_from_matrix,
    small_turn,
)
from residual_rl.deploy.catch_up import CatchUp
from residual_rl.robot.kinematics import Chain
from residual_rl.robot.rig import Rig, pose_channels
from residual_rl.task.task import Motion


class JointView:
    """Implements `task.task.Engine`, so a task observes and commands hardware as it does physics.

    positions: of the rig's joints, as last read. targets: for those joints, as last set.
    placements: where the task last asked for each object to start.
    has_unmeasured: whether the task has fields that only a simulator knows.
    catch_up: moves the hand's target ahead, if there is one.
    """

    count = 1

    def __init__(self, rig: Rig, has_unmeasured: bool = False) -> None:
        self._rig = rig
        self.has_unmeasured = has_unmeasured
        self._index = {joint.simulated: index for index, joint in enumerate(rig.joints)}
        self._chain = Chain(rig) if rig.arm else None
        self._position_names = [f"position.{joint.name}" for joint in rig.joints]
        self._velocity_names = [f"velocity.{joint.name}" for joint in rig.joints]
        self._pose_names = {name: list(pose_channels(name)) for name in rig.objects}
        self._sensors = {sensor.simulated: sensor for sensor in rig.sensors}
        self.positions = np.array([joint.start for joint in rig.joints])
        self.targets = self.positions.copy()
        self.placements: dict[str, list[float]] = {}
        self.catch_up: CatchUp | None = None
        self._poses: dict[str, Array] = {}
        self._earlier: dict[str, Array] | None = None

    def forget_motion(self) -> None:
        """Take the next reading as an episode's first, with everything at rest."""
        self._earlier = None
        if self.catch_up:
            self.catch_up.forget()

    def update(self, values: Mapping[str, float], elapsed_s: float) -> None:
        """A speed that the robot does not measure is the change since the last reading."""
        positions, fresh = (
            np.array([values[n] for n in self._position_names]),
            self._earlier is None,
        )
        changes = 0 * positions if fresh else (positions - self.positions) / elapsed_s
        self._velocities = np.array(list(map(values.get, self._velocity_names, changes)))
        poses = {
            name: np.array([[values[n] for n in names]]) for name, names in self._pose_names.items()
        }
        for name, pose in poses.items():
            if not 0.9 < (size := math.hypot(*pose[0, 3:].tolist())) < 1.1:
                raise RobotFault(f"the orientation of '{name}' is not a unit quaternion")
            pose[:, 3:] /= size
        self._values = values
        self._earlier = poses if fresh else self._poses
        self.positions, self._poses, self._elapsed_s = positions, poses, elapsed_s
        if self._chain:
            self._hand = hand = self._chain.hand(positions[: self._chain.size])
            assert self._rig.arm is not None
            arm = hand.axes @ self._rig.arm.grip_offset
            velocity, spin = (hand.jacobian @ self._velocities[: self._chain.size]).reshape(2, 1, 3)
            turned = quaternion_from_matrix(hand.axes[None])
            self._grip = Motion(
                hand.position[None] + arm, turned, velocity + cross(spin, arm), spin
            )

    def motion(self, site: str) -> Motion:
        """Return the pose and velocity of the site `grip` or of an object, as a batch of one."""
        if site == "grip":
            return self._grip
        assert self._earlier is not None
        now, before = self._poses[site], self._earlier[site]
        axes, earlier_axes = matrix_from_quaternion(np.array([now[:, 3:], before[:, 3:]]))
        moved, turned = now[:, :3] - before[:, :3], small_turn(axes @ earlier_axes.mT)
        return Motion(now[:, :3], now[:, 3:], moved / self._elapsed_s, turned / self._elapsed_s)

    def has_joint(self, joint: str) -> bool:
        """Return whether the rig has the joint of this name in the task's model."""
        return joint in self._index

    def joint_position(self, joints: Sequence[str]) -> Array:
        """Return (1, joints) positions, or an object's (1, 7) pose."""
        if joints[0] in self._poses:
            return self._poses[joints[0]]
        return self.positions[None, [self._index[name] for name in joints]]

    def joint_velocity(self, joints: Sequence[str]) -> Array:
        """Return (1, joints) speeds, in rad/s or m/s."""
        return self._velocities[None, [self._index[name] for name in joints]]

    def set_joint_position(self, joints: Sequence[str], ids: Array, values: Array) -> None:
        """Note where an object should be put. A real joint cannot be placed."""
        if joints[0] in self._rig.objects:
            self.placements[joints[0]] = values[0].tolist()

    def set_joint_velocity(self, joints: Sequence[str], ids: Array, values: Array) -> None:
        """A real episode starts at rest."""

    def sensors(self, names: Sequence[str], quantity: str = "") -> Array:
        """Return what the model's sensor would read, (1, values).

        One that the rig lacks may feed only an unmeasured field. It reads NaN, so any other shows.
        """
        (name,) = names
        name = f"{name}/{quantity}" if quantity else name
        if name not in self._sensors:
            if not self.has_unmeasured:
                raise unknown_name("sensor of the robot's rig", name, self._sensors)
            return np.full((1, 1), np.nan)
        sensor = self._sensors[name]
        return np.array([[self._values[n] for n in sensor.inputs]]) / sensor.scale + sensor.zero

    def activations(self) -> Array:
        """Raise, since a rig has no muscles."""
        raise NotImplementedError("a rig has no muscles")

    def geom_size(self, geom: str) -> Array:
        """Return an object's (1, 3) half sizes, in metres."""
        return np.array([self._rig.objects[geom]])

    def set_controls(self, actuators: Sequence[str], values: Array) -> None:
        """Take (1, actuators) values as those joints' targets."""
        self.targets[[self._index[name] for name in actuators]] = values[0]

    def set_target(self, body: str, position: Array, quaternion: Array) -> None:
        """Turn a pose of the hand into the arm's targets, by one step of inverse kinematics."""
        assert self._chain is not None
        arm, axes = slice(self._chain.size), matrix_from_quaternion(direction(quaternion[0]))
        target = self.catch_up(self._hand.position, position[0]) if self.catch_up else position[0]
        self.targets[arm] = self._chain.step(self.positions[arm], self._hand, target, axes)
