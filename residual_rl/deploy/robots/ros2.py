"""ROS 2: joint states, object poses and sensors in, and commands to ros2_control out."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from residual_rl.core.errors import RobotFault, UserError
from residual_rl.deploy.robot import Reading, Robot
from residual_rl.deploy.robots.ros2_controllers import Controllers
from residual_rl.deploy.robots.ros2_frames import Frames
from residual_rl.deploy.robots.ros2_names import resolved
from residual_rl.deploy.robots.ros2_node import Node, has_publisher, is_heard, taken
from residual_rl.deploy.robots.ros2_sensors import SensorTopic
from residual_rl.deploy.robots.ros2_settings import Settings
from residual_rl.robot.rig import Rig, pose_channels

_LISTENING_S = 0.5
# Fast DDS hands a latched message to a new reader only with its next heartbeat, every 3 s.
_LATCHED_S = 4.0
# How fast the robot's clock may drift from ours, in seconds a second.
_DRIFT = 1e-3
_EFFORT_UNITS = {"torque": "N m", "force": "N", "current": "A"}
_MOVING = 0.05  # a joint with this speed cannot be at exactly its last position


class _Freshness:
    """The age of one source's newest message, although the robot's clock is not ours.

    The quickest delivery so far counts as instant, so a message that comes late is old already.
    """

    def __init__(self) -> None:
        self.stamps: list[float] = []
        self._offset = math.inf
        self._seen_at = time.monotonic()

    def accepts(self, message: Any) -> bool:
        """Whether it is newer than all before it."""
        stamp = message.header.stamp
        now = time.monotonic()
        seconds = stamp.sec + stamp.nanosec / 1e9 or message.sample_info.source_timestamp / 1e9
        if self.stamps and seconds <= self.stamps[-1]:
            return False
        self._offset = min(self._offset + _DRIFT * (now - self._seen_at), now - seconds)
        self.stamps = [*self.stamps[-31:], seconds]
        self._seen_at = now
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
        settings = resolved(settings, rig)
        self._settings = settings
        self._rig = rig
        self._period_s = period_s
        self._groups = settings.groups(rig)
        self._frames = Frames(settings)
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
        self._sensors = settings.sensor_topics(rig)
        self._heard = set[str]()
        self._sensor_clocks = {topic: _Freshness() for topic in self._sensors}
        self._sensor_messages: dict[str, Any] = {}
        self._poses: dict[str, Any] = {}
        # Franka's hand publishes zero for the speed and the effort that it does not measure.
        self._position_only = {
            name
            for group in self._groups
            if group.message == "franka_hand"
            for name in group.joints
        }

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self._node = Node(self._settings)
            stack.callback(self._node.close)
            self._controllers = Controllers(
                self._node, self._settings, self._groups, self._period_s
            )
            # DDS sends in the background, and the last command is the one that holds.
            stack.callback(time.sleep, 0.1)
            stack.callback(self._controllers.close)
            self._connect()
            self._closing = stack.pop_all()
        return self

    def _connect(self) -> None:
        settings = self._settings
        node = self._node
        kinds = self._node.messages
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
        self._resets = node.writer(settings.reset_topic, kinds.String)
        self._reset_done = node.reader(f"{settings.reset_topic}_done", kinds.String, reliable=True)
        self._listen(lambda: not self._silent_topics(), settings.connect_s)
        silent = self._silent_topics()
        if silent:
            raise UserError(
                f"pre-flight: nothing answers on {', '.join(silent)} in domain "
                f"{settings.domain_id}. {self._why_silent()}"
            )
        self._listen(lambda: False, _LISTENING_S)
        self._listen(self._has_latched_messages, _LATCHED_S)
        if self._ours.keys() <= self._joints.keys():  # otherwise pre-flight names what is missing
            self._controllers.check_joints(settings.unlisted_fingers(self._rig))
        self._describe()

    def __exit__(self, *error: object) -> None:
        self._closing.close()

    def read(self) -> Reading:
        """Return the newest messages' values, or raise if a controller is inactive."""
        self._collect()
        self._controllers.check(self._measured())
        self._values |= self._in_task_frames()
        robot = [clock for name, clock in self._joints.items() if name in self._ours]
        robot += self._sensor_clocks.values()
        simulated_time = has_publisher(self._clock)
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
        self._controllers.write(positions, torques, self._measured())
        if positions:  # a position controller takes no torque
            return {name: value for name, value in command.items() if name.startswith("position.")}
        return command

    def stop(self) -> None:
        """Return once the holding targets have been sent."""
        self._controllers.finish()

    def reset(self, seed: int, poses: Mapping[str, Sequence[float]]) -> bool:
        """Ask a stand-in for this seed's episode, if one listens."""
        if not is_heard(self._resets):
            return False
        self._resets.write(self._node.messages.String(str(seed)))
        if not self._listen(lambda: bool(taken(self._reset_done)), self._settings.connect_s):
            raise RobotFault(f"the reset on {self._settings.reset_topic} was not confirmed")
        self._controllers.forget()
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
                self._sensor_messages[topic] = message

    def _measured(self) -> dict[str, float]:
        """Return the joints' positions, by the robot's names."""
        return {theirs: self._values[f"position.{ours}"] for theirs, ours in self._ours.items()}

    def _has_latched_messages(self) -> bool:
        """Whether the controllers' states have come, and the transforms that are needed."""
        try:
            self._in_task_frames()
        except RobotFault:
            if has_publisher(self._transforms):
                return False
        return self._controllers.knows_states()

    def _in_task_frames(self) -> dict[str, float]:
        """Return the newest values of the sensors and of the objects' poses."""
        values: dict[str, float] = {}
        for topic, message in self._sensor_messages.items():
            values |= self._sensor_values(self._sensors[topic], message)
        for name, message in self._poses.items():
            values |= zip(pose_channels(name), self._frames.pose(name, message), strict=True)
        return values

    def _sensor_values(self, sensor: SensorTopic, message: Any) -> dict[str, float]:
        """The force guard alone can do with any frame, since it watches only a vector's size."""
        settings = self._settings
        transform = np.eye(4)
        is_observed = sensor.inputs.keys() & self._rig.sensor_inputs.keys()
        if is_observed or sensor.setting in settings.sensor_frames:
            transform = self._frames.between(
                sensor.frame_of(message),
                settings.sensor_frames.get(sensor.setting, ""),
                f"the {sensor.setting} message",
                f"sensor_frames.{sensor.setting}",
            )
        sign = settings.wrench_sign if sensor.setting == "wrench" else 1
        return {name: sign * value for name, value in sensor.values(message, transform).items()}

    def _take_joints(self, message: Any) -> None:
        """Arm and gripper may come in separate messages, and arrays may be empty."""
        absent = [math.nan] * len(message.name)
        values = self._values
        arrays = message.position, message.velocity or absent, message.effort or absent
        for name, position, speed, effort in zip(message.name, *arrays, strict=False):
            ours = self._ours.get(name, f"{name} (unused)")
            if name in self._position_only:
                speed = effort = math.nan
            # joint_state_publisher repeats a source's last values under a new stamp.
            last = values.get(f"position.{ours}"), values.get(f"velocity.{ours}")
            if (position, speed) == last and abs(speed) > _MOVING:
                continue
            if self._joints.setdefault(name, _Freshness()).accepts(message):
                kind = "force" if self._units.get(ours) == "m" else "torque"
                if kind == "torque" and self._settings.effort_unit == "A":
                    kind = "current"
                values[f"position.{ours}"] = position
                values[f"velocity.{ours}"] = speed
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
        silent = []
        if not self._ours.keys() <= self._joints.keys():  # a preset's hand need not be there
            silent += [topic for topic in self._states if topic not in self._heard]
        silent += [settings.pose_topic(name) for name in self._objects if name not in self._poses]
        silent += [topic for topic, clock in self._sensor_clocks.items() if not clock.stamps]
        return silent + self._controllers.silent_topics()

    def _why_silent(self) -> str:
        if self._heard:
            return (
                "Other topics of the robot do, so check these names, and each controller's kind "
                "of message. From Kilted on, a gripper usually takes message:parallel_gripper"
            )
        advice = "Check the topics and robot.namespace. "
        if self._settings.stays_on_loopback:
            advice += (
                "Only this machine's loopback was searched, where a node of Humble or on Cyclone "
                "DDS may not look. Start the robot with ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST "
                "(on Humble, ROS_LOCALHOST_ONLY=1). Or set robot.network=all, which also finds "
                "other machines and applies CYCLONEDDS_URI. "
            )
        return advice + "A robot on rmw_zenoh cannot be heard"

    def _describe(self) -> None:
        """ROS uses SI units. A speed or an effort that is absent or NaN is not measured."""
        units = self._units
        inputs: dict[str, str] = {}
        for topic, sensor in self._sensors.items():
            given = sensor.values(self._sensor_messages[topic], np.eye(4))
            inputs |= {name: sensor.inputs[name] for name in given}
        for name, value in self._values.items():
            kind, _, joint = name.partition(".")
            if kind == "position":
                inputs[name] = units.get(joint, "")
            elif joint in units and math.isfinite(value):
                inputs[name] = _EFFORT_UNITS.get(kind, f"{units[joint]}/s")
        for name in self._objects:
            inputs |= pose_channels(name)
        outputs = {}
        for group in self._groups:
            for name in map(self._ours.__getitem__, group.joints):
                if group.message == "efforts":
                    outputs[f"torque.{name}"] = "N m"
                else:
                    outputs[f"position.{name}"] = units[name]
        self.inputs = inputs
        self.outputs = outputs
        # A gripper's own node may publish more slowly than the arm, and need only stay fresh.
        slow = {name for g in self._groups if g.is_action for name in g.joints}
        used = [c.stamps for name, c in self._joints.items() if name in self._ours.keys() - slow]
        gaps = [np.median(np.diff(stamps)) if len(stamps) > 1 else _LISTENING_S for stamps in used]
        self.fastest_hz = 1.0 / float(max(gaps, default=1e-9))
