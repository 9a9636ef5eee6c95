"""A table's times as people write them: dates, clock times, or seconds in two columns."""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from dateutil import parser

from residual_rl.core.arrays import Array
from residual_rl.data.channels import Channel, plain

DAY = r"\d{1,4}[-/.](?:\d\d?|[A-Za-z]{3,9})[-/.]\d{1,4}"
CLOCK = r"\d\d?:\d\d(?::\d\d)?(?:[.,:]\d+)?"
_MOMENT = re.compile(
    r"(?P<day>.*?\d)??[\sT,_/-]*(?<![\d:])(?P<hours>\d\d?):(?P<minutes>\d\d)(?::(?P<seconds>\d\d))?"
    r"(?:[.,:](?P<fraction>\d+))?\s*(?P<half>[AaPp][Mm])?\s*(?P<zone>Z|UTC|GMT)?(?P<east>[-+][\d:]+)?"
)
_DAY_S = 86_400
_WHOLE = re.compile(r"(.*?_?)(?:sec|secs|seconds|s)")
_FRACTIONS = {
    **dict.fromkeys(("nanosec", "nanosecs", "nanoseconds", "nanos", "nsec", "nsecs", "ns"), 1e-9),
    **dict.fromkeys(("microsec", "microseconds", "micros", "usec", "usecs", "us"), 1e-6),
    **dict.fromkeys(("millisec", "milliseconds", "millis", "msec", "msecs", "ms"), 1e-3),
}


def as_seconds(cells: Sequence[str]) -> Array | None:
    """Return dates, clock times or both as seconds, NaN for empty cells, or None for other text.

    Only the differences matter. So where 03/04 could be either order, the one that keeps the rows
    closest together is right, or makes no difference.
    """
    with contextlib.suppress(ValueError):
        standard = map(datetime.fromisoformat, cells)
        return np.array([one.replace(tzinfo=one.tzinfo or UTC).timestamp() for one in standard])
    moments = []
    for cell in cells:
        match = _MOMENT.fullmatch(cell)
        if match:
            moments.append((match["day"] or "", _clock_s(match)))
        elif not cell or re.fullmatch(DAY, cell):
            moments.append((cell, 0.0 if cell else np.nan))
        else:
            return None
    days = {day for day, _ in moments if day}
    readings = []
    for day_first in (False, True):
        try:
            starts = {day: _midnight_s(day, day_first) for day in days}
        except (ValueError, OverflowError):
            continue
        readings.append(np.array([starts.get(day, 0.0) + clock for day, clock in moments]))
    if not readings:
        return None
    seconds = min(readings, key=lambda one: np.nanmax(one) - np.nanmin(one))
    if not days:  # a clock alone starts again at midnight, or each hour if it shows none
        period = _DAY_S if np.nanmax(seconds) > 3600 else 3600
        known = np.isfinite(seconds)
        passed = np.diff(seconds[known]) < -0.99 * period
        seconds[known] += period * np.cumsum(np.r_[0, passed])
    return seconds


def _midnight_s(day: str, day_first: bool) -> float:
    year_first = re.match(r"\d{4}", day) is not None
    moment = parser.parse(day, dayfirst=day_first and not year_first)
    return moment.replace(tzinfo=UTC).timestamp()


def _clock_s(match: re.Match[str]) -> float:
    hours, minutes, seconds = (int(match[key] or 0) for key in ("hours", "minutes", "seconds"))
    if match["seconds"] is None and match["fraction"]:  # a spreadsheet shows 07:05.3
        hours, minutes, seconds = 0, hours, minutes
    if match["half"]:
        hours = hours % 12 + 12 * (match["half"].lower() == "pm")
    east = (match["east"] or "+00").replace(":", "").ljust(5, "0")
    hours = hours - int(east[:3])
    minutes = minutes - int(east[0] + east[3:5])
    return 3600 * hours + 60 * minutes + seconds + float(f"0.{match['fraction'] or 0}")


def with_whole_times(channels: Sequence[Channel]) -> list[Channel]:
    """Return the columns, with the fraction added to any seconds that have one beside them.

    That is how ROS writes a stamp: `sec` and `nanosec`, perhaps after `header.stamp.`.
    """
    titled = {plain(channel.names[0]): channel for channel in channels}
    whole = list(channels)
    for index, channel in enumerate(channels):
        match = _WHOLE.fullmatch(plain(channel.names[0]))
        if not match:
            continue
        for suffix, size in _FRACTIONS.items():
            fraction = titled.get(match[1] + suffix)
            if fraction and _is_split(channel.values, size * fraction.values):
                # A column that is called time outranks this name.
                names = tuple(dict.fromkeys((*channel.names, "seconds")))
                values = channel.values + size * fraction.values
                first = not any("seconds" in other.names for other in whole[:index])
                whole[index] = replace(
                    channel,
                    names=names if first else channel.names,
                    values=values,
                    unit="s",
                    flaw=channel.flaw or fraction.flaw,
                )
    return whole


def _is_split(seconds: Array, fraction: Array) -> bool:
    """The same time in two units is not split: its seconds have fractions, or the rest passes 1."""
    return seconds.dtype.kind == "f" and not ((seconds % 1 > 0).any() or (fraction >= 1).any())
