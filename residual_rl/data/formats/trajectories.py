"""The targets that a `joint_trajectory_controller` makes of the trajectories sent to it."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from residual_rl.core.arrays import Array

Rows: TypeAlias = list[tuple[float, float]]  # seconds, and a value that holds from then
_SAMPLE_S = 0.01
_LATEST_START_S = 60.0  # a stamp further ahead is of another clock than the recorder's


def follow(
    message: Any, topic: str, seconds: float, series: Mapping[tuple[str, str], Rows], room: int
) -> int:
    """Add a `JointTrajectory` to `series`, in place of what is left of the last one.

    Args:
        message: the trajectory.
        topic: where it was sent.
        seconds: when it was recorded.
        series: the rows under each name and usual entry. A missing one must appear by itself.
        room: the most rows that may be added.

    Returns:
        How many rows it needs. If that is more than `room`, not all were added.
    """
    for (name, _), rows in series.items():
        while name.rpartition("/")[0] == topic and rows and rows[-1][0] >= seconds:
            rows.pop()
    points, stamp = message.points, _seconds(message.header.stamp)
    start = stamp if abs(stamp - seconds) < _LATEST_START_S and stamp else seconds
    due = start + np.array([_seconds(point.time_from_start) for point in points])
    count = 0
    for part, field in (("position", "positions"), ("torque", "effort")):
        for index, joint in enumerate(message.joint_names):
            if not points or any(len(getattr(point, field)) <= index for point in points):
                continue
            rows = series[f"{topic}/{part}.{joint}", f"command.{part}.{joint}"]
            values = np.array([getattr(point, field)[index] for point in points])
            if len(points) == 1:  # a streamed target, which counts from when it is sent
                rows.append((seconds, values[0]))
                count += 1
                continue
            if (count := count + max(int((due[-1] - seconds) / _SAMPLE_S), 0) + 1) > room:
                return count
            smooth = part == "position" and all(len(point.velocities) > index for point in points)
            speeds = np.array([point.velocities[index] for point in points]) if smooth else None
            rows += _sampled(due, values, speeds, seconds, rows[-1][1] if rows else None)
    return count


def _sampled(
    due: Array, values: Array, speeds: Array | None, seconds: float, current: float | None
) -> Rows:
    """The target goes from `current` through the points: straight, or cubic given speeds."""
    if current is not None and due[0] > seconds:
        due, values = np.r_[seconds, due], np.r_[current, values]
        speeds = None if speeds is None else np.r_[0.0, speeds]
    begin = max(due[0], seconds)
    times = np.r_[np.arange(begin, due[-1] - _SAMPLE_S / 2, _SAMPLE_S), max(due[-1], begin)]
    targets = np.interp(times, due, values)
    if speeds is not None:
        first = np.clip(np.searchsorted(due, times) - 1, 0, len(due) - 2)
        span, rise = np.maximum(np.diff(due)[first], 1e-9), np.diff(values)[first]
        share = np.clip((times - due[first]) / span, 0, 1)
        leaving, arriving = span * speeds[first] - rise, span * speeds[first + 1] - rise
        targets += share * (1 - share) * ((1 - share) * leaving - share * arriving)
    return list(zip(times.tolist(), targets.tolist(), strict=True))


def _seconds(time: Any) -> float:
    return time.sec + time.nanosec / 1e9
