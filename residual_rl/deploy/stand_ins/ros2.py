"""A ROS 2 robot with ros2_control's topics. Like many, it lists its joints alphabetically."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.rotations import matrix_from_quaternion, quaternion_from_matrix
from residual_rl.deploy.robots.ros2_names import resolved
from residual_rl.deploy.robots.ros2_node import Node, taken
from residual_rl.deploy.robots.ros2_settings import Settings
from residual_rl.deploy.stand_ins.faults import FaultSettings, Quirks
from residual_rl.deploy.stand_ins.plant import Plant, Snapshot
from residual_rl.deploy.stand_ins.ros2_control import ControllerManager
from residual_rl.deploy.stand_ins.ros2_makers import MAKERS
from residual_rl.deploy.stand_ins.server import Server

# A camera that looks down from above the table: x, y and z, then qw, qx, qy and qz.
_CAMERA = "camera_optical_frame"
_CAMERA_POSE = np.array([1.0, 0.5, 1.5, 0.0, 0.8, 0.6, 0.0])
_HALF_A_CIRCLE = np.array([0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0])
# Made up: a motor's current with no load, and the torque that each ampere adds.
_IDLE_A = 1.5
_NM_PER_A = 10.0


class Ros2Server(Server):
    """With several `joint_states` topics, each controller's joints go to the next of them."""

    def __init__(self, plant: Plant, settings: Settings, quirks: Quirks) -> None:
        super().__init__(plant)
        if settings.address is not None:
            raise UserError("robot.address names a real robot; leave it out of a rehearsal")
        rig = plant.rig.for_drivers()
        settings = resolved(settings, rig)
        self._maker = maker = MAKERS[settings.name]
        self._quirks = quirks
        self._offset = settings.pose_offset
        self._node = Node(settings)
        node = self._node
        kinds = self._node.messages
        self._frame = settings.task_frame
        groups = [group for group in settings.groups(rig) if group.message != "efforts"]
        place = {name: number for number, group in enumerate(groups) for name in group.joints}
        topics = settings.joint_states
        self._states: dict[str, tuple[Any, dict[str, int]]] = {
            topic: (node.writer(topic, kinds.JointState), {}) for topic in topics
        }
        places = {joint.name: index for index, joint in enumerate(plant.rig.joints)}
        for name, index in sorted((n, places[ours]) for ours, n in settings.ros_names(rig).items()):
            self._states[topics[min(place.get(name, 0), len(topics) - 1)]][1][name] = index
        self._poses = {
            n: node.writer(settings.pose_topic(n), kinds.PoseStamped) for n in rig.objects
        }
        frames = {"wrench": f"{settings.prefix}{maker.wrench_frame}"} if maker.wrench_frame else {}
        frames |= settings.sensor_frames
        self._sensors = {
            sensor.message: (
                node.writer(topic, getattr(kinds, sensor.message)),
                frames.get(sensor.setting, ""),
            )
            for topic, sensor in settings.sensor_topics(rig).items()
        }
        self._clock = quirks.clock_rate and node.writer("/clock", kinds.Clock)
        # The frame in which poses come, and its own pose in the task's.
        self._tracker: tuple[str, Array] | None = None
        if quirks.camera_frame:
            self._tracker = _CAMERA, _CAMERA_POSE
        elif maker.turned_frame:
            self._tracker = f"{settings.prefix}{maker.turned_frame}", _HALF_A_CIRCLE
        if self._tracker:
            child, pose = self._tracker
            self._transforms = node.writer("/tf_static", kinds.TFMessage, latched=True)
            where = kinds.Transform(kinds.Vector3(*pose[:3]), self._quaternion(pose))
            link = kinds.TransformStamped(self._header(0.0, self._frame), child, where)
            self._transforms.write(kinds.TFMessage([link]))
        self._manager = ControllerManager(node, settings, plant, quirks, self.note)
        self._resets = node.reader(settings.reset_topic, kinds.String, reliable=True)
        self._reset_done = node.writer(f"{settings.reset_topic}_done", kinds.String)
        self._last_seen_at = -1.0
        self._force_n = 0.0

    def listen(self, longest_s: float) -> None:
        """Sleep, then run the controllers and any reset."""
        time.sleep(longest_s)
        self._manager.listen()
        self._manager.update()
        for message in taken(self._resets):
            if message.data.isdecimal():
                self.plant.reset(int(message.data) % 2**64)
                self._manager.forget()
                self._reset_done.write(message)

    def begin(self, faults: FaultSettings) -> None:
        """Also report the force, and with `shut_down` deactivate the controllers."""
        super().begin(faults)
        self._force_n = faults.force_n
        if faults.shut_down:
            self._manager.shut_down()

    def publish(self, snapshot: Snapshot) -> None:
        """Publish the joints and any sensors, and the poses if the tracker has new ones."""
        kinds = self._node.messages
        header = self._header(snapshot.seconds, "")
        if self._clock:
            self._clock.write(kinds.Clock(header.stamp))
        names = [joint.name for joint in self.plant.rig.joints]
        for writer, joints in self._states.values():
            order = list(joints.values())
            arrays = snapshot.position[order].tolist(), snapshot.velocity[order].tolist()
            efforts = [snapshot.sensors.get(f"torque.{names[i]}", np.nan) for i in order]
            if self._maker.reports_currents:
                efforts = (_IDLE_A + np.nan_to_num(efforts) / _NM_PER_A).tolist()
            efforts = [] if np.isnan(efforts).all() else efforts
            writer.write(kinds.JointState(header, list(joints), *arrays, efforts))
        for kind, (writer, frame) in self._sensors.items():
            framed = kinds.Header(header.stamp, frame)
            writer.write(self._sensor_message(kind, framed, snapshot.sensors))
        if snapshot.seen_at != self._last_seen_at:
            self._last_seen_at = snapshot.seen_at
            for name, pose in snapshot.poses.items():
                frame, pose = self._as_tracked(pose)
                place = kinds.Pose(kinds.Point(*pose[:3].tolist()), self._quaternion(pose))
                self._poses[name].write(
                    kinds.PoseStamped(self._header(snapshot.seen_at, frame), place)
                )

    def _sensor_message(self, kind: str, header: Any, values: Mapping[str, float]) -> Any:
        """A sensor that the model lacks reads zero, or in an Imu is marked as absent."""
        kinds = self._node.messages

        def vector(name: str) -> Any:
            return kinds.Vector3(*(values.get(f"{name}.{axis}", 0.0) for axis in "xyz"))

        def covariance(first: str) -> list[float]:
            return [0.0 if first in values else -1.0] + [0.0] * 8

        turn = kinds.Quaternion(*(values.get(f"orientation.q{part}", 0.0) for part in "xyzw"))
        if kind == "WrenchStamped":
            load = np.array(
                [values.get(f"{n}.{a}", 0.0) for n in ("force", "moment") for a in "xyz"]
            )
            load[2] += self._force_n
            read = (self._maker.wrench_sign * load + self._maker.wrench_offset).tolist()
            wrench = kinds.Wrench(kinds.Vector3(*read[:3]), kinds.Vector3(*read[3:]))
            return kinds.WrenchStamped(header, wrench)
        if kind == "Imu":
            return kinds.Imu(
                header,
                *(turn, covariance("orientation.qw")),
                *(vector("gyro"), covariance("gyro.x")),
                *(vector("acceleration"), covariance("acceleration.x")),
            )
        pose = kinds.PoseWithCovariance(kinds.Pose(kinds.Point(0, 0, 0), turn), [0.0] * 36)
        twist = kinds.TwistWithCovariance(
            kinds.Twist(vector("odometry"), vector("gyro")), [0.0] * 36
        )
        return kinds.Odometry(kinds.Header(header.stamp, "odom"), header.frame_id, pose, twist)

    def _as_tracked(self, pose: Array) -> tuple[str, Array]:
        if not pose[:3].any():  # lost
            return self._frame, pose
        pose = np.r_[pose[:3] - self._offset, pose[3:]]
        if self._tracker is None:
            return self._frame, pose
        frame, place = self._tracker
        tracker, axes = matrix_from_quaternion(np.array([place[3:], pose[3:]]))
        turn = quaternion_from_matrix((tracker.T @ axes)[None])[0]
        return frame, np.r_[tracker.T @ (pose[:3] - place[:3]), turn]

    def _quaternion(self, pose: Array) -> Any:
        return self._node.messages.Quaternion(*pose[[4, 5, 6, 3]].tolist())

    def _header(self, seconds: float, frame: str) -> Any:
        """Stamp by the wall clock, as a robot does, or by a simulator's own slower one."""
        kinds = self._node.messages
        rate = self._quirks.clock_rate
        stamp_ns = time.time_ns() - round(1e9 * (self.plant.seconds - seconds))
        if rate:
            stamp_ns = round(1e9 * (1.0 + rate * seconds))
        return kinds.Header(kinds.Time(*divmod(stamp_ns, 10**9)), frame)
