"""Angles that a log wraps, and orientations, which cannot be interpolated as plain numbers."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.spec import TaskSpec
from residual_rl.data.recordings.series import LONGEST_GAP_STEPS, Series
from residual_rl.robot.rig import Joint

TURN = 2 * np.pi
_FOLLOWING_RAD = 1.0  # a joint that is nearer than this to its target follows it


def wraps(values: Array) -> bool:
    """Return whether the angles keep within one turn, and leap from one end of it to the other."""
    return bool(np.ptp(values) < 1.01 * TURN and (np.abs(np.diff(values)) > np.pi).any())


def unwrapped(angles: Series, step_s: float) -> Series:
    """Return the angles without their wraps. Over a gap, the joint may really have turned."""
    seen = np.diff(angles.times) <= LONGEST_GAP_STEPS * step_s
    turns = np.cumsum(np.r_[0, seen * np.round(np.diff(angles.values) / TURN)])
    return Series(angles.times, angles.values - TURN * turns)


def slerp(parts: Sequence[Series], times: Array) -> Array:
    """Return unit quaternions, (times, 4), the short way between the samples of their four parts.

    A tracker may give q or -q, which are one orientation. The sign of the first is kept.
    """
    at = parts[0].times
    for part in parts[1:]:
        at = np.intersect1d(at, part.times)
    samples = np.column_stack([part.values[np.isin(part.times, at)] for part in parts])
    sizes = np.linalg.norm(samples, axis=1)
    at = at[sizes > 0]
    samples = samples[sizes > 0] / sizes[sizes > 0, None]
    if len(at) < 2:
        return np.full((len(times), 4), np.nan)
    cosines = (samples[1:] * samples[:-1]).sum(axis=1)
    samples[1:] *= np.cumprod(np.where(cosines < 0, -1.0, 1.0))[:, None]
    first = np.clip(np.searchsorted(at, times) - 1, 0, len(at) - 2)
    share = np.clip((times - at[first]) / np.diff(at)[first], 0, 1)[:, None]
    arc = np.arccos(np.minimum(np.abs(cosines), 1 - 1e-12))[first, None]
    mixed = np.sin((1 - share) * arc) * samples[first] + np.sin(share * arc) * samples[first + 1]
    return mixed / np.sin(arc)


def on_one_turn(
    observation: Array, command: Array, spec: TaskSpec, joints: Mapping[str, Joint]
) -> Iterator[tuple[Array, Array]]:
    """Yield the motion with each joint's reading and target counting whole turns alike.

    A task's targets have limits even for an endless joint. Motion that passes them is cut into
    pieces, and each is moved back by whole turns.

    Args:
        observation: (steps + 1, entries), with unwrapped joint positions. It is changed.
        command: (steps, entries). It is changed.
        spec: the task's.
        joints: the rig's, by name.
    """
    endless = []
    for sent, entry in enumerate(spec.action.entries):
        name = entry.removeprefix("position.")
        seen = f"joint_{entry}"
        joint = joints.get(name)
        if seen not in spec.observation.units or (joint or spec.action.fields[0]).unit != "rad":
            continue
        read = spec.observation.entries.index(seen)
        middle = (spec.action_low[sent] + spec.action_high[sent]) / 2
        turns_on = bool(joint and joint.endless)
        if _align(observation[:, read], command[:, sent], middle, turns_on) and turns_on:
            endless.append((read, sent))
    reads, sents = np.array(endless, dtype=int).reshape(-1, 2).T
    low = spec.action_low[sents]
    high = spec.action_high[sents]
    while (outside := ((command[:, sents] < low) | (command[:, sents] > high)).any(axis=0)).any():
        shift = outside * TURN * np.round((command[0, sents] - (low + high) / 2) / TURN)
        observation[:, reads] -= shift
        command[:, sents] -= shift
        beyond = ((command[1:, sents] < low) | (command[1:, sents] > high)).any(axis=1)
        if not beyond.any():
            break
        end = beyond.argmax() + 1
        yield observation[: end + 1].copy(), command[:end].copy()
        observation = observation[end:]
        command = command[end:]
    yield observation, command


def _align(position: Array, target: Array, middle: float, endless: bool) -> bool:
    """Change both by whole turns, in place. Return whether the joint then follows its target."""
    options = [target.copy()]
    if wraps(target):  # or it took a great step, which the joint then made too
        smooth = np.unwrap(target)
        options.append(smooth - TURN * np.round((np.median(smooth) - middle) / TURN))
    shifts = [TURN * np.round(np.median(one - position[1:]) / TURN) for one in options]
    errors = [
        np.abs(one - position[1:] - by).mean() for one, by in zip(options, shifts, strict=True)
    ]
    best = int(np.argmin(errors))
    # Beyond a turn, the reading of a joint with limits is in another unit, and no wrap.
    if not errors[best] < _FOLLOWING_RAD or (not endless and abs(shifts[best]) > TURN):
        return False
    target[:] = options[best]
    position += shifts[best]
    return True
