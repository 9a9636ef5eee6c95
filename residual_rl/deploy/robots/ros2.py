"""ROS 2: joint states and object poses in, and position commands to ros2_control out."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from residual_rl.core.errors import RobotFault, UserError
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.deploy.robots.ros2_node import Node, Settings, is_heard, taken
from residual_rl.tasks.rig import Rig, pose_channels

_LISTENING_S = 0.5
# How fast the robot's clock may drift from ours, in seconds a second.
_DRIFT = 1e-3


class _Freshness:
    """The age of one source's newest message, although the robot's clock is not ours.

    The quickest delivery so far counts as instant, so a message that comes late is old already.
    """

    def __init__(self) -> None:
        self.stamps: list[float] = []
        self._offset, self._seen_at = math.inf, time.monotonic()

    def accepts(self, message: Any) -> bool:
        """Whether it is newer than all before it."""
        stamp, now = message.header.stamp, time.monotonic()
        seconds = stamp.sec + stamp.nanosec / 1e9 or message.sample_info.source_timestamp / 1e9
        if self.stamps and seconds <= self.stamps[-1]:
            return False
        self._offset = min(self._offset + _DRIFT * (now - self._seen_at), now - seconds)
        self.stamps, self._seen_at = [*self.stamps[-31:], seconds], now
        return True

    @property
    def age_s(self) -> float:
        return time.monotonic() - self.stamps[-1] - self._offset


class Ros2Robot(Robot):
    def __init__(self, settings: Settings, rig: Rig) -> None:
        if len(settings.pose_offset) != 3:
            raise UserError("robot.pose_offset must be [x, y, z], in metres")
        self._settings, self._rig, self._groups = settings, rig, settings.groups(rig)
        self._ours = {theirs: ours for ours, theirs in settings.ros_names(rig).items()}
        self._values: dict[str, float] = {}
        self._joints: dict[str, _Freshness] = {}
        self._objects = {name: _Freshness() for name in rig.objects}

    def __enter__(self) -> Self:
        settings, self._node = self._settings, Node(self._settings)
        node, kinds = self._node, self._node.messages
        self._states = node.reader(settings.joint_states, kinds.JointState)
        self._poses = {
            n: node.reader(settings.pose_topic(n), kinds.PoseStamped) for n in self._objects
        }
        self._writers = [node.writer(group.topic, node.kind_of(group)) for group in self._groups]
        self._resets = node.writer(settings.reset_topic, kinds.String)
        self._reset_done = node.reader(f"{settings.reset_topic}_done", kinds.String, reliable=True)
        self._listen(lambda: not self._silent_topics(), settings.connect_s)
        if silent := self._silent_topics():
            raise UserError(
                f"pre-flight: nothing answers on {', '.join(silent)} in domain {settings.domain}. "
                "Check the topics, and set robot.network=all if the robot is another machine"
            )
        self._listen(lambda: False, _LISTENING_S)
        self._describe()
        return self

    def __exit__(self, *error: object) -> None:
        time.sleep(0.1)  # DDS sends in the background, and the last command is the one that holds

    def read(self) -> Reading:
        self._collect()
        joints = (clock for name, clock in self._joints.items() if name in self._ours)
        age_s, pose_age_s = (
            max((c.age_s for c in clocks), default=0.0)
            for clocks in (joints, self._objects.values())
        )
        return Reading({name: self._values[name] for name in self.inputs}, age_s, pose_age_s)

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        kinds = self._node.messages
        for group, writer in zip(self._groups, self._writers, strict=True):
            positions = [command[f"position.{self._ours[name]}"] for name in group.joints]
            if group.message == "positions":
                writer.write(kinds.Float64MultiArray(kinds.MultiArrayLayout([], 0), positions))
            else:  # stamped zero, which means now
                point = kinds.JointTrajectoryPoint(positions, [], [], [], kinds.Duration(0, 0))
                header = kinds.Header(kinds.Time(0, 0), "")
                writer.write(kinds.JointTrajectory(header, list(group.joints), [point]))
        return command

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        if not is_heard(self._resets):
            return False
        self._resets.write(self._node.messages.String(str(seed)))
        if not self._listen(lambda: bool(taken(self._reset_done)), self._settings.connect_s):
            raise RobotFault(f"the reset on {self._settings.reset_topic} was not confirmed")
        self._listen(lambda: False, 0.1)  # for messages from after the reset
        return True

    def _collect(self) -> None:
        for message in taken(self._states):
            # Arm and gripper may come in separate messages, and arrays may be empty.
            speeds = message.velocity or [math.nan] * len(message.name)
            for name, position, speed in zip(message.name, message.position, speeds, strict=False):
                if self._joints.setdefault(name, _Freshness()).accepts(message):
                    ours = self._ours.get(name, f"{name} (unused)")
                    self._values[f"position.{ours}"], self._values[f"velocity.{ours}"] = (
                        position,
                        speed,
                    )
        for name, reader in self._poses.items():
            for message in filter(self._objects[name].accepts, taken(reader)):
                at, turn = message.pose.position, message.pose.orientation
                place = np.add([at.x, at.y, at.z], self._settings.pose_offset).tolist()
                self._values |= zip(
                    pose_channels(name), [*place, turn.w, turn.x, turn.y, turn.z], strict=True
                )

    def _listen(self, done: Callable[[], bool], longest_s: float) -> bool:
        deadline = time.monotonic() + longest_s
        while time.monotonic() < deadline:
            self._collect()
            if done():
                return True
            time.sleep(0.002)
        return False

    def _silent_topics(self) -> list[str]:
        settings = self._settings
        return [
            *([] if self._joints else [settings.joint_states]),
            *(
                settings.pose_topic(name)
                for name, clock in self._objects.items()
                if not clock.stamps
            ),
            *(
                g.topic
                for g, writer in zip(self._groups, self._writers, strict=True)
                if not is_heard(writer)
            ),
        ]

    def _describe(self) -> None:
        """ROS uses SI units. A speed that is absent or NaN is one that is not measured."""
        units = {joint.name: joint.unit for joint in self._rig.joints}
        inputs = {}
        for name, value in self._values.items():
            kind, _, joint = name.partition(".")
            if kind == "position" or (
                kind == "velocity" and joint in units and math.isfinite(value)
            ):
                inputs[name] = units.get(joint, "") + "/s" * (kind == "velocity")
        for name in self._objects:
            inputs |= pose_channels(name)
        driven = (self._ours[name] for group in self._groups for name in group.joints)
        self.inputs, self.outputs = inputs, {f"position.{name}": units[name] for name in driven}
        used = [clock.stamps for name, clock in self._joints.items() if name in self._ours]
        gaps = [np.median(np.diff(stamps)) if len(stamps) > 1 else _LISTENING_S for stamps in used]
        self.fastest_hz = 1.0 / float(max(gaps, default=1e-9))
