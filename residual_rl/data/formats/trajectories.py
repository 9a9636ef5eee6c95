"""The targets that a `joint_trajectory_controller` makes of the trajectories sent to it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.data.channels import MAX_VALUES

Rows: TypeAlias = list[tuple[float, float]]  # seconds, and a value that holds from then
_SAMPLE_S = 0.01
_STREAMED_S = 0.25  # the longest time between two targets of a stream
_LATEST_START_S = 60.0  # a stamp further ahead is of another clock than the recorder's


def is_stream(sent: Sequence[tuple[float, Any]]) -> bool:
    """Return whether a topic's timed messages are a stream of targets, and not a few moves."""
    return len(sent) > 1 and np.median(np.diff([seconds for seconds, _ in sent])) < _STREAMED_S


def targets(sent: Sequence[tuple[float, Any]], measured: Mapping[str, Array]) -> dict[str, Rows]:
    """Return the targets of one topic, as `position.JOINT` and `torque.JOINT`.

    Args:
        sent: each `JointTrajectory`, after the time at which it was recorded. Each takes the place
            of what is left of the last.
        measured: (samples, 2) times and positions of each joint, from which its first move starts.
    """
    series: dict[str, Rows] = defaultdict(list)
    streamed = is_stream(sent)
    count = 0.0
    for seconds, message in sent:
        for rows in series.values():
            while rows and rows[-1][0] >= seconds:
                rows.pop()
        points = message.points
        stamp = _seconds(message.header.stamp)
        start = stamp if stamp and abs(stamp - seconds) < _LATEST_START_S else seconds
        due = start + np.array([_seconds(point.time_from_start) for point in points])
        for index, joint in enumerate(message.joint_names):
            for part, field in (("position", "positions"), ("torque", "effort")):
                values = _column(points, field, index)
                if values is None:
                    continue
                rows = series[f"{part}.{joint}"]
                moves = part == "position"
                if streamed and len(points) == 1:  # it counts from when it is sent
                    rows.append((seconds, values[0]))
                    continue
                count = count + max(due[-1] - seconds, 0) / _SAMPLE_S
                if count > MAX_VALUES:
                    raise UserError(f"its trajectories pass the limit of {MAX_VALUES:,} values")
                current = rows[-1][1] if rows else None
                if current is None and moves and joint in measured:
                    current = float(np.interp(seconds, *measured[joint].T))
                speeds = _column(points, "velocities", index) if moves else None
                rows += _sampled(due, values, speeds, seconds, current)
    return series


def _column(points: Sequence[Any], field: str, index: int) -> Array | None:
    if not points or any(len(getattr(point, field)) <= index for point in points):
        return None
    return np.array([getattr(point, field)[index] for point in points])


def _sampled(
    due: Array, values: Array, speeds: Array | None, seconds: float, current: float | None
) -> Rows:
    """The target goes from `current` through the points: straight, or cubic given speeds."""
    if current is not None and due[0] > seconds:
        due = np.r_[seconds, due]
        values = np.r_[current, values]
        speeds = None if speeds is None else np.r_[0.0, speeds]
    begin = max(due[0], seconds)
    times = np.r_[np.arange(begin, due[-1] - _SAMPLE_S / 2, _SAMPLE_S), max(due[-1], begin)]
    path = np.asarray(np.interp(times, due, values))
    if speeds is not None and len(due) > 1:
        first = np.clip(np.searchsorted(due, times) - 1, 0, len(due) - 2)
        span = np.maximum(np.diff(due)[first], 1e-9)
        rise = np.diff(values)[first]
        share = np.clip((times - due[first]) / span, 0, 1)
        leaving = span * speeds[first] - rise
        arriving = span * speeds[first + 1] - rise
        path += share * (1 - share) * ((1 - share) * leaving - share * arriving)
    return list(zip(times.tolist(), path.tolist(), strict=True))


def _seconds(time: Any) -> float:
    return time.sec + time.nanosec / 1e9
