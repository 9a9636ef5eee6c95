"""Puts unevenly timed channels on the task's own steps."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.core.progress import warn
from residual_rl.core.spec import DESIRED_GOAL, TaskSpec
from residual_rl.data.channels import Channel
from residual_rl.data.recordings import angles
from residual_rl.data.recordings.column_map import EPISODE, TIME, ColumnMap
from residual_rl.data.recordings.publishers import from_one_publisher
from residual_rl.data.recordings.series import LONGEST_GAP_STEPS, Series
from residual_rl.robot.rig import POSE, Joint

MAX_STEPS = 1_000_000
_FASTEST_PER_STEP = 500
# In halves of the range. A reading has more room: a model's limits may be tighter than a robot's.
_COMMAND_PAST_LIMITS = 0.25
_READING_PAST_LIMITS = 1.0
_MOST_NAMED = 3


def resampled(
    name: str,
    found: Mapping[str, Channel],
    columns: ColumnMap,
    spec: TaskSpec,
    joints: Mapping[str, Joint] | None = None,
) -> Iterator[Recording]:
    """Yield a recording for each episode, and for each stretch between gaps.

    Args:
        name: the file's, for the recordings and for warnings.
        found: the channel of each entry, in the task's units.
        columns: the map that found them.
        spec: the task's.
        joints: the rig's joints by name, where the task has a rig.
    """
    step_s = spec.control_period_s
    notes = list[str]()
    lost: dict[str, int] = {}
    is_table = next(iter(found.values())).times is None
    if is_table and TIME in found and (untimed := np.isnan(found[TIME].values).sum()):
        notes.append(f"left out rows that have no time: {untimed:,}")
    for episode in _episodes(found, step_s):
        series = from_one_publisher(episode, notes.append)
        series = {entry: one.ordered() for entry, one in series.items() if len(one.times)}
        commands = [series.pop(entry) for entry in columns.commands if entry in series]
        if len(commands) < len(columns.commands) or all(len(s.times) < 2 for s in series.values()):
            notes.append("left out an episode that lacks readings or commands")
            continue
        # Sensors say when the robot was watched.
        watched = max(series.values(), key=lambda one: len(one.times))
        _check_rate(watched.usual_s, step_s)
        sensors = _quick_enough(series, step_s, notes.append)
        sent = max(commands, key=lambda one: len(one.times))
        for times in _steps(watched.times, sent.times, step_s):
            observation = _observation(sensors, times, spec)
            command = np.column_stack([_command(one, times, step_s, is_table) for one in commands])
            entries = [*sensors, *columns.commands]
            read = observation[:, spec.observation.indices(sensors)]
            unknown = np.isnan(np.hstack([read, np.r_[command, command[-1:]]]))
            for entry, count in zip(entries, unknown.sum(axis=0).tolist(), strict=True):
                lost[entry] = lost.get(entry, 0) + count
            for rows in _runs(~unknown.any(axis=1)):
                whole = observation[rows], command[rows[:-1]]
                for seen, held in angles.on_one_turn(*whole, spec, joints or {}):
                    _check_limits(seen, held, spec, joints or {})
                    if len(held) > 1:
                        yield Recording(name, seen, held)
    # A step or two are lost wherever one topic starts before another.
    empty = [entry for entry, count in lost.items() if count > 2]
    if empty:
        notes.append(
            f"left out {step_s * max(lost.values()):.3g} s in which {_some(empty)} had no value"
            + f". To do without a reading instead, give columns='{{{empty[0]}: null}}'"
            * (empty[0] not in columns.commands)
        )
    for note in dict.fromkeys(notes):
        warn(f"{name}: {note}.")


def _episodes(found: Mapping[str, Channel], step_s: float) -> Iterator[dict[str, Series]]:
    """A table's episode ends where its label changes, or its clock starts again."""
    entries = {entry: one for entry, one in found.items() if entry not in (TIME, EPISODE)}
    first = next(iter(entries.values()))
    if first.times is not None:
        yield {entry: _finite(one) for entry, one in entries.items()}
        return
    times = found[TIME].values if TIME in found else step_s * np.arange(len(first.values))
    timed = np.flatnonzero(np.isfinite(times))
    ends = np.diff(times[timed]) < -2 * step_s
    if EPISODE in found:
        ends |= np.abs(np.diff(found[EPISODE].values[timed])) > 0
    for rows in np.split(timed, np.flatnonzero(ends) + 1):
        yield {
            entry: _finite(replace(one, values=one.values[rows], times=times[rows]))
            for entry, one in entries.items()
        }


def _finite(channel: Channel) -> Series:
    assert channel.times is not None
    return Series(channel.times, channel.values).select(np.isfinite(channel.values))


def _check_rate(usual_s: float, step_s: float) -> None:
    if not step_s / _FASTEST_PER_STEP < usual_s < 1.005 * LONGEST_GAP_STEPS * step_s:
        raise UserError(
            f"its samples are {usual_s:.3g} s apart, and the task's steps {step_s:g} s. "
            "State the time's unit, as in columns='{time: {unit: ms}}', or record faster"
        )


def _quick_enough(
    series: Mapping[str, Series], step_s: float, note: Callable[[str], object]
) -> dict[str, Series]:
    """Return the goal, which holds as a command does, and the sensors that can be interpolated."""
    longest_s = 1.005 * LONGEST_GAP_STEPS * step_s
    slow = [
        e for e, s in series.items() if s.usual_s > longest_s and not e.startswith(DESIRED_GOAL)
    ]
    if slow:
        note(f"left out {_some(slow)}, with samples over {LONGEST_GAP_STEPS} steps apart")
    return {entry: one for entry, one in series.items() if entry not in slow}


def _steps(watched: Array, sent: Array, step_s: float) -> Iterator[Array]:
    gaps = np.flatnonzero(np.diff(watched) > 1.01 * LONGEST_GAP_STEPS * step_s) + 1
    for stretch in np.split(watched, gaps):
        own = sent[(sent >= stretch[0] - step_s / 2) & (sent <= stretch[-1])]
        start = own[0] if len(own) and (own[0] == sent[0] or own[0] < stretch[0] + step_s) else None
        count = (stretch[-1] - stretch[0]) / step_s + 2
        if count > MAX_STEPS:
            raise UserError(f"it is longer than the limit of {MAX_STEPS:,} steps; split it")
        if start is not None and np.ptp(own - step_s * np.arange(len(own))) < step_s / 2:
            # The controller kept the task's rate throughout, so its own beats are the steps.
            times = np.r_[own, own[-1] + step_s * np.arange(1, count)]
        else:
            times = (stretch[0] if start is None else start) + step_s * np.arange(count)
        times = times[times <= stretch[-1] + step_s / 4]
        if len(times) > 2:
            yield times


def _observation(sensors: Mapping[str, Series], times: Array, spec: TaskSpec) -> Array:
    """Return (times, entries), with NaN wherever nothing was recorded."""
    layout = spec.observation
    step_s = spec.control_period_s
    observation = np.full((len(times), layout.size), np.nan)
    column = dict(zip(layout.entries, observation.T, strict=True))
    for entry, one in sensors.items():
        if entry.startswith(DESIRED_GOAL):
            column[entry][:] = one.held_at(times + step_s / 2)
        elif layout.units[entry] in ("rad", "rad or m") and angles.wraps(one.values):
            smooth = np.interp(times, *angles.unwrapped(one, step_s))
            # A task counts a joint's turns, but wraps a body's roll and yaw as the log does.
            wrapped = (smooth + np.pi) % angles.TURN - np.pi
            column[entry][:] = smooth if entry.startswith("joint_") else wrapped
        else:
            column[entry][:] = np.interp(times, *one)
    for field in layout.fields:
        if field.components == POSE[3:] and sensors.keys() >= set(field.entries):
            parts = [sensors[entry] for entry in field.entries]
            observation[:, layout[field.name]] = angles.slerp(parts, times)
    for entry, one in sensors.items():
        if not entry.startswith(DESIRED_GOAL):
            column[entry][~one.covers(times, step_s)] = np.nan
    for entry, unit in layout.units.items():
        source = entry.replace("_velocity.", "_position.", 1)
        if source != entry and source in column and unit.endswith("/s"):
            for rows in _runs(np.isfinite(column[source])):
                speed = np.gradient(column[source][rows], times[rows])
                measured = column[entry][rows]
                column[entry][rows] = np.where(np.isnan(measured), speed, measured)
    return observation


def _command(sent: Series, times: Array, step_s: float, is_table: bool) -> Array:
    """A command stays in force until the next. But a hole in a table's steady column is a loss."""
    middles = (times[:-1] + times[1:]) / 2
    held = sent.held_at(middles)
    if is_table and sent.usual_s <= LONGEST_GAP_STEPS * step_s:
        held[~sent.covers(times[:-1], step_s)] = np.nan
    return held


def _runs(known: Array) -> list[Array]:
    """Return the indices of each unbroken run of more than two true values."""
    rows = np.flatnonzero(known)
    return [run for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(run) > 2]


def _check_limits(
    observation: Array, command: Array, spec: TaskSpec, joints: Mapping[str, Joint]
) -> None:
    beyond = np.abs(command - spec.limit(command)) / spec.action_half_range
    for step, index in np.argwhere(beyond > _COMMAND_PAST_LIMITS)[:1]:
        raise UserError(
            f"command.{spec.action.entries[index]} reaches {command[step, index]:.4g}, far outside "
            f"{spec.action_low[index]:.4g} to {spec.action_high[index]:.4g}. State its unit, as in "
            "columns='{command: {unit: deg}}'"
        )
    for entry, values in zip(spec.observation.entries, observation.T, strict=True):
        joint = joints.get(entry.removeprefix("joint_position."))
        if joint is None or joint.endless:
            continue
        off = np.abs(values - np.clip(values, joint.low, joint.high))
        if off.max() > _READING_PAST_LIMITS * (joint.high - joint.low) / 2:
            unit = "deg" if joint.unit == "rad" else "mm"
            raise UserError(
                f"{entry} reaches {values[off.argmax()]:.4g}, far outside {joint.low:.4g} to "
                f"{joint.high:.4g}, so it does not match the simulation. Check its units and "
                f"signs, and state them as in columns='{{joint_position: {{unit: {unit}}}}}'"
            )


def _some(entries: list[str]) -> str:
    more = f" and {len(entries) - _MOST_NAMED} more" * (len(entries) > _MOST_NAMED)
    return ", ".join(entries[:_MOST_NAMED]) + more
