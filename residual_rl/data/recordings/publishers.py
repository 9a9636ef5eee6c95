"""Tells a robot's joint readings from those of a second source that are mixed in with them.

A bag does not say who sent a message. The usual second source is `joint_state_publisher`, left
running beside the driver, which repeats one pose.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.data.recordings.series import Series

_LEAST_LEAP = 0.05  # rad or m; an encoder's noise stays far below
_LEAST_LEAPS = 5
_MOST_LEAPING_SHARE = 0.02


def from_one_publisher(
    series: Mapping[str, Series], warn: Callable[[str], object]
) -> dict[str, Series]:
    """Return the series without the samples of a second source that repeats one pose.

    Raises:
        UserError: the joints leap between two sources, and neither repeats one pose.
    """
    together: dict[bytes, list[str]] = defaultdict(list)
    for entry, one in series.items():
        if entry.startswith("joint_"):
            together[one.times.tobytes()].append(entry)
    kept = dict(series)
    for entries in together.values():
        positions = [entry for entry in entries if entry.startswith("joint_position.")]
        if positions:
            poses = np.column_stack([series[entry].values for entry in positions])
            stray = _stray(poses, positions)
            if stray.any():
                pose = ", ".join(f"{value:.3g}" for value in poses[stray][0])
                warn(
                    f"left out {stray.sum():,} of {len(stray):,} joint readings, which repeat the "
                    f"pose ({pose}) between the others. The topic seems to have two publishers"
                )
                kept |= {entry: series[entry].select(~stray) for entry in entries}
    return kept


def _stray(poses: Array, entries: list[str]) -> Array:
    """Return which rows of (samples, joints) are the second source's."""
    leaps = _leaps(poses)
    if leaps.any(axis=1).sum() < _LEAST_LEAPS:
        return np.zeros(len(poses), dtype=bool)
    distinct, which, counts = np.unique(poses, axis=0, return_inverse=True, return_counts=True)
    # A robot at rest repeats a pose too, but hardly one with more exact zeros.
    commonest = [index for index in np.argsort(-counts)[:3] if counts[index] >= _LEAST_LEAPS]
    for index in sorted(commonest, key=lambda index: np.count_nonzero(distinct[index])):
        stray = which.ravel() == index
        if _leaps(poses[~stray]).sum() <= 0.1 * leaps.sum() and not stray.all():
            return stray
    # A joint that is shaken turns sharply too, but moves further over two samples than over one.
    over_one, over_two = (np.abs(poses[n:] - poses[:-n]).sum(axis=0) for n in (1, 2))
    if ((leaps.mean(axis=0) > _MOST_LEAPING_SHARE) & (over_two < 1.1 * over_one)).any():
        raise UserError(
            f"{entries[leaps.sum(axis=0).argmax()]} leaps away and straight back "
            f"{leaps.sum(axis=0).max():,} times, as when a topic has two publishers. Record it "
            "with one, or check its unit"
        )
    return np.zeros(len(poses), dtype=bool)


def _leaps(poses: Array) -> Array:
    """Return which samples lie far to one side of both their neighbours, (samples - 2, joints)."""
    change = (np.diff(poses, axis=0) + np.pi) % (2 * np.pi) - np.pi  # a wrap is no leap
    there = change[:-1]
    back = change[1:]
    least = np.minimum(np.abs(there), np.abs(back))
    return (there * back < 0) & (least > _LEAST_LEAP) & (np.abs(there + back) < least)
