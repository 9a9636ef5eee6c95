"""The ROS 2 settings, and a DDS participant that ROS 2 nodes take for one of their own."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from residual_rl.core.errors import UserError, needed, unknown_name
from residual_rl.core.settings import within
from residual_rl.tasks.rig import Rig

_LOOPBACK = """
<General>
  <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
  <AllowMulticast>false</AllowMulticast>
</General>
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex>
  <MaxAutoParticipantIndex>32</MaxAutoParticipantIndex>
  <Peers><Peer address="127.0.0.1"/></Peers>
</Discovery>
"""
# Fast DDS, the default of ROS 2, describes its types in a way that Cyclone DDS would refuse.
_COMMON = """
<Compatibility><IgnoreTypeInformation>1.15</IgnoreTypeInformation></Compatibility>
<Tracing><Verbosity>severe</Verbosity></Tracing>
"""
_KEPT_MESSAGES = 32


@dataclass(frozen=True)
class CommandTopic:
    topic: str
    message: Literal["trajectory", "positions"] = "trajectory"
    joints: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Settings:
    """conf/robot/ros2.yaml has the values and meanings."""

    name: str
    network: Literal["loopback", "all"]
    domain: int = within(0, 232)
    joint_states: str
    pose_topics: dict[str, str] = field(default_factory=dict)
    pose_offset: tuple[float, ...]
    controllers: dict[str, CommandTopic]
    joint_names: dict[str, str] = field(default_factory=dict)
    reset_topic: str
    connect_s: float = within(0.1, 600.0)

    def pose_topic(self, name: str) -> str:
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
        """Return the controllers, each with the robot's names of its joints."""
        names = self.ros_names(rig)
        named = [joint for one in self.controllers.values() for joint in one.joints]
        rest = tuple(names[j.name] for j in rig.driven if names[j.name] not in named)
        for key, one in self.controllers.items():
            if one.message == "positions" and not one.joints:
                raise UserError(
                    f"an array of positions has no names, so list robot.controllers.{key}.joints "
                    "in that controller's own order"
                )
        groups = [
            CommandTopic(c.topic, c.message, c.joints or rest) for c in self.controllers.values()
        ]
        driven, listed = [names[j.name] for j in rig.driven], [j for g in groups for j in g.joints]
        for name in listed:
            if name not in driven:
                raise unknown_name("joint in robot.controllers", name, driven)
            if listed.count(name) > 1:
                raise UserError(f"two of robot.controllers drive '{name}'; list each one's joints")
        return [group for group in groups if group.joints]


class Node:
    def __init__(self, settings: Settings) -> None:
        fix = 'Run: pip install "residual-rl[ros2]"'
        self.messages = needed(f"{__package__}.ros2_messages", "robot=ros2", fix)
        from cyclonedds.domain import Domain, DomainParticipant

        network = _LOOPBACK if settings.network == "loopback" else ""
        config = f'<CycloneDDS><Domain id="any">{network}{_COMMON}</Domain></CycloneDDS>'
        self._domain = Domain(settings.domain, config)
        self._participant = DomainParticipant(settings.domain)

    def kind_of(self, group: CommandTopic) -> Any:
        trajectory = group.message == "trajectory"
        return self.messages.JointTrajectory if trajectory else self.messages.Float64MultiArray

    def reader(self, topic: str, kind: Any, reliable: bool = False) -> Any:
        """An unreliable reader hears every kind of publisher."""
        from cyclonedds.sub import DataReader

        return DataReader(self._participant, self._topic(topic, kind), _quality(reliable))

    def writer(self, topic: str, kind: Any) -> Any:
        from cyclonedds.pub import DataWriter

        return DataWriter(self._participant, self._topic(topic, kind), _quality(reliable=True))

    def _topic(self, name: str, kind: Any) -> Any:
        from cyclonedds.topic import Topic

        if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", name, re.ASCII):
            raise UserError(f"'{name}' is not a ROS 2 topic name; write one like /joint_states")
        return Topic(self._participant, f"rt/{name.lstrip('/')}", kind)


def taken(reader: Any) -> list[Any]:
    """Return the messages that have come, without DDS's notices about writers that left."""
    return [message for message in reader.take(_KEPT_MESSAGES) if message.sample_info.valid_data]


def is_heard(writer: Any) -> bool:
    return bool(writer.get_publication_matched_status().current_count)


def _quality(reliable: bool) -> Any:
    from cyclonedds.core import Policy, Qos

    delivery = (
        Policy.Reliability.Reliable(10_000_000) if reliable else Policy.Reliability.BestEffort
    )
    return Qos(delivery, Policy.History.KeepLast(_KEPT_MESSAGES))
