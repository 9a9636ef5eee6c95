"""A ROS 2 robot with ros2_control's topics. Like many, it lists its joints alphabetically."""

import time

from residual_rl.deploy.robots.ros2_node import Node, Settings, taken
from residual_rl.deploy.stand_ins.plant import Plant, Snapshot
from residual_rl.deploy.stand_ins.server import Server


class Ros2Server(Server):
    def __init__(self, plant: Plant, settings: Settings) -> None:
        super().__init__(plant)
        names, self._groups = settings.ros_names(plant.rig), settings.groups(plant.rig)
        self._ours = {theirs: ours for ours, theirs in names.items()}
        self._order = sorted((name, index) for index, name in enumerate(names.values()))
        self._offset, self._node = settings.pose_offset, Node(settings)
        node, kinds = self._node, self._node.messages
        self._states = node.writer(settings.joint_states, kinds.JointState)
        self._poses = {
            n: node.writer(settings.pose_topic(n), kinds.PoseStamped) for n in plant.rig.objects
        }
        self._readers = [node.reader(g.topic, node.kind_of(g), reliable=True) for g in self._groups]
        self._resets = node.reader(settings.reset_topic, kinds.String, reliable=True)
        self._reset_done = node.writer(f"{settings.reset_topic}_done", kinds.String)
        self._last_seen_at = -1.0

    def listen(self, longest_s: float) -> None:
        time.sleep(longest_s)
        for group, reader in zip(self._groups, self._readers, strict=True):
            for message in taken(reader):
                if group.message == "positions":
                    pairs = zip(group.joints, message.data, strict=False)
                else:
                    pairs = zip(message.joint_names, message.points[-1].positions, strict=False)
                self.command({f"position.{self._ours[n]}": v for n, v in pairs if n in self._ours})
        for message in taken(self._resets):
            if message.data.isdecimal():
                self.plant.reset(int(message.data) % 2**64)
                self._reset_done.write(message)

    def publish(self, snapshot: Snapshot) -> None:
        kinds, (names, order) = self._node.messages, map(list, zip(*self._order, strict=True))
        joints = snapshot.position[order].tolist(), snapshot.velocity[order].tolist()
        self._states.write(kinds.JointState(self._header(snapshot.seconds), names, *joints, []))
        if snapshot.seen_at != self._last_seen_at:
            self._last_seen_at = snapshot.seen_at
            for name, pose in snapshot.poses.items():
                place = kinds.Point(*(pose[:3] - self._offset).tolist())
                turn = kinds.Quaternion(*pose[[4, 5, 6, 3]].tolist())
                self._poses[name].write(
                    kinds.PoseStamped(self._header(snapshot.seen_at), kinds.Pose(place, turn))
                )

    def _header(self, seconds: float) -> object:
        """Stamp by the wall clock, as a robot does, even if the simulation has fallen behind it."""
        kinds, ago_ns = self._node.messages, round(1e9 * (self.plant.seconds - seconds))
        return kinds.Header(kinds.Time(*divmod(time.time_ns() - ago_ns, 10**9)), "world")
