"""How many steps later than the joints' readings each other sensor's come.

A delay of the joints' own readings cannot be told from one of the commands, and is fitted as that.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from residual_rl.analysis.identification.estimates import Estimate, is_clear
from residual_rl.analysis.identification.least_squares import Values, cauchy
from residual_rl.analysis.identification.windows import (
    BLOCK_STEPS,
    Windows,
    least_errors,
    numbered,
    typical,
)
from residual_rl.core.arrays import Array, length
from residual_rl.core.episode import Recording
from residual_rl.core.layout import Layout
from residual_rl.task.randomization import MAX_DELAY_STEPS, Randomization, Term
from residual_rl.task.task import Task, measured_fields

_LONGEST_S = 0.3  # that is tried, unless a term allows more
_LATENCY_S = 0.25  # how far back the targets reach that may explain a force
_HANDS = ("tip_position", "grip_position")
_MOVE_STEPS = 3
_LEAST_MOVE_M = 5e-4
_MOVING = 4.0  # times the noise of a move
_CARRIED = 0.25  # a carried thing's move differs from the hand's by less than this share
_JITTER_STEPS = 1  # a sensor's clock is not the loop's, so its delay is not always the same


class LateSensor(NamedTuple):
    """term: its declared one, or one that is zero.

    compared: its recorded entries. moved: those, and the joints that follow from it.
    """

    term: Term
    compared: Array
    moved: Array
    is_force: bool


def late_sensors(task: Task, terms: Randomization, recorded: Array) -> dict[str, LateSensor]:
    """Return each recorded sensor that may be late, by the name of its term."""
    layout = task.spec.observation
    rig = task.rig()
    delays = {name: term for name, term in terms.items() if term.parameter == "sensor_delay"}
    named = {target.partition(".")[0] for term in delays.values() for target in term.target}
    if rig is not None and "all" not in named:
        sensed = {sensor.field for sensor in rig.sensors}
        groups: dict[str, list[str]] = {}
        for field in measured_fields(task):
            owner = next((name for name in rig.objects if field.startswith(f"{name}_")), None)
            if field not in named and (owner or field in sensed):
                groups.setdefault(owner or field.rpartition("_")[0] or field, []).append(field)
        for owner, fields in groups.items():
            if f"{owner}_delay" not in terms:
                delays[f"{owner}_delay"] = Term("sensor_delay", "constant", tuple(fields), value=0)
    found = {}
    for name, term in delays.items():
        if any(target == "all" or target.startswith("joint_") for target in term.target):
            continue
        moved = layout.indices(term.target)
        compared = np.intersect1d(moved, recorded)
        handles = [h for h in (rig.handles if rig else ()) if f"{h.body}_position" in term.target]
        joints = [joint for handle in handles for joint in handle.joints]
        inferred = [f"joint_{kind}.{j}" for j in joints for kind in ("position", "velocity")]
        is_force = all(layout.units[layout.entries[i]] in ("N", "N m") for i in compared)
        if len(compared):
            moved = np.r_[moved, layout.indices(inferred)]
            found[name] = LateSensor(term, compared, moved, is_force)
    return found


def longest_tried(sensor: LateSensor, recordings: Sequence[Recording], period_s: float) -> int:
    """Return the most steps by which the sensor is taken to be late."""
    wanted = max(math.ceil(_LONGEST_S / period_s), int(sensor.term.support[1]) + 2)
    return min(wanted, max(len(one.command) for one in recordings) // 4, MAX_DELAY_STEPS - 1)


def aligned(
    recordings: Sequence[Recording], sensor: LateSensor, steps: int, dropped: int | None = None
) -> list[Recording]:
    """Return the recordings with a sensor's readings `steps` earlier, when they were true.

    Each loses its last `dropped` steps, by default `steps`. One that is too short is left out.
    """
    changed = []
    for one in recordings:
        kept = len(one.command) - (steps if dropped is None else dropped)
        if kept > 0:
            seen = one.observation[: kept + 1].copy()
            seen[:, sensor.moved] = one.observation[steps : steps + kept + 1, sensor.moved]
            changed.append(dataclasses.replace(one, observation=seen, command=one.command[:kept]))
    return changed


def by_simulation(
    sensor: LateSensor,
    recordings: Sequence[Recording],
    longest: int,
    cover: Callable[[Sequence[Recording]], Windows],
    values: Values,
) -> Estimate:
    """Return the delay under which the simulation best predicts the sensor.

    `cover` must choose its windows whatever they show. Otherwise a delay could win by moving the
    sensor's motion out of them.
    """
    errors = []
    for steps in range(longest + 1):
        windows = cover(aligned(recordings, sensor, steps, longest))
        errors.append(windows.errors([values])[0][..., sensor.compared])
    motion = np.nan_to_num(windows.measured - windows.start)[..., sensor.compared]
    scale = np.min([typical(one, least_errors(motion)) for one in errors], axis=0)
    costs = [np.bincount(windows.blocks, cauchy(one / scale).sum(axis=(0, 2))) for one in errors]
    found = _estimate(np.array(costs))
    if found.interval is None:
        return found
    # A contact that is softer than the model's passes for a step of delay.
    return dataclasses.replace(found, interval=(max(found.interval[0] - 1, 0), found.interval[1]))


def by_carrying(
    sensor: LateSensor, recordings: Sequence[Recording], longest: int, layout: Layout
) -> Estimate | None:
    """Return the delay at which a tracked thing moves as the hand does, if it mostly does so.

    Each of its moves is compared with the hand's of that many steps before, or with keeping still.
    """
    hands = [name for name in _HANDS if name in layout]
    tracked = [name for name in sensor.term.target if name.endswith("_position")]
    if not hands or len(tracked) != 1 or tracked[0] in hands:
        return None
    moves = []
    hand_moves = []
    blocks = []
    for number, one in enumerate(recordings):
        ends = np.arange(longest + _MOVE_STEPS, len(one.observation))
        earlier = ends - np.arange(longest + 1)[:, None]
        thing, hand = (one.observation[:, layout[name]] for name in (tracked[0], hands[0]))
        moves.append(thing[ends] - thing[ends - _MOVE_STEPS])
        hand_moves.append(hand[earlier] - hand[earlier - _MOVE_STEPS])
        blocks += [(number, step // (2 * BLOCK_STEPS)) for step in ends.tolist()]
    moved = np.concatenate(moves)
    gaps = length(moved - np.concatenate(hand_moves, axis=1))
    if not (len(moved) and np.isfinite(gaps).all()):
        return None
    sizes = length(moved)
    scale = max(float(np.quantile(sizes, 0.25)), _LEAST_MOVE_M)  # of the noise, while it rests
    is_moving = sizes > _MOVING * scale
    # As a move begins, the hand may still be taking up play or closing its grip.
    is_moving &= np.roll(is_moving, _MOVE_STEPS)
    labels = numbered(blocks)
    each = cauchy(np.minimum(gaps, sizes) / scale) * is_moving
    found = _estimate(np.array([np.bincount(labels, costs) for costs in each]))
    mismatch = gaps[round(found.value), is_moving] / sizes[is_moving]
    return found if len(mismatch) > BLOCK_STEPS and np.median(mismatch) < _CARRIED else None


def by_deflection(
    sensor: LateSensor,
    recordings: Sequence[Recording],
    longest: int,
    joints: Array,
    period_s: float,
) -> Estimate:
    """Return the delay at which a force best follows from the joints and their targets.

    A force bends the servos at once, so it is a linear function of those. That holds wherever the
    hand touches, which a simulation would have to know. `joints` are their recorded entries.
    """
    history = math.ceil(_LATENCY_S / period_s)
    inputs = []
    forces = []
    blocks = []
    for number, one in enumerate(recordings):
        now = np.arange(history, len(one.observation) - longest)
        if len(now) < BLOCK_STEPS:
            continue
        earlier = (one.command[now - back] for back in range(1, history + 1))
        state = np.hstack([one.observation[now][:, joints], *earlier])
        read = one.observation[now + np.arange(longest + 1)[:, None]][..., sensor.compared]
        # Each episode has its own bias, and its own load.
        inputs.append(state - state.mean(axis=0))
        forces.append(read - read.mean(axis=1, keepdims=True))
        blocks += [(number, step // (2 * BLOCK_STEPS)) for step in range(len(now))]
    if not inputs or len(blocks) < 4 * inputs[0].shape[1]:
        return Estimate(0.0, None, False)
    known = np.nan_to_num(np.concatenate(inputs))
    known /= known.std(axis=0) + 1e-12
    each = np.nan_to_num(np.concatenate(forces, axis=1))
    errors = np.array([read - known @ np.linalg.lstsq(known, read)[0] for read in each])
    scale = errors.std(axis=1).min(axis=0) + 1e-9
    labels = numbered(blocks)
    return _estimate(np.array([np.bincount(labels, cauchy(e / scale).sum(axis=1)) for e in errors]))


def written(sensor: LateSensor, estimate: Estimate, is_declared: bool) -> Term | None:
    """Return the term for a delay that is determined, and is declared or likely to be there.

    A few episodes may point to a long delay and still not rule out none. The range then has both.
    """
    if estimate.interval is None:
        return None
    if not (is_declared or estimate.interval[0] > 0 or estimate.value > _JITTER_STEPS):
        return None
    low, high = map(round, estimate.interval)
    ends = max(low - _JITTER_STEPS, 0), high + _JITTER_STEPS
    return Term("sensor_delay", "integer", sensor.term.target, *ends)


def _estimate(costs: Array) -> Estimate:
    """`costs` has a row for each delay, and a column for each stretch of the recordings."""
    best = int(costs.sum(axis=1).argmin())
    possible = [steps for steps, row in enumerate(costs) if not is_clear(row - costs[best])]
    longest = len(costs) - 1
    if possible[-1] == longest and possible[0] < longest / 2:
        return Estimate(float(best), None, False)
    return Estimate(float(best), (possible[0], possible[-1]), best == longest)
