"""From recordings to a fitted randomization, and the figures that show how well it fits."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from residual_rl.analysis import fit_summary
from residual_rl.analysis.identification import SEARCHED_WIDTH, STAGES, Axis, Estimate, Fit, around
from residual_rl.analysis.replays import (
    Replays,
    ServoedJoints,
    declared_noise,
    longest_delay,
    steady,
)
from residual_rl.analysis.report import identification_page
from residual_rl.analysis.servo_fitting import ServoFit
from residual_rl.analysis.windows import Windows, split, window_starts
from residual_rl.config.experiment import Experiment
from residual_rl.config.randomization_file import write_randomization
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.progress import progress_bar
from residual_rl.core.settings import within
from residual_rl.storage.files import write_json, write_text
from residual_rl.task.randomization import SERVO_PARAMETERS, Randomization, Term
from residual_rl.task.task import measured_fields

FORMAT_VERSION = 1
_PLOTTED_RECORDINGS, _PLOTTED_ENTRIES, _PLOTTED_STEPS = 3, 4, 250
_OTHER_LATENCY = "target_delay"
_GOOD_ENOUGH = 1e-3  # in rad or m, which is less than the tick of a 12-bit encoder
# The share of the held-out error that each must leave at most. Servos bring tens of terms.
_SERVOS_LEAVE, _CORRECTION_LEAVES = 0.8, 0.95


@dataclasses.dataclass(frozen=True, kw_only=True)
class FitSettings:
    """conf/identify.yaml has the values and meanings."""

    logs: str | None
    columns: dict[str, Any] | str | None
    calibration: str | None = None
    units: Literal["degrees", "percent"] | None = None
    max_relative_target: float | None = within(0.0, default=None)
    fit: tuple[str, ...] | None
    servos: bool | None = None
    correction: bool = True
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
        self._replays = Replays(experiment, settings.engine, settings.threads)
        self._terms = _candidates(experiment)
        self._widest = {
            name: term if term.parameter in SERVO_PARAMETERS else term.widened(SEARCHED_WIDTH)
            for name, term in self._terms.items()
        }
        self._layout = layout = self._replays.simulate(self._widest, 1).parameter_layout
        single = [
            name
            for name, term in self._terms.items()
            if len(layout.indices([name])) == 1 and term.parameter not in SERVO_PARAMETERS
        ]
        for name in set(settings.fit or ()) - set(single):
            raise unknown_name("term that can be fitted", name, single)
        self._fitted = list(dict.fromkeys(settings.fit or single))

        self._used, self._held_out = split(recordings, self._spec.episode_steps)
        observation = self._spec.observation
        given = [n for n in measured_fields(experiment.task) if not n.startswith("desired_")]
        recorded = np.isfinite(np.sum([one.observation[0] for one in recordings], axis=0))
        measurable = observation.indices(given)
        self._entries = measurable[recorded[measurable]]
        self._unrecorded = [observation.entries[i] for i in measurable[~recorded[measurable]]]
        if not len(self._entries):
            raise UserError("no measured entry is in every recording; leave out those that differ")
        if not experiment.task.can_place and any(one.seed is None for one in recordings):
            raise UserError(
                f"an observation of {experiment.settings.name} does not show its whole state, "
                "so a recording must start from a known one; use the logs of residual_rl.rollout"
            )
        self._joints = ServoedJoints(self._spec, self._entries)
        has_servos = (
            self._joints.names and experiment.task.can_place and settings.engine != "bullet"
        )
        if settings.servos and not has_servos:
            raise UserError("servos=true needs recorded joints that take position commands")
        wanted = settings.fit is None if settings.servos is None else settings.servos
        self._servos = bool(has_servos and wanted)
        if not (self._fitted or self._servos):
            raise UserError(
                "the randomization has no physical parameter or delay to fit; add a term for each"
            )
        self._windows = self._cut(self._widest, self._used, longest_delay(self._widest))

    def write(self, out: Path) -> dict[str, Any]:
        """Fit, write the randomization, fit.json and the report into `out`, and return fit.json."""
        declared, tried = self._experiment.randomization, dict[str, Any]()
        stages = STAGES + 2 * self._servos
        with progress_bar("fitting", stages, "stage") as bar:
            estimates = self._fit_declared(bar.update)
            terms: Randomization = {**declared, **self._ranges(estimates)}
            if self._servos:
                terms, estimates = self._fit_servos(terms, estimates, tried, bar.update)
            bar.update(stages - bar.n)
        both = {"before": declared, "fitted": terms}
        errors = self._held_out_figures(both)
        warning = fit_summary.warning(errors)
        is_kept = fit_summary.beats_start(errors)
        if not is_kept:
            warning = f"{warning} So randomization.yaml has the ranges that you started with."
            terms = both["fitted"] = declared
            estimates = {}
            errors = self._held_out_figures(both)
        # From here on, every figure is that of the file.
        layout = self._replays.simulate({**self._terms, **terms}, 1).parameter_layout
        units = {field.name: field.unit for field in layout.fields}
        figures: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "env": self._experiment.settings.name,
            "fitted_on": len(self._used),
            "held_out": len(self._held_out),
            **fit_summary.described(estimates, {**self._terms, **declared}, terms, units),
            "not_fitted": [n for n in declared if n not in estimates and n in terms],
            "replaced": [name for name in declared if name not in terms],
            "not_recorded": self._unrecorded,
            **errors,
            "tried": tried if is_kept else {},
            "kept": is_kept,
            "warning": warning,
        }
        notes = [figures["warning"] or "", *fit_summary.term_lines(figures)]
        write_randomization(out / "randomization.yaml", terms, "\n".join(filter(None, notes)))
        write_json(out / "fit.json", figures)
        page = {**figures, "servo_table": fit_summary.servo_table(figures)}
        write_text(out / "report.html", identification_page(page, self._traces(both)))
        return figures

    def _held_out_figures(self, both: Mapping[str, Randomization]) -> dict[str, Any]:
        return {
            "held_out_errors": self._errors(both),
            "open_loop_errors": self._open_loop_errors(both),
        }

    def _fit_declared(self, on_stage: Any) -> dict[str, Estimate]:
        if not self._fitted:
            return {}
        axes = [Axis(self._terms[name], self._layout[name].start) for name in self._fitted]
        middles = self._windows.row({name: term.middle for name, term in self._terms.items()})
        noise = declared_noise(self._experiment.randomization, self._spec.observation)
        found = Fit(self._windows, middles, axes, self._entries, noise).estimates(on_stage)
        return {
            name: one
            for name, one in zip(self._fitted, found, strict=True)
            if name in self._experiment.randomization or one.value
        }

    def _ranges(self, estimates: Mapping[str, Estimate]) -> Randomization:
        margin, declared = self._settings.margin, self._experiment.randomization
        return {
            name: around(self._terms[name], one, margin)
            for name, one in estimates.items()
            if name in self._terms and (name in declared or one.interval)
        }

    def _fit_servos(
        self, terms: Randomization, found: dict[str, Estimate], tried: dict[str, Any], on_stage: Any
    ) -> tuple[Randomization, dict[str, Estimate]]:
        """Try each joint's own servo, then a learned correction. Each must prove itself."""
        settings, best = self._settings, terms

        def error(candidate: Randomization) -> float:
            errors = self._joints.open_loop_errors(self._replays, candidate, self._held_out)
            return float(errors.mean())

        def challenge(name: str, candidate: Randomization, share: float) -> bool:
            before, after = error(best), error(candidate)
            tried[name] = {"before": before, "after": after, "kept": after < share * before}
            on_stage()
            return tried[name]["kept"]

        if error(terms) < _GOOD_ENOUGH:
            return terms, found
        refitted = {n: self._terms[n] for n in self._fitted if not self._terms[n].is_count}
        steps = 2 * settings.windows * settings.window_steps
        fit = ServoFit(self._replays, self._joints, self._used, terms, refitted, steps)
        candidate = fit.fit(settings.margin)
        again = {name: one for name, one in fit.estimates.items() if name in fit.refitted}
        candidate = {**candidate, **self._ranges(again)}
        has_servos = any(term.parameter in SERVO_PARAMETERS for term in terms.values())
        if challenge("servos", candidate, 1.0 if has_servos else _SERVOS_LEAVE):
            best, has_servos = candidate, True
            found = {name: one for name, one in (found | fit.estimates).items() if name in best}
        if settings.correction and has_servos and error(best) > _GOOD_ENOUGH:
            candidate = fit.corrected(best)
            if challenge("correction", candidate, _CORRECTION_LEAVES):
                best = candidate
        return best, found

    def _cut(self, terms: Randomization, recordings: Sequence[Recording], lead: int) -> Windows:
        from residual_rl.sim.backends.engines import fitting_batch

        settings, units = self._settings, self._spec.observation.units
        most = fitting_batch(settings.engine, settings.windows)
        hidden = self._experiment.settings.hidden
        speeds = [e for e in self._unrecorded if "/" in units[e] and e.split(".")[0] not in hidden]
        if speeds or not self._experiment.task.can_place:  # only the start, at rest, is known
            return self._replays.whole(terms, recordings[:most], 10 * settings.window_steps)
        steps = min(settings.window_steps, self._spec.episode_steps - 1)
        if not (starts := window_starts(recordings, steps, lead, most)):
            raise UserError(
                f"the recordings are too short: each needs {lead + steps} of the task's steps"
            )
        return self._replays.windows(terms, recordings, starts, steps)

    def _errors(self, both: Mapping[str, Randomization]) -> dict[str, Any]:
        """Return each field's mean absolute error over the held-out windows."""
        layout, errors = self._spec.observation, {}
        for key, terms in both.items():
            windows = self._cut(terms, self._held_out, longest_delay(self._widest))
            errors[key] = np.abs(windows.at_middle(terms) - windows.measured)
        return {
            field.name: {
                "unit": field.unit,
                **{key: float(np.nanmean(error[..., own])) for key, error in errors.items()},
            }
            for field in layout.fields
            if len(own := np.intersect1d(layout.indices([field.name]), self._entries))
            and np.nanstd(windows.measured[..., own], axis=(0, 1)).any()
        }

    def _open_loop_errors(self, both: Mapping[str, Randomization]) -> dict[str, Any] | None:
        """Return the joints' mean absolute error over whole held-out recordings."""
        from residual_rl.sim.backends.engines import fitting_batch

        if not (joints := self._joints).names:
            return None
        held_out = self._held_out[: fitting_batch(self._settings.engine, len(self._held_out))]
        errors = {k: joints.open_loop_errors(self._replays, t, held_out) for k, t in both.items()}
        errors["fixed_lag"] = joints.lag_errors(held_out, lag := joints.best_lag(self._used))
        layout = self._spec.observation
        return {
            "unit": layout.units[layout.entries[joints.positions[0]]],
            **{key: float(each.mean()) for key, each in errors.items()},
            "lag_steps": lag,
            "joints": {
                name: {key: float(each[index]) for key, each in errors.items()}
                for index, name in enumerate(joints.names)
            },
        }

    def _traces(self, both: Mapping[str, Randomization]) -> dict[str, Any]:
        shown, series = self._held_out[:_PLOTTED_RECORDINGS], dict[str, Any]()
        for key, terms in both.items():
            windows = self._replays.whole(terms, shown, _PLOTTED_STEPS)
            series |= {"measured": windows.measured, key: windows.at_middle(terms)}
        units = list(self._spec.observation.units.items())
        # Positions say more to the eye than speeds, and smooth motion more than noise.
        moves = {i: np.nanstd(windows.measured[..., i], axis=0).mean() for i in self._entries}
        ranked = sorted(self._entries, key=lambda i: ("position" not in units[i][0], -moves[i]))
        return {
            "period_s": self._spec.control_period_s,
            "recordings": [one.name for one in shown],
            "entries": {
                units[i]: {key: values[..., i].T for key, values in series.items()}
                for i in ranked[:_PLOTTED_ENTRIES]
            },
        }


def _candidates(experiment: Experiment) -> dict[str, Term]:
    """Return the terms that might be fitted. One kind of latency may really be the other."""
    terms = dict(steady(experiment.randomization))
    kinds = {term.parameter for term in terms.values()}
    is_missing = "action_delay" in kinds and _OTHER_LATENCY not in {*kinds, *terms}
    if is_missing and experiment.task.can_place:
        terms[_OTHER_LATENCY] = Term(_OTHER_LATENCY, "constant", value=0)
    return terms
