"""A DDS participant that ROS 2 nodes take for one of their own."""

import os
import re
import secrets
import time
from typing import Any

from residual_rl.core.errors import UserError, needed
from residual_rl.deploy.robots.ros2_settings import CommandTopic, Settings

_LOOPBACK = """
<General>
  <Interfaces><NetworkInterface address="127.0.0.1"/></Interfaces>
  <AllowMulticast>false</AllowMulticast>
</General>
"""
# Asks one machine directly, at the ports of its first participants.
_PEER = """
<Discovery>
  <ParticipantIndex>auto</ParticipantIndex>
  <MaxAutoParticipantIndex>32</MaxAutoParticipantIndex>
  <Peers><Peer address="{}"/></Peers>
</Discovery>
"""
# Fast DDS, the default of ROS 2, describes its types in a way that Cyclone DDS would refuse.
_COMMON = """
<Compatibility><IgnoreTypeInformation>1.15</IgnoreTypeInformation></Compatibility>
<Tracing><Verbosity>severe</Verbosity></Tracing>
"""
_KEPT_MESSAGES = 32
_QUEUED_MESSAGES = 2000


class Node:
    """messages: the module of message types."""

    def __init__(self, settings: Settings) -> None:
        self.middleware = settings.middleware
        domain = settings.domain_id
        fix = 'Run: pip install "residual-rl[ros2]"'
        self.messages = needed(f"{__package__}.ros2_messages", "robot=ros2", fix)
        from cyclonedds.core import DDSException
        from cyclonedds.domain import Domain, DomainParticipant

        network = _PEER.format(settings.address) if settings.address else ""
        if settings.stays_on_loopback:
            network = _LOOPBACK + _PEER.format("127.0.0.1")
        config = f'<CycloneDDS><Domain id="any">{network}{_COMMON}</Domain></CycloneDDS>'
        # A rehearsal must not reach a real robot just because the shell is set up for one.
        if not settings.stays_on_loopback and os.environ.get("CYCLONEDDS_URI"):
            config += f",{os.environ['CYCLONEDDS_URI']}"
        try:
            self._domain = Domain(domain, config)
        except DDSException as error:
            raise UserError(
                f"cannot join the DDS domain {domain} ({error}); check CYCLONEDDS_URI"
                + " and robot.address" * bool(settings.address)
            ) from None
        self._participant = DomainParticipant(domain)

    def close(self) -> None:
        """Leave the domain, with every reader and writer, so that this process can join it anew."""
        # The binding deletes only in its finalizer, which a reference cycle may put off for long.
        self._domain.__del__()

    def kind_of(self, group: CommandTopic) -> Any:
        """Return the type of the messages that a controller takes on its topic."""
        trajectory = group.message == "trajectory"
        return self.messages.JointTrajectory if trajectory else self.messages.Float64MultiArray

    def reader(self, topic: str, kind: Any, reliable: bool = False, latched: bool = False) -> Any:
        """Return a reader. An unreliable one hears every publisher, a latched one the past too."""
        return self._reader(_dds_name("rt", topic), kind, _quality(reliable or latched, latched))

    def queue(self, topic: str, kind: Any) -> Any:
        """Return a reliable reader with room for seconds of a fast stream."""
        return self._reader(_dds_name("rt", topic), kind, _quality(True, kept=_QUEUED_MESSAGES))

    def writer(self, topic: str, kind: Any, latched: bool = False) -> Any:
        """Return a reliable writer. A latched one keeps its messages for readers to come."""
        return self._writer(_dds_name("rt", topic), kind, _quality(True, latched))

    def service(self, name: str, service: str, serving: bool) -> tuple[Any, Any]:
        """Return the reader and the writer of one end of a service in `service_types`."""
        request, response = self.messages.service_types(service, self.middleware == "cyclonedds")
        ends = [
            (_dds_name("rq", name) + "Request", request),
            (_dds_name("rr", name) + "Reply", response),
        ]
        (heard, kind_heard), (said, kind_said) = ends if serving else ends[::-1]
        quality = _quality(reliable=True)
        return self._reader(heard, kind_heard, quality), self._writer(said, kind_said, quality)

    def _reader(self, name: str, kind: Any, quality: Any) -> Any:
        from cyclonedds.sub import DataReader
        from cyclonedds.topic import Topic

        return DataReader(self._participant, Topic(self._participant, name, kind), quality)

    def _writer(self, name: str, kind: Any, quality: Any) -> Any:
        from cyclonedds.pub import DataWriter
        from cyclonedds.topic import Topic

        return DataWriter(self._participant, Topic(self._participant, name, kind), quality)


class Client:
    """The calling end of a ROS 2 service."""

    def __init__(self, node: Node, name: str, service: str) -> None:
        self._reader, self._writer = node.service(name, service, serving=False)
        self._header = {"client": secrets.randbits(63), "number": 0}
        if node.middleware != "cyclonedds":
            self._header = {}

    @property
    def is_ready(self) -> bool:
        """Whether a server listens, and can answer."""
        return is_heard(self._writer) and has_publisher(self._reader)

    def send(self, **request: Any) -> None:
        """Send a request, and do not wait."""
        if self._header:
            self._header["number"] += 1
        self._writer.write(self._writer.topic.data_type(**self._header, **request))

    def replies(self) -> list[Any]:
        """Return the replies that have come, but for those known to answer another request."""
        ours = self._header.items()
        return [r for r in taken(self._reader) if all(getattr(r, k) == v for k, v in ours)]

    def call(self, longest_s: float, **request: Any) -> Any:
        """Send a request and return its reply, or None if none comes in time."""
        self.replies()
        self.send(**request)
        deadline = time.monotonic() + longest_s
        while time.monotonic() < deadline:
            for reply in self.replies():
                return reply
            time.sleep(0.0005)
        return None


def taken(reader: Any) -> list[Any]:
    """Return the messages that have come, without DDS's notices about writers that left."""
    return [message for message in reader.take(_KEPT_MESSAGES) if message.sample_info.valid_data]


def reply(writer: Any, request: Any, **response: Any) -> None:
    """Answer a request, as the serving end of a service."""
    header = {
        name: getattr(request, name) for name in ("client", "number") if hasattr(request, name)
    }
    writer.write(writer.topic.data_type(**header, **response))


def has_publisher(reader: Any) -> bool:
    """Return whether anything publishes to a reader."""
    return bool(reader.get_subscription_matched_status().current_count)


def is_heard(writer: Any) -> bool:
    """Return whether anything subscribes to a writer."""
    return bool(writer.get_publication_matched_status().current_count)


def _dds_name(prefix: str, name: str) -> str:
    if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", name, re.ASCII):
        raise UserError(f"'{name}' is not a ROS 2 topic name; write one like /joint_states")
    return f"{prefix}/{name.lstrip('/')}"


def _quality(reliable: bool, latched: bool = False, kept: int = _KEPT_MESSAGES) -> Any:
    from cyclonedds.core import Policy, Qos

    delivery = (
        Policy.Reliability.Reliable(10_000_000) if reliable else Policy.Reliability.BestEffort
    )
    durability = Policy.Durability.TransientLocal if latched else Policy.Durability.Volatile
    return Qos(delivery, durability, Policy.History.KeepLast(kept))
