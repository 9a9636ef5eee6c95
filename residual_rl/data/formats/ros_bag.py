"""A ROS 2 bag, in MCAP or SQLite. Times are those at which the recorder got each message."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.errors import UserError, needed
from residual_rl.data.channels import MAX_VALUES, Channel

_INSTALL = 'Run: pip install "residual-rl[logs]"'
_JOINT_STATE = "sensor_msgs/msg/JointState"
_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
_POSE = "geometry_msgs/msg/PoseStamped"
_ARRAY = "std_msgs/msg/Float64MultiArray"


def read_bag(path: Path) -> list[Channel]:
    """Only standard messages are decoded: a bag's own definitions would have to become code."""
    bags, types = (needed(f"rosbags.{n}", "a ROS 2 bag", _INSTALL) for n in ("rosbag2", "typesys"))
    store = types.get_typestore(types.Stores.LATEST)
    series: dict[tuple[str, ...], list[tuple[float, float]]] = defaultdict(list)
    count = 0
    try:
        with bags.Reader(path) as reader:
            kinds = (_JOINT_STATE, _TRAJECTORY, _POSE, _ARRAY)
            known = [one for one in reader.connections if one.msgtype in kinds]
            for one, stamp, data in reader.messages(known) if known else ():
                message, seconds = store.deserialize_cdr(data, one.msgtype), stamp / 1e9
                if one.msgtype == _TRAJECTORY:  # it replaces what is left of the last one
                    for (name, _), rows in series.items():
                        while name.startswith(f"{one.topic}/") and rows and rows[-1][0] > seconds:
                            rows.pop()
                for name, alias, ahead_s, value in _values(one.msgtype, message, one.topic):
                    series[f"{one.topic}/{name}", alias].append((seconds + ahead_s, value))
                    if (count := count + 1) > MAX_VALUES:
                        raise UserError(
                            f"{path} passes the limit of {MAX_VALUES:,} values; split it"
                        )
    except UserError:
        raise
    except Exception as error:  # the storage and decoding errors share no narrower class
        raise UserError(
            f"{path} is damaged, cut short or no ROS 2 bag ({error!s:.200}). Try: ros2 bag reindex"
        ) from None
    if not series:
        raise UserError(f"{path} has no message of these types: {', '.join(kinds)}")
    return [
        Channel(tuple(filter(None, names)), values, "", times)
        for names, (times, values) in (
            (names, np.array(rows).T) for names, rows in series.items() if rows
        )
    ]


def _values(kind: str, message: Any, topic: str) -> Iterator[tuple[str, str, float, float]]:
    """Yield each value's name, the task entry that it usually is, its lead in time, and itself."""
    if kind == _JOINT_STATE:  # any of its arrays may be empty
        for part in ("position", "velocity", "effort"):
            for joint, value in zip(message.name, getattr(message, part), strict=False):
                yield f"{part}.{joint}", f"joint_{part}.{joint}", 0.0, value
    elif kind == _TRAJECTORY:
        for point in message.points:
            # A lone point is a streamed target, which counts from when it is sent.
            due = point.time_from_start
            ahead_s = (due.sec + due.nanosec / 1e9) * (len(message.points) > 1)
            for part, values in (("position", point.positions), ("torque", point.effort)):
                for joint, value in zip(message.joint_names, values, strict=False):
                    yield f"{part}.{joint}", f"command.{part}.{joint}", ahead_s, value
    elif kind == _POSE:
        name, pose = topic.removesuffix("/pose").rpartition("/")[2], message.pose
        for axis in "xyz":
            yield axis, f"{name}_position.{axis}", 0.0, getattr(pose.position, axis)
        for axis in "wxyz":
            yield f"q{axis}", f"{name}_orientation.q{axis}", 0.0, getattr(pose.orientation, axis)
    else:
        yield from ((str(index), "", 0.0, value) for index, value in enumerate(message.data))
