"""The settings of `robot=ros2` and its presets. conf/robot/ros2.yaml has their meanings."""

import dataclasses
import os
import re
from dataclasses import dataclass, field
from typing import Literal

from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.settings import within
from residual_rl.deploy.robots.ros2_sensors import SENSOR_TOPICS, SensorTopic
from residual_rl.robot.rig import Rig

NAMES = ("ros2", "ur", "franka")  # the driver, and its presets
_LAST_DOMAIN = 232


@dataclass(frozen=True)
class CommandTopic:
    """One controller.

    topic: for a gripper the action's name, or for Franka's hand its node's.
    max_effort: a gripper's force, in N.
    rate_hz: how often `positions` are sent, in small steps. With 0, each target is sent as it is.
    """

    topic: str
    message: Literal[
        "trajectory", "positions", "efforts", "gripper", "parallel_gripper", "franka_hand"
    ] = "trajectory"
    joints: tuple[str, ...] = ()
    max_effort: float = within(0.0, default=20.0)
    rate_hz: float = within(0.0, 1000.0, default=500.0)

    @property
    def is_action(self) -> bool:
        """Whether it takes goals, as a gripper does, and not a stream of messages."""
        return self.message not in ("trajectory", "positions", "efforts")

    @property
    def controller(self) -> str:
        """The name by which the controller manager knows it."""
        return self.topic.rpartition("/")[0].rpartition("/")[2]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How the robot is reached, and which topics it has."""

    name: str
    network: Literal["loopback", "all"]
    address: str | None = None
    namespace: str = ""
    prefix: str | None = None
    domain: int | None = within(0, _LAST_DOMAIN)
    rmw: Literal["fastrtps", "cyclonedds"] | None = None
    joint_states: tuple[str, ...]
    effort_unit: Literal["Nm", "A"] = "Nm"
    wrench: str | None = None
    wrench_sign: Literal[1, -1] = 1
    imu: str | None = None
    odometry: str | None = None
    sensor_frames: dict[str, str] = field(default_factory=dict)
    pose_topics: dict[str, str] = field(default_factory=dict)
    frame: str | None = None
    pose_offset: tuple[float, ...]
    controllers: dict[str, CommandTopic]
    controller_manager: str = "/controller_manager"
    joint_names: dict[str, str] = field(default_factory=dict)
    reset_topic: str
    connect_s: float = within(0.1, 600.0)

    def __post_init__(self) -> None:
        if self.address is not None and not re.fullmatch(r"[\w.-]+", self.address, re.ASCII):
            raise UserError(
                f"robot.address is '{self.address}'; give the host name or the IPv4 address of the "
                "computer that runs the robot's nodes"
            )
        sensors = [sensor.setting for sensor in SENSOR_TOPICS]
        for name in self.sensor_frames.keys() - set(sensors):
            raise unknown_name("sensor in robot.sensor_frames", name, sensors)
        for key, one in self.controllers.items():
            if 0 < one.rate_hz < 100:
                raise UserError(f"robot.controllers.{key}.rate_hz must be 0, or from 100 to 1000")

    @property
    def stays_on_loopback(self) -> bool:
        """Whether nothing beyond this machine can be reached."""
        return self.network == "loopback" and self.address is None

    @property
    def task_frame(self) -> str:
        """The name of the frame in which the task has its positions."""
        return "world" if self.frame is None else self.frame

    @property
    def domain_id(self) -> int:
        """`domain`, or else the one that ROS 2's own programs would use."""
        if self.domain is not None:
            return self.domain
        named = os.environ.get("ROS_DOMAIN_ID", "").strip() or "0"
        if not named.isdecimal() or int(named) > _LAST_DOMAIN:
            raise UserError(f"ROS_DOMAIN_ID is '{named}'; set it to 0 to 232, or give robot.domain")
        return int(named)

    @property
    def middleware(self) -> str:
        """`rmw`, or else the one that ROS 2's own programs would use."""
        named = self.rmw or os.environ.get("RMW_IMPLEMENTATION", "")
        if "zenoh" in named:
            raise UserError(
                f"RMW_IMPLEMENTATION is {named}, which does not speak DDS, and robot=ros2 speaks "
                "nothing else. Start the robot with rmw_cyclonedds_cpp or rmw_fastrtps_cpp, and "
                "name that one in RMW_IMPLEMENTATION or robot.rmw"
            )
        return "cyclonedds" if "cyclonedds" in named else "fastrtps"

    def sensor_topics(self, rig: Rig) -> dict[str, SensorTopic]:
        """Return the sensors that have a topic, by that topic. The rig's must all have one."""
        found = {}
        for sensor in SENSOR_TOPICS:
            topic = getattr(self, sensor.setting)
            if topic:
                found[topic] = sensor
            elif sensor.inputs.keys() & rig.sensor_inputs.keys():
                raise UserError(
                    f"this policy reads {' and '.join(sensor.vectors)}, so name the topic of a "
                    f"{sensor.message} message with robot.{sensor.setting}=/TOPIC"
                )
        return found

    def pose_topic(self, name: str) -> str:
        """Return the topic of an object's pose."""
        return self.pose_topics.get(name, f"/{name}/pose")

    def ros_names(self, rig: Rig) -> dict[str, str]:
        """Return the robot's name for each of the bundle's joints."""
        names = {joint.name: joint.name for joint in rig.joints}
        for kind, given, valid in (
            ("joint", self.joint_names, names),
            ("object", self.pose_topics, rig.objects),
        ):
            for name in given.keys() - valid.keys():
                raise unknown_name(f"{kind} of the bundle", name, valid)
        names |= self.joint_names
        if len(set(names.values())) < len(names):
            raise UserError("robot.joint_names gives two joints one name; give each its own")
        return names

    def groups(self, rig: Rig) -> list[CommandTopic]:
        """Return the controllers, each with the robot's names of its joints.

        A joint may have one controller that takes positions, and one that takes efforts.
        """
        names = self.ros_names(rig)
        driven = [names[joint.name] for joint in rig.driven]
        for key, one in self.controllers.items():
            if one.message != "trajectory" and not one.joints:
                raise UserError(
                    f"a message of the kind '{one.message}' has no names, so list "
                    f"robot.controllers.{key}.joints in that controller's own order"
                )
        named = [j for c in self.controllers.values() if c.message != "efforts" for j in c.joints]
        rest = tuple(name for name in driven if name not in named)
        groups = [
            dataclasses.replace(c, joints=c.joints or rest) for c in self.controllers.values()
        ]
        listed = [(name, group.message == "efforts") for group in groups for name in group.joints]
        for name, by_effort in listed:
            if name not in driven:
                raise unknown_name("joint in robot.controllers", name, driven)
            if listed.count((name, by_effort)) > 1:
                raise UserError(f"two of robot.controllers drive '{name}'; list each one's joints")
        for name in rest:
            if (name, False) not in listed:
                raise UserError(
                    f"none of robot.controllers takes positions for '{name}'. Add one, as in "
                    "robot.controllers.hand={topic:/NAME/gripper_cmd,message:parallel_gripper,"
                    f"joints:[{name}]}}"
                )
        return [group for group in groups if group.joints]

    def unlisted_fingers(self, rig: Rig) -> set[str]:
        """Return the robot's names of the gripping joints that no controller's `joints` lists."""
        names = self.ros_names(rig)
        listed = {j for c in self.controllers.values() if c.message != "efforts" for j in c.joints}
        return {names[joint.name] for joint in rig.driven if joint.grips} - listed
