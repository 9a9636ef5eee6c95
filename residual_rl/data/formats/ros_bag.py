"""A ROS 2 bag, in MCAP or SQLite. Times are those at which the recorder got each message."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError, needed
from residual_rl.data.channels import MAX_VALUES, Channel
from residual_rl.data.formats.arrow import refuse_pointer
from residual_rl.data.formats.trajectories import Rows, is_stream, targets

BAG_SUFFIXES = (".mcap", ".db3", ".zstd", ".bag")
_INSTALL = 'Run: pip install "residual-rl[logs]"'
_METADATA = "metadata.yaml"
_JOINT_STATE = "sensor_msgs/msg/JointState"
_TRAJECTORY = "trajectory_msgs/msg/JointTrajectory"
_CONTROLLER_STATE = "control_msgs/msg/JointTrajectoryControllerState"
_POSE = "geometry_msgs/msg/PoseStamped"
_ARRAY = "std_msgs/msg/Float64MultiArray"
_KINDS = (_JOINT_STATE, _TRAJECTORY, _CONTROLLER_STATE, _POSE, _ARRAY)
# Its later fields differ from one ROS release to the next.
_CONTROLLER_STATE_START = """
std_msgs/Header header
string[] joint_names
trajectory_msgs/JointTrajectoryPoint reference
"""


def read_bag(path: Path) -> list[Channel]:
    """Only standard messages are decoded: a bag's own definitions would have to become code."""
    bags, types = (needed(f"rosbags.{n}", "a ROS 2 bag", _INSTALL) for n in ("rosbag2", "typesys"))
    store = types.get_typestore(types.Stores.LATEST)
    store.register(types.get_types_from_msg(_CONTROLLER_STATE_START, _CONTROLLER_STATE))
    path = _readable(path)
    series: dict[tuple[str, str], Rows] = defaultdict(list)
    sent: dict[str, list[tuple[float, Any]]] = defaultdict(list)
    count = 0
    try:
        with bags.Reader(path) as reader:
            present = sorted({one.msgtype for one in reader.connections if one.msgcount})
            known = [one for one in reader.connections if one.msgtype in _KINDS]
            for one, stamp, data in reader.messages(known) if known else ():
                message = _decoded(store, data, one.msgtype)
                seconds = stamp / 1e9
                if one.msgtype == _TRAJECTORY:
                    sent[one.topic].append((seconds, message))
                    count += len(data) // 8
                else:
                    for name, alias, value in _values(one.msgtype, message, one.topic):
                        series[f"{one.topic}/{name}", alias].append((seconds, value))
                        count += 1
                if count > MAX_VALUES:
                    raise UserError(f"{path} passes the limit of {MAX_VALUES:,} values; split it")
    except (UserError, PermissionError):
        raise
    except Exception as error:  # the storage and decoding errors share no narrower class
        raise _unreadable(path, str(error)) from None
    try:
        channels = _channels({key: np.array(rows) for key, rows in series.items()}, sent)
    except UserError as error:
        raise UserError(f"{path}: {error}; split it") from None
    if not channels:
        raise UserError(
            f"{path} has no values in messages of these types: {', '.join(_KINDS)}. "
            f"It has: {', '.join(present) or 'none':.400}"
        )
    return channels


def _channels(
    series: dict[tuple[str, str], Array], sent: Mapping[str, list[tuple[float, Any]]]
) -> list[Channel]:
    """A joint's command is a stream of targets, else the controller's reference, else its moves.

    The reference also shows the goals of an action, which a bag does not hold.
    """
    measured = {
        alias.removeprefix("joint_position."): rows
        for (_, alias), rows in series.items()
        if alias.startswith("joint_position.")
    }
    ranks = dict.fromkeys(series, 1)
    for topic, messages in sent.items():
        for name, rows in targets(messages, measured).items():
            if rows:
                key = f"{topic}/{name}", f"command.{name}"
                series[key] = np.array(rows)
                ranks[key] = 0 if is_stream(messages) else 2
    channels = []
    for (name, alias), table in series.items():
        best = min(rank for (_, other), rank in ranks.items() if other == alias)
        names = (name, alias) if alias and ranks[name, alias] == best else (name,)
        channels.append(Channel(names, table[:, 1], "", table[:, 0]))
    return channels


def _readable(path: Path) -> Path:
    """Return what the library can open: a compressed file only through its folder."""
    if path.suffix == ".bag" and path.is_file():
        raise UserError(f"{path} is a ROS 1 bag. Run: rosbags-convert --src {path.name} --dst bag")
    if path.is_file() and (path.suffix == ".zstd" or path.name == _METADATA):
        if not (path.parent / _METADATA).is_file():
            raise UserError(f"{path} has no {_METADATA} beside it. Unpack it with: zstd -d")
        path = path.parent
    for file in path.iterdir() if path.is_dir() else [path]:
        if file.is_file():
            refuse_pointer(file)
    return path


def _unreadable(path: Path, cause: str) -> UserError:
    if "files are missing" in cause:
        return UserError(
            f"{path / _METADATA} lists files that are not there ({cause.partition(': ')[2]:.200}). "
            "If one was renamed, give that file itself"
        )
    if "not supported" in cause:
        return UserError(f"cannot read {path}: {cause:.200} Rewrite it with: ros2 bag convert")
    return UserError(
        f"{path} is damaged, cut short or no ROS 2 bag ({cause:.200}). Try: ros2 bag reindex"
    )


def _decoded(store: Any, data: bytes, kind: str) -> Any:
    if kind != _CONTROLLER_STATE:
        return store.deserialize_cdr(data, kind)
    definition = store.get_msgdef(kind)  # the store itself refuses bytes that are left over
    decode = definition.deserialize_cdr_le if data[1] else definition.deserialize_cdr_be
    return decode(data[4:], 0, definition.cls, store)[0]


def _values(kind: str, message: Any, topic: str) -> Iterator[tuple[str, str, float]]:
    """Yield each value's name, the task entry that it usually is, and itself."""
    if kind == _JOINT_STATE:  # any of its arrays may be empty
        for part in ("position", "velocity", "effort"):
            for joint, value in zip(message.name, getattr(message, part), strict=False):
                yield f"{part}.{joint}", f"joint_{part}.{joint}", value
    elif kind == _CONTROLLER_STATE:
        for joint, value in zip(message.joint_names, message.reference.positions, strict=False):
            yield f"reference.{joint}", f"command.position.{joint}", value
    elif kind == _POSE:
        name = topic.removesuffix("/pose").rpartition("/")[2]
        pose = message.pose
        for axis in "xyz":
            yield axis, f"{name}_position.{axis}", getattr(pose.position, axis)
        for axis in "wxyz":
            yield f"q{axis}", f"{name}_orientation.q{axis}", getattr(pose.orientation, axis)
    else:
        yield from ((str(index), "", value) for index, value in enumerate(message.data))
