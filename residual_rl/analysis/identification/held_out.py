"""The figures that show how near a randomization's middle comes to recordings that no fit saw."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from residual_rl.analysis.identification.replays import Replays
from residual_rl.analysis.identification.servoed_joints import ServoedJoints
from residual_rl.analysis.identification.windows import Windows
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.layout import Layout
from residual_rl.task.randomization import Randomization

_PLOTTED_RECORDINGS = 3
_PLOTTED_ENTRIES = 4
_PLOTTED_STEPS = 250


def window_errors(
    cut: Callable[[Randomization], Windows],
    both: Mapping[str, Randomization],
    layout: Layout,
    entries: Array,
) -> dict[str, Any]:
    """Return each field's mean absolute error over short windows, under each randomization."""
    errors = {}
    for key, terms in both.items():
        windows = cut(terms)
        errors[key] = np.abs(windows.at_middle(terms) - windows.measured)
    figures = {}
    for field in layout.fields:
        own = np.intersect1d(layout.indices([field.name]), entries)
        if len(own) and np.nanstd(windows.measured[..., own], axis=(0, 1)).max() > 1e-12:
            means = {key: float(np.nanmean(error[..., own])) for key, error in errors.items()}
            figures[field.name] = {"unit": field.unit, **means}
    return figures


def open_loop_errors(
    replays: Replays,
    joints: ServoedJoints,
    both: Mapping[str, Randomization],
    recordings: Sequence[Recording],
    lag: float,
) -> dict[str, Any]:
    """Return the joints' mean absolute error over whole recordings, beside a fixed lag's."""
    from residual_rl.sim.backends.engines import fitting_batch

    recordings = recordings[: fitting_batch(replays.engine, len(recordings))]
    errors = {key: joints.open_loop_errors(replays, t, recordings) for key, t in both.items()}
    errors["fixed_lag"] = joints.lag_errors(recordings, lag)
    layout = replays.task.spec.observation
    return {
        "unit": layout.units[layout.entries[joints.positions[0]]],
        **{key: float(each.mean()) for key, each in errors.items()},
        "lag_steps": lag,
        "joints": {
            name: {key: float(each[index]) for key, each in errors.items()}
            for index, name in enumerate(joints.names)
        },
    }


def traces(
    replays: Replays,
    both: Mapping[str, Randomization],
    recordings: Sequence[Recording],
    entries: Array,
) -> dict[str, Any]:
    """Return measured and simulated motion for the report to plot."""
    spec = replays.task.spec
    shown = recordings[:_PLOTTED_RECORDINGS]
    series = dict[str, Any]()
    for key, terms in both.items():
        windows = replays.whole(terms, shown, _PLOTTED_STEPS)
        series |= {"measured": windows.measured, key: windows.at_middle(terms)}
    units = list(spec.observation.units.items())

    def rank(index: int) -> tuple[bool, float]:
        """Positions say more to the eye than speeds, and most where the fit has changed them."""
        moves = np.nanstd(windows.measured[..., index], axis=0).mean()
        changed = np.abs(series["fitted"] - series["before"])[..., index].mean()
        return "position" not in units[index][0], -min(changed, moves) / np.sqrt(moves + 1e-9)

    return {
        "period_s": spec.control_period_s,
        "recordings": [one.name for one in shown],
        "entries": {
            units[index]: {key: values[..., index].T for key, values in series.items()}
            for index in sorted(entries, key=rank)[:_PLOTTED_ENTRIES]
        },
    }
