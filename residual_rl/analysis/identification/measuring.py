"""What recordings show directly, with no fit: where things stood, a gripper's speed, and noise."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from residual_rl.analysis.identification.estimates import Estimate, rounded
from residual_rl.analysis.identification.replays import Replays
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.layout import Layout
from residual_rl.task.randomization import Randomization, Term
from residual_rl.task.task import Task

_FIRST_READINGS = 3  # of an episode, before anything has been moved
_AT_START = 0.1  # rad or m, for a recording that has no seed to show that it begins an episode
_SHOWS = 0.2  # of a placement's change, as a change of some reading
_LEAST_PAD = 0.05  # of a placement's declared half range
_SPEED_STEPS = 2  # over which a speed is taken
_LEAST_STROKE = 0.2  # of a finger's travel
_LEVEL, _LEVEL_STEPS = 0.9, 3  # a speed is level within this share of the top, for this long
_HELD_BACK = 0.85  # of the speed that was asked for
_FEWEST_READINGS = 12
_WHITE = (0.8, 1.25)  # the noise by second differences, over that by third
_MAD_OF_A_NORMAL = 0.6745


class Measured(NamedTuple):
    """A term as it is to be written, and the estimate behind it."""

    term: Term
    estimate: Estimate


def is_placement(term: Term, task: Task) -> bool:
    """Return whether a term is an error in where something stands, which each episode has anew."""
    units = {field.name: field.unit for field in task.variables}
    return units.get(term.parameter) in ("m", "rad") and term.support[0] < 0 < term.support[1]


def with_placements(
    replays: Replays, recordings: Sequence[Recording], entries: Array
) -> list[Recording]:
    """Return the recordings, each with the `parameters` that its first tracked poses show."""
    task = replays.task
    layout = replays.task.spec.observation
    declared = replays.experiment.randomization
    terms = {name: term for name, term in declared.items() if is_placement(term, task)}
    tracked = [i for i in entries if _is_pose(layout.entries[i])]
    begun = [one for one in recordings if _begins_an_episode(one, task)]
    if not (terms and tracked and begun):
        return list(recordings)
    env = replays.simulate(terms, 1)
    parameters = env.parameter_layout

    def first_reading(seed: int | None, values: Array) -> Array:
        env.reset(np.ones(1, dtype=bool), np.array([seed or 0], dtype=np.uint64), values[None])
        return env.observation[0, tracked]

    sizes = [terms[field.name].support[1] for field in parameters.fields for _ in field.entries]
    nominal = np.zeros(parameters.size)
    moved = np.array([first_reading(0, change) for change in np.diag(sizes)])
    effects = (moved - first_reading(0, nominal)) / np.array(sizes)[:, None]
    shows = np.linalg.norm(effects, axis=1) > _SHOWS
    shown = [name for name in terms if shows[parameters[name]].all()]
    columns = parameters.indices(shown)
    if not shown or np.linalg.svdvals(effects[columns]).min() < _SHOWS / 2:
        return list(recordings)  # or two of them move the same thing the same way

    def placed(one: Recording) -> Recording:
        if not any(one is other for other in begun):
            return one
        expected = first_reading(one.seed, nominal)
        seen = _with_signs_of(expected, one.observation[:_FIRST_READINGS, tracked], tracked, layout)
        values = nominal.copy()
        values[columns] = np.linalg.lstsq(effects[columns].T, seen.mean(axis=0) - expected)[0]
        return dataclasses.replace(one, parameters={n: values[parameters[n]] for n in shown})

    return list(map(placed, recordings))


def placements(
    terms: Randomization, recordings: Sequence[Recording], margin: float
) -> dict[str, Measured]:
    """Return a range for each placement that the recordings show, a little wider than theirs."""
    found = {}
    for name, term in terms.items():
        values = np.array([one.parameters[name] for one in recordings if name in one.parameters])
        if len(values) < 2:
            continue
        low = float(values.min())
        high = float(values.max())
        # Even draws fall short of their range's ends by about the gap between two of them.
        pad = (high - low) * max(1 / (len(values) - 1), margin / 2)
        pad = max(pad, _LEAST_PAD * (term.support[1] - term.support[0]) / 2)
        written = term.between(rounded(low - pad), rounded(high + pad))
        found[name] = Measured(written, Estimate(float(values.mean()), (low, high), False))
    return found


def gripper_speed(task: Task, recordings: Sequence[Recording]) -> Estimate | None:
    """Return the fingers' top speed, as a share of the stated one, if the recordings show it.

    If they kept up with their targets, it is at least the fastest that they were asked for.
    """
    rig = task.rig()
    spec = task.spec
    strokes = []
    for finger in (joint for joint in (rig.driven if rig else ()) if joint.grips):
        command = f"position.{finger.name}"
        position = f"joint_position.{finger.name}"
        if command not in spec.action.entries or position not in spec.observation.entries:
            continue
        sent = spec.action.entries.index(command)
        seen = spec.observation.entries.index(position)
        stated_step = finger.max_speed * spec.control_period_s
        for one in recordings:
            # A finger that only trembles, or that is stopped at once, shows nothing of its speed.
            if np.ptp(one.observation[:, seen]) > _LEAST_STROKE * (finger.high - finger.low):
                asked = _steps(one.command[:, sent]).max(initial=0.0) / stated_step
                moves = _steps(one.observation[:, seen]) / stated_step
                top = moves.max(initial=0.0)
                strokes.append((asked, top, (moves > _LEVEL * top).sum()))
    fastest = max((asked for asked, _, _ in strokes), default=0.0)
    fast = [stroke for stroke in strokes if stroke[0] > fastest / 2]
    if not fast:
        return None
    asked, reached, level_steps = np.median(fast, axis=0).tolist()
    if reached > _HELD_BACK * min(asked, 1.0):
        return Estimate(1.0, (min(reached, 1.0), 1.0), False)
    # A finger that merely lags is at its fastest for a moment, and one at its limit stays there.
    return Estimate(reached, (reached, reached), False) if level_steps >= _LEVEL_STEPS else None


def noise(
    terms: Randomization, layout: Layout, recordings: Sequence[Recording], margin: float
) -> dict[str, Measured]:
    """Return a range for each term of sensor noise that has one, where the readings show theirs.

    Differences of a high order take smooth motion out of a reading, and leave its noise.
    """
    found = {}
    for name, term in terms.items():
        if term.parameter != "sensor_noise" or term.support[0] == term.support[1]:
            continue
        entries = _targets(term, layout)
        series = [one.observation[:, entries] for one in recordings]
        series = [one for one in series if len(one) >= _FEWEST_READINGS and np.isfinite(one).all()]
        if len(series) < 2:
            continue
        second, third = (np.array([_spread(one, order) for one in series]) for order in (2, 3))
        if _WHITE[0] * third.mean() < second.mean() < _WHITE[1] * third.mean():
            low, high = np.quantile(third, (0.1, 0.9)).tolist()
            written = term.between(rounded(low / (1 + margin)), rounded(high * (1 + margin)))
            found[name] = Measured(written, Estimate(float(third.mean()), (low, high), False))
    return found


def declared_noise(terms: Randomization, layout: Layout) -> Array:
    """Return the standard deviation of each entry's sensor noise, shape (entries,)."""
    variance = np.zeros(layout.size)
    for term in terms.values():
        if term.parameter == "sensor_noise":
            variance[_targets(term, layout)] += term.middle**2
    return np.sqrt(variance)


def _targets(term: Term, layout: Layout) -> Array:
    return layout.indices(layout.names if "all" in term.target else term.target)


def _spread(series: Array, order: int) -> float:
    """Return the noise of the middle entry, from the median size of differences of this order."""
    sizes = np.median(np.abs(np.diff(series, order, axis=0)), axis=0)
    return float(np.median(sizes)) / _MAD_OF_A_NORMAL / math.sqrt(math.comb(2 * order, order))


def _steps(series: Array) -> Array:
    return np.abs(series[_SPEED_STEPS:] - series[:-_SPEED_STEPS]) / _SPEED_STEPS


def _is_pose(entry: str) -> bool:
    field = entry.partition(".")[0]
    return field.endswith(("_position", "_orientation")) and field != "joint_position"


def _with_signs_of(expected: Array, seen: Array, entries: Sequence[int], layout: Layout) -> Array:
    """A tracker may give either of the two quaternions of an orientation."""
    seen = seen.copy()
    for first, index in enumerate(entries):
        if layout.entries[index].endswith(".qw"):
            turn = slice(first, first + 4)
            seen[:, turn] *= np.where(seen[:, turn] @ expected[turn] < 0, -1.0, 1.0)[:, None]
    return seen


def _begins_an_episode(recording: Recording, task: Task) -> bool:
    rig = task.rig()
    entries = task.spec.observation.entries
    if recording.seed is not None or rig is None:
        return recording.seed is not None
    first = dict(zip(entries, recording.observation[0], strict=True))
    gaps = [first.get(f"joint_position.{joint.name}", np.nan) - joint.start for joint in rig.driven]
    return bool((np.abs(gaps) < _AT_START).all())
