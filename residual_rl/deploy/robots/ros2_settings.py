"""The settings of `robot=ros2`. conf/robot/ros2.yaml has the values and meanings."""

import dataclasses
import os
from dataclasses import dataclass, field
from typing import Literal

from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.settings import within
from residual_rl.deploy.robots.ros2_sensors import SENSOR_TOPICS, SensorTopic
from residual_rl.robot.rig import Rig

_LAST_DOMAIN = 232


@dataclass(frozen=True)
class CommandTopic:
    """One controller. For a gripper, `topic` is the action's name, and `max_effort` is in N."""

    topic: str
    message: Literal["trajectory", "positions", "efforts", "gripper"] = "trajectory"
    joints: tuple[str, ...] = ()
    max_effort: float = within(0.0, default=20.0)

    @property
    def controller(self) -> str:
        """The name by which the controller manager knows it."""
        return self.topic.rpartition("/")[0].rpartition("/")[2]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How the robot is reached, and which topics it has."""

    name: str
    network: Literal["loopback", "all"]
    domain: int | None = within(0, _LAST_DOMAIN)
    rmw: Literal["fastrtps", "cyclonedds"] | None = None
    joint_states: tuple[str, ...]
    wrench: str | None = None
    imu: str | None = None
    odometry: str | None = None
    pose_topics: dict[str, str] = field(default_factory=dict)
    frame: str | None = None
    pose_offset: tuple[float, ...]
    controllers: dict[str, CommandTopic]
    controller_manager: str = "/controller_manager"
    joint_names: dict[str, str] = field(default_factory=dict)
    reset_topic: str
    connect_s: float = within(0.1, 600.0)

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
        for setting, sensor in SENSOR_TOPICS.items():
            if not getattr(self, setting) and sensor.inputs.keys() & rig.sensor_inputs.keys():
                raise UserError(
                    f"this policy reads {' and '.join(sensor.vectors)}, so name the topic of a "
                    f"{sensor.message} message with robot.{setting}=/TOPIC"
                )
        return {t: sensor for name, sensor in SENSOR_TOPICS.items() if (t := getattr(self, name))}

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
        return [group for group in groups if group.joints]
