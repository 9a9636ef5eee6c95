"""From recordings to a fitted randomization, and the figures that show how well it fits."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.analysis.identification import SEARCHED_WIDTH, STAGES, Axis, Estimate, Fit
from residual_rl.analysis.report import identification_page
from residual_rl.analysis.windows import Windows, window_starts
from residual_rl.config.experiment import Experiment
from residual_rl.config.randomization_file import write_randomization
from residual_rl.core.arrays import Array
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.progress import progress_bar
from residual_rl.core.settings import within
from residual_rl.core.spec import DESIRED_GOAL
from residual_rl.storage.files import write_json, write_text
from residual_rl.tasks.randomization import SENSOR_PARAMETERS, Term

FORMAT_VERSION = 1
_HELD_OUT_EVERY = 4
_PLOTTED_RECORDINGS, _PLOTTED_ENTRIES, _PLOTTED_STEPS = 3, 4, 250
_OTHER_LATENCY = "target_delay"


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitSettings:
    """conf/identify.yaml has the values and meanings."""

    logs: str | None
    columns: dict[str, Any] | str | None
    fit: tuple[str, ...] | None
    margin: float = within(0.0, 10.0)
    window_steps: int = within(2, 1000)
    windows: int = within(8, 10_000)
    engine: str
    threads: int = within(0, 4096)
    out: str | None
    overwrite: bool


class Identification:
    """Building one checks the settings and writes nothing."""

    def __init__(
        self, settings: FitSettings, experiment: Experiment, recordings: Sequence[Recording]
    ) -> None:
        self._settings, self._experiment, self._spec = settings, experiment, experiment.task.spec
        self._terms = _steady_terms(experiment)
        self._widest = {name: term.widened(SEARCHED_WIDTH) for name, term in self._terms.items()}
        self._layout = layout = self._simulate(1).parameter_layout
        single = [name for name in self._terms if len(layout.indices([name])) == 1]
        for name in set(settings.fit or ()) - set(single):
            raise unknown_name("term that can be fitted", name, single)
        self._fitted = list(dict.fromkeys(settings.fit or single))
        if not self._fitted:
            raise UserError(
                "the randomization has no physical parameter or delay to fit; add a term for each"
            )
        self._axes = {n: Axis(t, layout[n].start) for n, t in self._terms.items()}
        self._before = np.zeros(layout.size)
        for name, axis in self._axes.items():
            self._before[layout[name]] = axis.value(axis.start)

        self._used, self._held_out = _split(recordings, self._spec.episode_steps)
        observation = self._spec.observation
        given = [n for n in observation.names if n not in (*experiment.task.computed, DESIRED_GOAL)]
        recorded = np.isfinite(np.sum([one.observation[0] for one in recordings], axis=0))
        measurable = observation.indices(given)
        self._entries = measurable[recorded[measurable]]
        self._unrecorded = [observation.entries[i] for i in measurable[~recorded[measurable]]]
        if not len(self._entries):
            raise UserError("no measured entry is in every recording; leave out those that differ")
        self._lead = self._choose_lead(recordings)
        self._windows = self._cut(self._used)

    def write(self, out: Path) -> dict[str, Any]:
        """Fit, write the randomization, fit.json and the report into `out`, and return fit.json."""
        axes = [self._axes[name] for name in self._fitted]
        fit = Fit(self._windows, self._before, axes, self._entries)
        with progress_bar("fitting", STAGES, "stage") as bar:
            estimates = dict(zip(self._fitted, fit.estimates(bar.update), strict=True))
        declared = self._experiment.randomization
        estimates = {n: e for n, e in estimates.items() if n in declared or e.value}
        terms = dict(declared) | {
            name: _around(self._terms[name], one, self._settings.margin)
            for name, one in estimates.items()
            if one.interval
        }
        units = {field.name: field.unit for field in self._layout.fields}
        both = {"before": self._before, "fitted": fit.parameters()}
        figures: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "env": self._experiment.settings.name,
            "fitted_on": len(self._used),
            "held_out": len(self._held_out),
            "parameters": {
                name: {
                    **dataclasses.asdict(one),
                    "determined": one.interval is not None,
                    "unit": units[name],
                    "declared": self._terms[name].support,
                    "range": terms.get(name, self._terms[name]).support,
                }
                for name, one in estimates.items()
            },
            "not_fitted": [name for name in declared if name not in estimates],
            "not_recorded": self._unrecorded,
            "held_out_errors": self._errors(both),
        }
        notes = [f"{name}: {describe(one)}" for name, one in figures["parameters"].items()]
        write_randomization(out / "randomization.yaml", terms, "\n".join(notes))
        write_json(out / "fit.json", figures)
        write_text(out / "report.html", identification_page(figures, self._traces(both)))
        return figures

    def _simulate(self, count: int) -> Any:
        plant = dataclasses.replace(self._experiment.plant(), randomization=self._widest)
        return plant.simulate(count, self._settings.engine, self._settings.threads)

    def _choose_lead(self, recordings: Sequence[Recording]) -> int | None:
        if self._experiment.task.can_place:
            return int(sum(t.support[1] for t in self._widest.values() if t.is_count))
        if any(one.seed is None for one in recordings):
            raise UserError(
                f"an observation of {self._experiment.settings.name} does not show its whole "
                "state, "
                "so a recording must start from a known one; use the logs of residual_rl.rollout"
            )
        return None

    def _cut(self, recordings: Sequence[Recording]) -> Windows:
        from residual_rl.sim.backends.engines import fitting_batch

        settings, units = self._settings, self._spec.observation.units
        most = fitting_batch(settings.engine, settings.windows)
        hidden = self._experiment.settings.hidden
        speeds = [e for e in self._unrecorded if "/" in units[e] and e.split(".")[0] not in hidden]
        if self._lead is None or speeds:  # then only a recording's start, at rest, is known
            return self._whole(recordings[:most], 10 * settings.window_steps)
        steps = min(settings.window_steps, self._spec.episode_steps - 1)
        if not (starts := window_starts(recordings, steps, self._lead, most)):
            raise UserError(
                f"the recordings are too short: each needs {self._lead + steps} of the task's steps"
            )
        return Windows(self._simulate, recordings, starts, steps, self._lead)

    def _whole(self, recordings: Sequence[Recording], longest: int) -> Windows:
        steps = min(max(len(one.command) for one in recordings), self._spec.episode_steps, longest)
        starts = [(number, 0) for number in range(len(recordings))]
        return Windows(self._simulate, recordings, starts, steps, self._lead)

    def _errors(self, both: Mapping[str, Array]) -> dict[str, Any]:
        """Return each field's mean absolute error over the held-out windows."""
        windows, layout = self._cut(self._held_out), self._spec.observation
        errors = {
            k: np.abs(windows.simulated(values) - windows.measured) for k, values in both.items()
        }
        return {
            field.name: {
                "unit": field.unit,
                **{key: float(np.nanmean(error[..., own])) for key, error in errors.items()},
            }
            for field in layout.fields
            if len(own := np.intersect1d(layout.indices([field.name]), self._entries))
            and np.nanstd(windows.measured[..., own], axis=(0, 1)).any()
        }

    def _traces(self, both: Mapping[str, Array]) -> dict[str, Any]:
        shown = self._held_out[:_PLOTTED_RECORDINGS]
        windows, units = (
            self._whole(shown, _PLOTTED_STEPS),
            list(self._spec.observation.units.items()),
        )
        series = {"measured": windows.measured} | {k: windows.simulated(v) for k, v in both.items()}
        # Positions say more to the eye than speeds, and smooth motion more than noise.
        moves = np.nanstd(windows.measured, axis=0).mean(axis=0)
        ranked = sorted(self._entries, key=lambda i: ("position" not in units[i][0], -moves[i]))
        return {
            "period_s": self._spec.control_period_s,
            "recordings": [one.name for one in shown],
            "entries": {
                units[i]: {key: values[..., i].T for key, values in series.items()}
                for i in ranked[:_PLOTTED_ENTRIES]
            },
        }


def describe(fitted: Mapping[str, Any]) -> str:
    """Return one of fit.json's `parameters` as words."""
    unit = f" {fitted['unit']}".replace(" x", " times nominal").rstrip()
    low, high = fitted["range"]
    if not fitted["determined"]:
        return f"the recordings do not determine it, so its range stays {low:.3g} to {high:.3g}"
    limit = ""
    if fitted["at_limit"]:
        limit = ", which is the limit of the search; widen its range and fit again"
    return f"{fitted['value']:.3g}{unit}{limit}; randomized from {low:.3g} to {high:.3g}"


def _steady_terms(experiment: Experiment) -> dict[str, Term]:
    """Return the terms that hold through an episode, and change how the robot moves."""
    terms = {
        name: term
        for name, term in experiment.randomization.items()
        if term.parameter not in (*SENSOR_PARAMETERS, "push")
    }
    kinds = {term.parameter for term in terms.values()}
    if (
        "action_delay" in kinds
        and _OTHER_LATENCY not in {*kinds, *terms}
        and experiment.task.can_place
    ):
        terms[_OTHER_LATENCY] = Term(_OTHER_LATENCY, "constant", value=0)
    return terms


def _split(recordings: Sequence[Recording], steps: int) -> tuple[list[Recording], list[Recording]]:
    """Return those to fit and those held out. Long ones are cut to the length of an episode."""
    pieces = []
    for one in recordings:
        count = max(len(one.command) // steps, 2 if len(recordings) == 1 else 1)
        for rows in filter(len, np.array_split(np.arange(len(one.command)), count)):
            first, last = rows[0], rows[-1] + 1
            name = f"{one.name}, from step {first}" if first else one.name
            cut = one.observation[first : last + 1], one.command[first:last]
            pieces.append(Recording(name, *cut, None if first else one.seed))
    if len(pieces) < 2:
        raise UserError("the recording is too short to hold any of it out; record more")
    held = range(len(pieces) - 1, 0, -_HELD_OUT_EVERY)
    return [p for i, p in enumerate(pieces) if i not in held], [pieces[i] for i in sorted(held)]


def _around(term: Term, estimate: Estimate, margin: float) -> Term:
    """Return the term centred on the fit. The margin is for what the model gets wrong."""
    assert estimate.interval is not None
    value, (low, high) = estimate.value, estimate.interval
    if term.is_count:
        return term.between(round(low), round(high))
    if term.scales:
        ratio = max(value / low, high / value, 1 + margin)
        low, high = value / ratio, value * ratio
    else:
        reach = max(value - low, high - value, margin * abs(value))
        low, high = max(value - reach, 0 if term.support[0] >= 0 else -np.inf), value + reach
    return term.between(float(f"{low:.4g}"), float(f"{high:.4g}"))
