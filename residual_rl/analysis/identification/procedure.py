"""From recordings to a fitted randomization, and the figures that show how well it fits.

What the recordings measure is taken from them first. Then come the sensors' delays, the declared
terms, and last each joint's own servo.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.analysis.identification import held_out, measuring, sensor_delays, summary
from residual_rl.analysis.identification.candidates import candidate_terms, recorded_entries
from residual_rl.analysis.identification.declared import Fit
from residual_rl.analysis.identification.estimates import (
    SEARCHED_WIDTH,
    TOP_SPEEDS,
    Estimate,
    around,
)
from residual_rl.analysis.identification.joint_targets import as_joint_targets, has_joint_targets
from residual_rl.analysis.identification.least_squares import Values
from residual_rl.analysis.identification.replays import Replays, longest_delay
from residual_rl.analysis.identification.servoed_joints import ServoedJoints
from residual_rl.analysis.identification.servos import ServoFit
from residual_rl.analysis.identification.settings import FitSettings
from residual_rl.analysis.identification.sharing import SharedTrials
from residual_rl.analysis.identification.windows import Windows, every_start, liveliest, split
from residual_rl.analysis.report import identification_page
from residual_rl.analysis.workers.pool import Pool
from residual_rl.config.experiment import Experiment
from residual_rl.config.randomization_file import write_randomization
from residual_rl.core.episode import Recording
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.progress import progress_bar
from residual_rl.storage.files import write_json, write_text
from residual_rl.task.randomization import SERVO_PARAMETERS, Randomization, Term

FORMAT_VERSION = 1
_STAGES = 4
_GOOD_ENOUGH = 1e-3  # in rad or m, which is less than the tick of a 12-bit encoder
# The share of the held-out error that each must leave at most. Servos bring tens of terms.
_SERVOS_LEAVE = 0.8
_CORRECTION_LEAVES = 0.95
_LOADS = ("payload", "mass")  # these weigh on the joints, and so are fitted again with the servos


class Identification:
    """Building one checks the settings and writes nothing."""

    def __init__(
        self, settings: FitSettings, experiment: Experiment, recordings: Sequence[Recording]
    ) -> None:
        self._settings = settings
        self._experiment = experiment
        self._declared = experiment.randomization
        task = experiment.task
        self._entries, self._unrecorded = recorded_entries(task, recordings)
        if not task.can_place and any(one.seed is None for one in recordings):
            raise UserError(
                f"an observation of {experiment.settings.name} does not show its whole state, "
                "so a recording must start from a known one; use the logs of residual_rl.rollout"
            )
        by_targets = has_joint_targets(experiment, self._entries)
        replays = Replays(experiment, settings.engine, settings.threads, by_targets)
        self._pool = Pool.local(settings.threads)
        self._replays = dataclasses.replace(replays, shared=SharedTrials(replays, self._pool))
        self._spec = self._replays.task.spec
        self._terms = candidate_terms(experiment)
        self._widest = {name: _searched(term) for name, term in self._terms.items()}
        self._sensors = sensor_delays.late_sensors(task, self._declared, self._entries)
        self._joints = ServoedJoints(self._spec, self._entries)
        self._choose_what_to_fit()

        if by_targets:
            recordings = as_joint_targets(experiment, recordings)
        recordings = measuring.with_placements(self._replays, recordings, self._entries)
        self._used, self._held_out = split(recordings, self._spec.episode_steps)
        self._windows = self._cut(self._widest, self._used)
        # What the recordings show directly, or with no help from the fitted values.
        self._measured: dict[str, Term] = {}
        self._estimates: dict[str, Estimate] = {}

    def _choose_what_to_fit(self) -> None:
        settings = self._settings
        task = self._experiment.task
        layout = self._replays.simulate(self._widest, 1).parameter_layout
        single = [
            name
            for name, term in self._terms.items()
            if len(layout.indices([name])) == 1 and term.parameter not in SERVO_PARAMETERS
        ]
        placed = [name for name, t in self._terms.items() if measuring.is_placement(t, task)]
        noisy = [name for name, t in self._declared.items() if t.parameter == "sensor_noise"]
        valid = list(dict.fromkeys([*single, *placed, *self._sensors, *noisy]))
        for name in set(settings.fit or ()) - set(valid):
            raise unknown_name("term that can be fitted", name, valid)
        self._wanted = settings.fit or valid
        # No one value of a placement suits all episodes, unless the user says that it does.
        self._fitted = [
            n for n in single if n in self._wanted and (settings.fit or n not in placed)
        ]

        has_servos = self._joints.names and task.can_place and settings.engine != "bullet"
        if settings.servos and not has_servos:
            raise UserError("servos=true needs recorded joints that take position commands")
        is_usual = settings.fit is None and not self._replays.by_targets
        self._servos = bool(
            has_servos and (is_usual if settings.servos is None else settings.servos)
        )
        if not (self._wanted or self._servos):
            raise UserError(
                "the randomization has no physical parameter or delay to fit; add a term for each"
            )

    def write(self, out: Path) -> dict[str, Any]:
        """Fit, write the randomization, fit.json and the report into `out`, and return fit.json."""
        declared = self._declared
        tried = dict[str, Any]()
        stages = _STAGES + 2 * self._servos
        with self._pool, progress_bar("fitting", stages, "stage") as bar:
            self._measure()
            estimates = self._fit_declared(bar.update)
            terms: Randomization = {**declared, **self._measured, **self._ranges(estimates)}
            if self._servos:
                terms, estimates = self._fit_servos(terms, estimates, tried, bar.update)
            bar.update(stages - bar.n)
        both = {"before": declared, "fitted": terms}
        errors = self._held_out_figures(both)
        is_all_measured = bool(self._measured) and terms == {**declared, **self._measured}
        warning = None if is_all_measured else summary.warning(errors)
        is_kept = is_all_measured or summary.beats_start(errors)
        if not is_kept:
            but = ", but for what the recordings measure" if self._measured else ""
            warning = f"{warning} So randomization.yaml has the ranges that you started with{but}."
            terms = both["fitted"] = {**declared, **self._measured}
            estimates = {}
            errors = self._held_out_figures(both)
        # From here on, every figure is that of the file.
        estimates = self._estimates | estimates
        layout = self._replays.simulate({**self._terms, **terms}, 1).parameter_layout
        units = {field.name: field.unit for field in layout.fields}
        figures: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "env": self._experiment.settings.name,
            "fitted_on": len(self._used),
            "held_out": len(self._held_out),
            **summary.described(estimates, {**self._terms, **declared}, terms, units),
            "measured": [name for name in self._measured if name not in self._sensors],
            "not_fitted": [n for n in declared if n not in estimates and n in terms],
            "replaced": [name for name in declared if name not in terms],
            "not_recorded": self._unrecorded,
            **errors,
            "tried": tried if is_kept else {},
            "kept": is_kept,
            "warning": warning,
        }
        notes = [figures["warning"] or "", *summary.term_lines(figures)]
        write_randomization(out / "randomization.yaml", terms, "\n".join(filter(None, notes)))
        write_json(out / "fit.json", figures)
        page = {**figures, "servo_table": summary.servo_table(figures)}
        traces = held_out.traces(self._replays, both, self._held_out, self._entries)
        write_text(out / "report.html", identification_page(page, traces))
        return figures

    def _measure(self) -> None:
        """Take the placements, the noise and the gripper's speed from the recordings."""
        margin = self._settings.margin
        layout = self._spec.observation
        wanted = {name: t for name, t in self._declared.items() if name in self._wanted}
        found = measuring.placements(wanted, self._used, margin)
        found |= measuring.noise(wanted, layout, self._used, margin)
        speed = measuring.gripper_speed(self._replays.task, self._used)
        for name in list(self._fitted):
            term = self._terms[name]
            if term.parameter == "gripper_speed" and speed is not None:
                self._fitted.remove(name)
                if speed.value < 1 or name in self._declared:
                    found[name] = measuring.Measured(around(term, speed, margin), speed)
        self._fitted = [name for name in self._fitted if name not in found]
        self._measured |= {name: one.term for name, one in found.items()}
        self._estimates |= {name: one.estimate for name, one in found.items()}

    def _fit_declared(self, on_stage: Callable[[], object]) -> dict[str, Estimate]:
        known = {**self._terms, **self._declared, **self._measured}
        values = {name: term.middle for name, term in known.items()}
        values |= {name: one.value for name, one in self._estimates.items()}
        fitted = {name: self._terms[name] for name in self._fitted}
        noise = measuring.declared_noise(known, self._spec.observation)
        fit = Fit(self._windows, values, fitted, self._entries, noise)
        fit.roughly()
        on_stage()
        if self._align_sensors(fit.values):
            fit.use(self._cut(self._widest, self._used))
        on_stage()
        fit.closely()
        on_stage()
        found = fit.estimates()
        on_stage()
        # A term that nobody declared is taken up only if the recordings rule out doing without it.
        return {
            name: one
            for name, one in found.items()
            if name in self._declared or fit.is_ruled_out({name: self._terms[name].middle})
        }

    def _align_sensors(self, values: Values) -> bool:
        """Find each sensor's delay, and take it out of the recordings. Return if any is late."""
        is_any_late = False
        for name, sensor in self._sensors.items():
            found = self._delay_of(sensor, values) if name in self._wanted else None
            if found is None:
                continue
            term = sensor_delays.written(sensor, found, name in self._declared)
            if term is not None:
                self._measured[name] = term
            if term is not None or name in self._declared:
                self._estimates[name] = found
            if found.interval is not None and found.interval[0] > 0:
                self._used = sensor_delays.aligned(self._used, sensor, round(found.value))
                self._held_out = sensor_delays.aligned(self._held_out, sensor, round(found.value))
                is_any_late = True
        return is_any_late

    def _delay_of(self, sensor: sensor_delays.LateSensor, values: Values) -> Estimate | None:
        """Take a delay from the recordings alone if they show it, and else by simulation."""
        layout = self._spec.observation
        period_s = self._spec.control_period_s
        used = self._used
        longest = sensor_delays.longest_tried(sensor, used, period_s)
        if longest < 2:
            return None
        if sensor.is_force and self._joints.names:
            joints = np.array([i for i in self._entries if layout.entries[i].startswith("joint_")])
            return sensor_delays.by_deflection(sensor, used, longest, joints, period_s)
        carried = sensor_delays.by_carrying(sensor, used, longest, layout)
        return carried or sensor_delays.by_simulation(sensor, used, longest, self._cover, values)

    def _ranges(self, estimates: Mapping[str, Estimate]) -> Randomization:
        return {
            name: around(self._terms[name], one, self._settings.margin)
            for name, one in estimates.items()
            if name in self._terms
        }

    def _fit_servos(
        self, terms: Randomization, found: dict[str, Estimate], tried: dict[str, Any], on_stage: Any
    ) -> tuple[Randomization, dict[str, Estimate]]:
        """Try each joint's own servo, then a learned correction. Each must prove itself."""
        settings = self._settings
        best = terms

        def error(candidate: Randomization) -> float:
            errors = self._joints.open_loop_errors(self._replays, candidate, self._held_out)
            return float(errors.mean())

        least = error(terms)
        if least < _GOOD_ENOUGH:
            return terms, found

        def challenge(name: str, candidate: Randomization, share: float) -> bool:
            nonlocal least
            after = error(candidate)
            tried[name] = {"before": least, "after": after, "kept": after < share * least}
            least = after if tried[name]["kept"] else least
            on_stage()
            return tried[name]["kept"]

        loads = {n: self._terms[n] for n in self._fitted if self._terms[n].parameter in _LOADS}
        steps = 2 * settings.windows * settings.window_steps
        fit = ServoFit(self._replays, self._joints, self._used, terms, loads, steps)
        candidate = fit.fit(settings.margin)
        again = {name: one for name, one in fit.estimates.items() if name in fit.refitted}
        candidate = {**candidate, **self._ranges(again)}
        has_servos = any(term.parameter in SERVO_PARAMETERS for term in terms.values())
        if challenge("servos", candidate, 1.0 if has_servos else _SERVOS_LEAVE):
            best = candidate
            has_servos = True
            found = {name: one for name, one in (found | fit.estimates).items() if name in best}
        if settings.correction and has_servos and least > _GOOD_ENOUGH:
            candidate = fit.corrected(best)
            if challenge("correction", candidate, _CORRECTION_LEAVES):
                best = candidate
        return best, found

    def _held_out_figures(self, both: Mapping[str, Randomization]) -> dict[str, Any]:
        def cut(terms: Randomization) -> Windows:
            return self._cut(terms, self._held_out)

        joints = self._joints
        whole = None
        # A hand's task is one of contact, in which a whole episode soon parts from its recording.
        if joints.names and (self._servos or not self._replays.by_targets):
            lag = joints.best_lag(self._used)
            whole = held_out.open_loop_errors(self._replays, joints, both, self._held_out, lag)
        short = held_out.window_errors(cut, both, self._spec.observation, self._entries)
        return {"held_out_errors": short, "open_loop_errors": whole}

    def _cover(self, recordings: Sequence[Recording]) -> Windows:
        return self._cut(self._widest, recordings, is_even=True)

    def _cut(
        self, terms: Randomization, recordings: Sequence[Recording], is_even: bool = False
    ) -> Windows:
        """Return the windows with the most motion, or an even cover of the first recordings."""
        from residual_rl.sim.backends.engines import fitting_batch

        settings = self._settings
        units = self._spec.observation.units
        most = fitting_batch(settings.engine, settings.windows)
        hidden = self._experiment.settings.hidden
        speeds = [e for e in self._unrecorded if "/" in units[e] and e.split(".")[0] not in hidden]
        if speeds or not self._experiment.task.can_place:  # only the start, at rest, is known
            return self._replays.whole(terms, recordings[:most], 10 * settings.window_steps)
        steps = min(settings.window_steps, self._spec.episode_steps - 1)
        lead = longest_delay(self._widest)
        starts = every_start(recordings, steps, lead, steps if is_even else -(-steps // 2))
        if not starts:
            raise UserError(
                f"the recordings are too short: each needs {lead + steps} of the task's steps"
            )
        if not is_even:
            starts = liveliest(recordings, starts, steps, self._entries, most)
        return self._replays.windows(terms, recordings, starts[:most], steps)


def _searched(term: Term) -> Term:
    """Return the term with the range that a fit may try."""
    is_bounded = term.parameter in (*SERVO_PARAMETERS, *TOP_SPEEDS)
    return term if is_bounded else term.widened(SEARCHED_WIDTH)
