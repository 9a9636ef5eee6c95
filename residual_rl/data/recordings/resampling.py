"""Puts unevenly timed channels on the task's own steps."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError
from residual_rl.core.spec import TaskSpec
from residual_rl.data.channels import Channel
from residual_rl.data.recordings.column_map import EPISODE, TIME, ColumnMap

MAX_STEPS = 1_000_000
_LONGEST_GAP_STEPS = 5
_FASTEST_PER_STEP = 500
_PAST_LIMITS = 0.25  # of half a command's range


def resampled(
    name: str, found: Mapping[str, Channel], columns: ColumnMap, spec: TaskSpec
) -> Iterator[Recording]:
    """Yield a recording for each episode, and for each stretch between gaps."""
    for episode in _episodes(found, spec.control_period_s):
        series = {entry: _sound(channel) for entry, channel in episode.items()}
        if any(len(series[entry][0]) < 2 for entry in columns.commands):
            continue
        # Sensors say when the robot was watched. A command stays in force until the next.
        sensors = {e: s for e, s in series.items() if e not in columns.commands and len(s[0]) > 1}
        if not sensors:
            continue
        watched = max((times for times, _ in sensors.values()), key=len)
        _check_rate(watched, spec.control_period_s)
        sent = series[columns.commands[0]][0]
        for times in _steps(watched, sent, spec.control_period_s):
            observation = np.full((len(times), spec.observation.size), np.nan)
            for entry, (at, values) in sensors.items():
                observation[:, spec.observation.entries.index(entry)] = np.interp(times, at, values)
            middles = (times[:-1] + times[1:]) / 2
            held = [
                values[np.maximum(np.searchsorted(at, middles) - 1, 0)]
                for at, values in map(series.__getitem__, columns.commands)
            ]
            command = np.column_stack(held)
            _check_limits(command, spec)
            _add_velocities(observation, times, spec)
            yield Recording(name, observation, command)


def _episodes(found: Mapping[str, Channel], step_s: float) -> Iterator[dict[str, Channel]]:
    """A table's episode ends where its label changes, or its clock starts again."""
    entries = {entry: one for entry, one in found.items() if entry not in (TIME, EPISODE)}
    first = next(iter(entries.values()))
    if first.times is not None:
        yield entries
        return
    times = found[TIME].values if TIME in found else step_s * np.arange(len(first.values))
    ends = np.diff(times) < -2 * step_s
    if EPISODE in found:
        ends |= np.abs(np.diff(found[EPISODE].values)) > 0
    for rows in np.split(np.arange(len(times)), np.flatnonzero(ends) + 1):
        yield {e: replace(c, values=c.values[rows], times=times[rows]) for e, c in entries.items()}


def _sound(channel: Channel) -> tuple[Array, Array]:
    assert channel.times is not None
    kept = np.isfinite(channel.times) & np.isfinite(channel.values)
    times, first = np.unique(channel.times[kept], return_index=True)
    return times, channel.values[kept][first]


def _check_rate(times: Array, step_s: float) -> None:
    usual_s = float(np.median(np.diff(times)))
    if not step_s / _FASTEST_PER_STEP < usual_s < 0.9 * _LONGEST_GAP_STEPS * step_s:
        raise UserError(
            f"its samples are {usual_s:.3g} s apart, and the task's steps {step_s:g} s. "
            "State the time's unit, as in columns='{time: {unit: ms}}', or record faster"
        )


def _steps(watched: Array, sent: Array, step_s: float) -> Iterator[Array]:
    gaps = np.flatnonzero(np.diff(watched) > _LONGEST_GAP_STEPS * step_s) + 1
    for stretch in np.split(watched, gaps):
        own = sent[(sent >= stretch[0] - step_s / 2) & (sent <= stretch[-1])]
        if len(own) < 2:
            continue
        if np.ptp(own - step_s * np.arange(len(own))) < step_s / 2:
            # The controller kept the task's rate throughout, so its own beats are the steps.
            times = np.r_[own, own[-1] + step_s]
        elif (count := (stretch[-1] - own[0]) / step_s + 1) > MAX_STEPS:
            raise UserError(f"it is longer than the limit of {MAX_STEPS:,} steps; split it")
        else:
            times = own[0] + step_s * np.arange(count)
        if len(times := times[times <= stretch[-1] + step_s / 4]) > 2:
            yield times


def _check_limits(command: Array, spec: TaskSpec) -> None:
    beyond = np.abs(command - spec.limit(command)) / spec.action_half_range
    for step, index in np.argwhere(beyond > _PAST_LIMITS)[:1]:
        raise UserError(
            f"command.{spec.action.entries[index]} reaches {command[step, index]:.4g}, far outside "
            f"{spec.action_low[index]:.4g} to {spec.action_high[index]:.4g}. State its unit, as in "
            "columns='{command: {unit: deg}}'"
        )


def _add_velocities(observation: Array, times: Array, spec: TaskSpec) -> None:
    entries = spec.observation.entries
    for index, (entry, unit) in enumerate(spec.observation.units.items()):
        source = entry.replace("_velocity.", "_position.", 1)
        derivable = source != entry and source in entries and unit.endswith("/s")
        if derivable and np.isnan(observation[:, index]).all():
            observation[:, index] = np.gradient(observation[:, entries.index(source)], times)
