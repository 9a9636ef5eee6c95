"""Fits each joint's own servo, and one delay, to stretches of recorded motion.

The terms come from the model, so nobody declares them. As in PACE, the fit is to joint
positions alone, under the recorded commands.
"""

import dataclasses
import math
import re
from collections.abc import Sequence

import numpy as np

from residual_rl.analysis.identification.estimates import Estimate, rounded
from residual_rl.analysis.identification.joint_fit import AT_ONCE, JointFit
from residual_rl.analysis.identification.least_squares import Unknown
from residual_rl.analysis.identification.replays import Replays, steady
from residual_rl.analysis.identification.servoed_joints import ServoedJoints
from residual_rl.analysis.identification.windows import every_start, liveliest
from residual_rl.core.episode import Recording
from residual_rl.task.randomization import (
    CORRECTION_WEIGHTS,
    OF_EACH_DRIVE,
    SERVO_PARAMETERS,
    Randomization,
    Term,
)

_WINDOW_S, _LONGEST_DELAY_S = 1.5, 0.4  # friction and sag take a second or so to show
_COMPENSATION = "gravity_compensation"
_REPLACED = (
    *("gain", "damping", "joint_friction", "joint_inertia", "servo_stiffness", "servo_lag"),
    *("lag_ratio", *OF_EACH_DRIVE, "action_delay", "target_delay", _COMPENSATION),
)
_LIMITS = ("speed_limit", "torque_limit")
_NO_LIMIT = 1e6
_TRIED_LIMITS = (0.45, 0.6, 0.75, 0.9)  # shares of the most that the recordings ask for
_CLEAR_GAIN = 0.02  # in a joint's mean cost, for a limit to be taken up
# A recording shows the delay of the loop that made it. The one that runs the policy reads and
# writes at other moments, and a policy tuned to one exact delay shakes under another.
_LOOP_JITTER_STEPS = 0.5
_SEARCHED_RATIO = 1000.0
_SMALL_RAD = 0.02
_METRES_PER_RAD = 0.25
_WIDEST, _DETERMINED = 0.7, 0.5  # reaches, as logarithms of a ratio or in an unknown's sizes


class ServoFit:
    """Args:
    joints: those to fit.
    start: the randomization from which the fit starts. Its other terms stay beside the servos'.
    refitted: those of its other terms that are fitted again, together with the servos.
    steps: about how many recorded steps to use; those with the most motion.

    Attributes:
        delay: the name of the delay's term.
        refitted: the names of the other terms that are fitted again. Their ranges are left as
            they are, for the caller to set from `estimates`.
    """

    def __init__(
        self,
        replays: Replays,
        joints: ServoedJoints,
        recordings: Sequence[Recording],
        start: Randomization,
        refitted: Randomization,
        steps: int,
    ) -> None:
        self._replays = replays
        self._joints = joints
        self._recordings = recordings
        period_s = replays.task.spec.control_period_s
        self._steps = min(round(_WINDOW_S / period_s), max(len(r.command) for r in recordings))
        starts = every_start(recordings, self._steps, 0, self._steps)
        most = max(steps // self._steps, 2)
        self._starts = liveliest(recordings, starts, self._steps, joints.positions, most)
        # A grip's force is a term of its own then, which a finger's fitted gain would change.
        keeps_grip = any(term.parameter == "gripper_force" for term in start.values())
        rig = replays.task.rig()
        fingers = [joint.name for joint in (rig.joints if rig else ()) if joint.grips]
        self._names = [name for name in joints.names if not (keeps_grip and name in fingers)]
        self._others = {n: t for n, t in start.items() if not self._replaces(t)}
        delays = {n: t for n, t in steady(start).items() if t.parameter.endswith("_delay")}
        self.delay = next(iter(delays), _free_name("delay", self._others))
        longest = max(_LONGEST_DELAY_S / period_s, sum(t.support[1] for t in delays.values()))
        self._terms = {self.delay: Term("target_delay", "uniform", (), 0.0, longest)}
        self._unknowns = {
            self.delay: Unknown(sum(t.middle for t in delays.values()), 0, longest, 2)
        }
        self._describe_servos(start)
        self.refitted = [name for name in refitted if name in self._others]
        for name in self.refitted:
            unknown = Unknown.of(refitted[name])
            middle = start[name].middle
            low = min(unknown.low, middle)
            high = max(unknown.high, middle)
            self._unknowns[name] = Unknown(middle, low, high, unknown.size)
        self._solver = self._solving({n: one.start for n, one in self._unknowns.items()})
        self._limited: list[str] = []
        self.estimates: dict[str, Estimate] = {}

    def fit(self, margin: float) -> Randomization:
        """Return the whole randomization, with a term for each servo value that counts."""
        solver = self._solver
        if _COMPENSATION in self._terms:  # a robot has it or not, and its other values follow
            start = solver.values
            fits = []
            for share in (1.0, 0.0):
                solver.values = start | {_COMPENSATION: share}
                solver.descend(self._smooth(), 6)
                fits.append((solver.misfit(), solver.values))
            solver.values = min(fits, key=lambda fit: fit[0])[1]
        solver.descend(self._smooth(), 15)
        self._find_limits()
        solver.descend(self._smooth(), 6 if self._limited else 0)
        terms = dict(self._others)
        for name, (alone, together) in solver.reaches(self._smooth()).items():
            unknown = self._unknowns[name]
            value = solver.values[name]
            interval = unknown.moved(value, -together), unknown.moved(value, together)
            at_limit = value == unknown.high or value == unknown.low != 0
            self.estimates[name] = Estimate(
                value, interval if together < _DETERMINED else None, at_limit
            )
            if name not in self.refitted and (term := self._around(name, alone, margin)):
                terms[name] = term
        if solver.values.get(_COMPENSATION) == 0:
            terms[_COMPENSATION] = self._terms[_COMPENSATION].fixed_at(0.0)
        return terms

    def corrected(self, terms: Randomization) -> Randomization:
        """Return the terms with a learned correction of each joint's target, fitted on top."""
        basis = {
            (joint, number): Term("servo_correction", "constant", (joint,), value=0.0, weights=unit)
            for joint in self._names
            for number, unit in enumerate(map(tuple, np.eye(CORRECTION_WEIGHTS)))
        }
        probes = {f"{joint} {number}": term for (joint, number), term in basis.items()}
        unknowns = {
            name: Unknown(0.0, -5 * small, 5 * small, small / 2, self._entry(term.target[0]))
            for name, term in probes.items()
            for small in [self._small[term.target[0]]]
        }
        everything = {**steady(terms), **probes}
        windows = self._replays.windows(
            everything, self._recordings, self._starts, self._steps, AT_ONCE
        )
        middles = {name: term.middle for name, term in everything.items()}
        solver = JointFit(windows, self._joints.positions, middles)
        solver.descend(unknowns, 6)
        learned = dict(terms)
        for joint in self._names:
            weights = (round(solver.values[f"{joint} {n}"], 5) for n in range(CORRECTION_WEIGHTS))
            term = Term("servo_correction", "uniform", (joint,), 0.5, 1.5, weights=tuple(weights))
            learned[_term_name("servo_correction", joint, learned)] = term
        return learned

    def _entry(self, joint: str) -> int:
        return self._joints.names.index(joint)

    def _replaces(self, term: Term) -> bool:
        own = all(target in ("all", *self._joints.names) for target in term.target)
        return own and term.parameter in (*SERVO_PARAMETERS, *_REPLACED)

    def _describe_servos(self, start: Randomization) -> None:
        """Each value starts where the model has it, with `start` at the middle of its ranges."""
        from residual_rl.sim.servos import Servos

        windows = self._replays.whole(start, self._recordings[:1], 1)
        windows.at_middle(start)
        engine = windows.engine
        self._small = {}
        servos = engine.servos or Servos(engine)
        present = {name: servos.present(name) for name in SERVO_PARAMETERS if "corr" not in name}
        rig = self._replays.task.rig()
        sliding = [joint.name for joint in (rig.joints if rig else ()) if joint.unit == "m"]
        for joint in self._names:
            now = {name: float(row[servos.names.index(joint)]) for name, row in present.items()}
            small = self._small[joint] = _SMALL_RAD * (_METRES_PER_RAD if joint in sliding else 1)
            for parameter, unknown in _unknowns(now, small).items():
                name = _term_name(parameter, joint, {**self._others, **self._terms})
                self._terms[name] = Term(parameter, "constant", (joint,), value=unknown.start)
                self._unknowns[name] = dataclasses.replace(unknown, entry=self._entry(joint))
        if engine.model.body_gravcomp.any():
            self._terms[_COMPENSATION] = Term(_COMPENSATION, "constant", ("all",), value=1.0)

    def _solving(self, values: dict[str, float]) -> JointFit:
        terms = {**steady(self._others), **self._terms}
        windows = self._replays.windows(terms, self._recordings, self._starts, self._steps, AT_ONCE)
        middles = {name: term.middle for name, term in terms.items()}
        return JointFit(windows, self._joints.positions, middles | values)

    def _smooth(self) -> dict[str, Unknown]:
        """A limit has no slope until the motion reaches it."""
        return {
            name: unknown
            for name, unknown in self._unknowns.items()
            if name in (*self.refitted, *self._limited)
            or self._terms[name].parameter not in _LIMITS
        }

    def _find_limits(self) -> None:
        """Try each limit a little under what the motion asks for, and keep it if it is clear."""
        solver = self._solver
        joints = self._joints
        period_s = self._replays.experiment.task.spec.control_period_s
        moves = [np.diff(one.command[:, joints.commands], axis=0) for one in self._recordings]
        leads = [
            r.command[:, joints.commands] - r.observation[1:, joints.positions]
            for r in self._recordings
        ]
        fastest, furthest = (np.nanmax(np.abs(np.concatenate(p)), axis=0) for p in (moves, leads))
        names = {(t.parameter, *t.target): name for name, t in self._terms.items()}
        for parameter in _LIMITS:
            asked = {}
            for joint in self._names:
                most = fastest[self._entry(joint)] / period_s
                if parameter == "torque_limit":
                    most = furthest[self._entry(joint)] * solver.values[names["servo_gain", joint]]
                asked[names[parameter, joint]] = most
            trials = [{n: max(s * most, 1e-6) for n, most in asked.items()} for s in _TRIED_LIMITS]
            costs = solver.costs(trials)
            for name in asked:
                own = costs[:, self._unknowns[name].entry]
                value = trials[int(own.argmin())][name]
                if own.min() < -_CLEAR_GAIN:
                    solver.values[name] = value
                    self._unknowns[name] = dataclasses.replace(self._unknowns[name], start=value)
                    self._limited.append(name)
                elif solver.values[name] < trials[-1][name]:
                    self._limited.append(name)  # the limit that it began with is reached

    def _around(self, name: str, reach: float, margin: float) -> Term | None:
        """Return the term centred on the fit, or None if it is as good as absent."""
        unknown = self._unknowns[name]
        value = self._solver.values[name]
        term = self._terms[name]
        reach = min(reach, _WIDEST)
        if unknown.size is None:
            ratio = max(math.exp(reach), 1 + margin)
            kind = "log_uniform"
            low = value / ratio
            high = value * ratio
        else:
            reach = max(reach * unknown.size, margin * abs(value))
            reach = max(reach, _LOOP_JITTER_STEPS * (name == self.delay))
            if unknown.low == 0:
                if value < reach / 10 and name != self.delay:
                    return None
                reach = min(reach, value)
            kind = "uniform"
            low = value - reach
            high = value + reach
        return Term(term.parameter, kind, term.target, rounded(low), rounded(high))  # type: ignore[arg-type]


def _unknowns(now: dict[str, float], small: float) -> dict[str, Unknown]:
    """Return a servo's unknowns from its present values. `small` is a small change of position."""
    gain = now["servo_gain"]

    def by_ratio(parameter: str, least: float) -> Unknown:
        start = min(max(now[parameter], least), _NO_LIMIT)
        return Unknown(start, start / _SEARCHED_RATIO, start * _SEARCHED_RATIO)

    return {
        "servo_gain": by_ratio("servo_gain", 0.0),
        "servo_damping": by_ratio("servo_damping", gain * 1e-3),
        "rotor_inertia": by_ratio("rotor_inertia", gain * 1e-5),
        "dry_friction": by_ratio("dry_friction", gain * small / 100),
        "load_friction": Unknown(now["load_friction"], 0.0, 0.9, 0.3),
        "backlash": Unknown(now["backlash"], 0.0, 10 * small, small),
        "servo_offset": Unknown(now["servo_offset"], -10 * small, 10 * small, small),
        **{name: Unknown(min(now[name], _NO_LIMIT), 1e-6, _NO_LIMIT) for name in _LIMITS},
    }


def _term_name(parameter: str, joint: str, taken: Randomization) -> str:
    plain = re.sub(r"\W", "_", joint, flags=re.ASCII)
    return _free_name(f"{parameter.removeprefix('servo_')}_{plain}", taken)


def _free_name(name: str, taken: Randomization) -> str:
    return _free_name(f"{name}_", taken) if name in taken else name
