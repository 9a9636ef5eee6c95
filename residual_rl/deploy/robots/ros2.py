"""ROS 2: joint states, object poses and sensors in, and commands to ros2_control out."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from residual_rl.core.errors import RobotFault, UserError
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.deploy.robots.ros2_controllers import Controllers
from residual_rl.deploy.robots.ros2_frames import Frames
from residual_rl.deploy.robots.ros2_node import Node, is_heard, taken
from residual_rl.deploy.robots.ros2_settings import Settings
from residual_rl.robot.rig import Rig, pose_channels

_LISTENING_S = 0.5
# How fast the robot's clock may drift from ours, in seconds a second.
_DRIFT = 1e-3
_MOVING = 0.05  # a joint with this speed cannot be at exactly its last position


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

    def age_s(self, simulated_time: bool) -> float:
        """A simulator's clock runs at its own rate, so there only the arrival counts."""
        measured_at = self._seen_at if simulated_time else self.stamps[-1] + self._offset
        return time.monotonic() - measured_at


class Ros2Robot(Robot):
    """`commands` are the names of the policy's command entries, sent every `period_s`."""

    def __init__(
        self, settings: Settings, rig: Rig, period_s: float, commands: Sequence[str]
    ) -> None:
        self._settings, self._rig, self._period_s = settings, rig, period_s
        self._groups, self._frames = settings.groups(rig), Frames(settings)
        kinds = {name.partition(".")[0] for name in commands}
        if {"torque", "position"} <= kinds:
            raise UserError(
                "robot=ros2 sends a joint positions or torques, and this policy needs both at "
                "once. Train it with one of them"
            )
        if "torque" in kinds and not any(group.message == "efforts" for group in self._groups):
            raise UserError(
                "this policy commands torques, so add a controller for them: robot.controllers."
                "effort={topic:/effort_controller/commands,message:efforts,joints:[NAME,...]}"
            )
        self._ours = {theirs: ours for ours, theirs in settings.ros_names(rig).items()}
        self._units = {joint.name: joint.unit for joint in rig.joints}
        self._values: dict[str, float] = {}
        self._joints: dict[str, _Freshness] = {}
        self._objects = {name: _Freshness() for name in rig.objects}
        self._sensors, self._heard = settings.sensor_topics(rig), set[str]()
        self._sensor_clocks = {topic: _Freshness() for topic in self._sensors}
        self._poses: dict[str, Any] = {}

    def __enter__(self) -> Self:
        self._node = Node(self._settings)
        try:
            self._connect()
        except BaseException:
            self._node.close()
            raise
        return self

    def _connect(self) -> None:
        settings, node, kinds = self._settings, self._node, self._node.messages
        self._states = {name: node.reader(name, kinds.JointState) for name in settings.joint_states}
        self._pose_readers = {
            n: node.reader(settings.pose_topic(n), kinds.PoseStamped) for n in self._objects
        }
        self._sensor_readers = {
            topic: node.reader(topic, getattr(kinds, sensor.message))
            for topic, sensor in self._sensors.items()
        }
        self._transforms = node.reader("/tf_static", kinds.TFMessage, latched=True)
        self._clock = node.reader("/clock", kinds.Clock)
        self._controllers = Controllers(node, settings, self._groups, self._period_s)
        self._resets = node.writer(settings.reset_topic, kinds.String)
        self._reset_done = node.reader(f"{settings.reset_topic}_done", kinds.String, reliable=True)
        self._listen(lambda: not self._silent_topics(), settings.connect_s)
        if silent := self._silent_topics():
            raise UserError(
                f"pre-flight: nothing answers on {', '.join(silent)} in domain "
                f"{settings.domain_id}. Check the topics. Set robot.network=all if the robot is "
                "another machine, or needs CYCLONEDDS_URI. A robot on rmw_zenoh cannot be heard"
            )
        self._listen(lambda: False, _LISTENING_S)
        self._describe()

    def __exit__(self, *error: object) -> None:
        time.sleep(0.1)  # DDS sends in the background, and the last command is the one that holds
        self._node.close()

    def read(self) -> Reading:
        """Return the newest messages' values, or raise if a controller is inactive."""
        self._collect()
        self._controllers.check()
        for name, message in self._poses.items():
            self._values |= zip(pose_channels(name), self._frames.pose(name, message), strict=True)
        robot = [clock for name, clock in self._joints.items() if name in self._ours]
        robot += self._sensor_clocks.values()
        simulated_time = bool(self._clock.get_subscription_matched_status().current_count)
        age_s, pose_age_s = (
            max((clock.age_s(simulated_time) for clock in clocks), default=0.0)
            for clocks in (robot, self._objects.values())
        )
        return Reading({name: self._values[name] for name in self.inputs}, age_s, pose_age_s)

    def write(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Send positions if the command has any, and otherwise its torques."""
        positions, torques = (
            {
                theirs: command[f"{kind}.{ours}"]
                for theirs, ours in self._ours.items()
                if f"{kind}.{ours}" in command
            }
            for kind in ("position", "torque")
        )
        self._controllers.write(positions, torques)
        if positions:  # a position controller takes no torque
            return {name: value for name, value in command.items() if name.startswith("position.")}
        return command

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        """Ask a stand-in for this seed's episode, if one listens."""
        if not is_heard(self._resets):
            return False
        self._resets.write(self._node.messages.String(str(seed)))
        if not self._listen(lambda: bool(taken(self._reset_done)), self._settings.connect_s):
            raise RobotFault(f"the reset on {self._settings.reset_topic} was not confirmed")
        self._controllers.forget_goals()
        self._listen(lambda: False, 0.1)  # for messages from after the reset
        return True

    def _collect(self) -> None:
        for topic, reader in self._states.items():
            for message in taken(reader):
                self._heard.add(topic)
                self._take_joints(message)
        for message in taken(self._transforms):
            self._frames.add(message)
        for name, reader in self._pose_readers.items():
            for message in filter(self._objects[name].accepts, taken(reader)):
                self._poses[name] = message
        for topic, reader in self._sensor_readers.items():
            for message in filter(self._sensor_clocks[topic].accepts, taken(reader)):
                self._values |= self._sensors[topic].values(message)

    def _take_joints(self, message: Any) -> None:
        """Arm and gripper may come in separate messages, and arrays may be empty."""
        absent, values = [math.nan] * len(message.name), self._values
        arrays = message.position, message.velocity or absent, message.effort or absent
        for name, position, speed, effort in zip(message.name, *arrays, strict=False):
            ours = self._ours.get(name, f"{name} (unused)")
            # joint_state_publisher repeats a source's last values under a new stamp.
            last = values.get(f"position.{ours}"), values.get(f"velocity.{ours}")
            if (position, speed) == last and abs(speed) > _MOVING:
                continue
            if self._joints.setdefault(name, _Freshness()).accepts(message):
                kind = "force" if self._units.get(ours) == "m" else "torque"
                values[f"position.{ours}"], values[f"velocity.{ours}"] = position, speed
                values[f"{kind}.{ours}"] = effort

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
        silent = [topic for topic in self._states if topic not in self._heard]
        silent += [settings.pose_topic(name) for name in self._objects if name not in self._poses]
        silent += [topic for topic, clock in self._sensor_clocks.items() if not clock.stamps]
        return silent + self._controllers.silent_topics()

    def _describe(self) -> None:
        """ROS uses SI units. A speed or an effort that is absent or NaN is not measured."""
        offered = (pair for sensor in self._sensors.values() for pair in sensor.inputs.items())
        units, inputs = self._units, {name: unit for name, unit in offered if name in self._values}
        for name, value in self._values.items():
            kind, _, joint = name.partition(".")
            if kind == "position":
                inputs[name] = units.get(joint, "")
            elif joint in units and math.isfinite(value):
                inputs[name] = {"velocity": f"{units[joint]}/s", "torque": "N m"}.get(kind, "N")
        for name in self._objects:
            inputs |= pose_channels(name)
        outputs = {}
        for group in self._groups:
            for name in map(self._ours.__getitem__, group.joints):
                if group.message == "efforts":
                    outputs[f"torque.{name}"] = "N m"
                else:
                    outputs[f"position.{name}"] = units[name]
        self.inputs, self.outputs = inputs, outputs
        # A gripper's own node may publish more slowly than the arm, and need only stay fresh.
        slow = {name for g in self._groups if g.message == "gripper" for name in g.joints}
        used = [c.stamps for name, c in self._joints.items() if name in self._ours.keys() - slow]
        gaps = [np.median(np.diff(stamps)) if len(stamps) > 1 else _LISTENING_S for stamps in used]
        self.fastest_hz = 1.0 / float(max(gaps, default=1e-9))
