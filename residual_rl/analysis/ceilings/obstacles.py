"""The things that may make a policy fail, each as the same trial with that one thing removed."""

import copy
import dataclasses
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from residual_rl.analysis.playing import AT_BOUND, Wave, play_rows
from residual_rl.analysis.scoring import Contender
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Actor
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.sim.servos import Servos
from residual_rl.task.randomization import DELAYS_IN_STEPS, Term
from residual_rl.task.task import measured_fields

MORE_TIME = "twice the time"
MORE_ROOM = "twice the bound"
_DELAYS = (*DELAYS_IN_STEPS, "target_ramp")
_SENSOR_ERRORS = {"sensor_bias": "bias", "sensor_noise": "noise", "sensor_dropout": "dropout"}
_MOST_SINGLE_TERMS = 12  # more are tried together, by parameter
_UNLIMITED = 1000.0  # as a share of a joint's speed, and as a lead in radians
_NEAR_BOUND = 0.7
_ROUNDING = 1e-6
_PROBES = 4


@dataclass(frozen=True)
class Trial:
    """A policy in a simulation. `exact` names the observation fields that it reads truly."""

    experiment: Experiment
    policy: Contender
    exact: tuple[str, ...] = ()

    def simulate(self, count: int, engine: str, threads: int) -> BatchEnv:
        """Return a batch of up to `count` simulations."""
        env = self.experiment.simulate_for_scoring(count, engine, threads)
        env.exact = env.spec.observation.indices(self.exact)
        return env

    def changed(self, **fields: object) -> "Trial":
        """Return the trial with these fields of its experiment replaced."""
        experiment = dataclasses.replace(self.experiment, **fields)  # type: ignore[arg-type]
        return dataclasses.replace(self, experiment=experiment)

    def without(self, names: Collection[str]) -> "Trial":
        """Return the trial without these terms of its randomization. The others draw as before."""
        terms = self.experiment.randomization
        return self.changed(randomization={n: t for n, t in terms.items() if n not in names})

    def guarded(self, **limits: float) -> "Trial":
        """Return the trial with these settings of `env.guards`."""
        return dataclasses.replace(self, experiment=self.experiment.with_guards(**limits))


@dataclass(frozen=True)
class Obstacle:
    """Something that may make episodes fail.

    Attributes:
        name: of its removal, and unlike any other's. It completes "they succeed with ...".
        cause: completes "... is the limit".
        advice: the next thing to try, if it is the limit.
        removed: the trial without it.
        parts: narrower obstacles that it is made of.
    """

    name: str
    cause: str
    advice: str
    removed: Trial
    parts: Sequence["Obstacle"] = ()


def obstacles(trial: Trial, seeds: Array, engine: str) -> list[Obstacle]:
    """Return those that this trial has. `seeds` are of some episodes that fail.

    Removing a later one can make up for an earlier one: more time makes up for a weak motor, and
    a true reading is also a prompt one. So of two that do as well, the earlier is the cause.
    """
    env = trial.simulate(min(len(seeds), _PROBES), engine, 1)
    torques = _torque_limits(env)  # before any episode has drawn its own
    return [
        *_delay(trial),
        *_readings(trial, _erring_fields(env, trial.policy, seeds)),
        *_physics(trial),
        *_torque(trial, torques),
        *_time(trial),
        *(_speed(trial) if env.joints else ()),
        *_bound(trial),
    ]


def _active_terms(trial: Trial) -> dict[str, Term]:
    """Return the terms that do something. A friction of zero does, but a delay of zero does not."""
    return {
        name: term
        for name, term in trial.experiment.randomization.items()
        if any(term.support) or term.parameter not in (*_DELAYS, *_SENSOR_ERRORS)
    }


def _delay(trial: Trial) -> Iterator[Obstacle]:
    names = [name for name, term in _active_terms(trial).items() if term.parameter in _DELAYS]
    advice = (
        "Measure your robot's latency with identify, and narrow the range if it is less. "
        "Otherwise shorten the latency, or let the controller move more slowly."
    )
    parts = [
        Obstacle(f"no delay from randomization.{name}", "that delay", advice, trial.without([name]))
        for name in names
    ]
    if names:
        yield Obstacle("no delay", "the delay", advice, trial.without(names), _several(parts))


def _erring_fields(env: BatchEnv, policy: Contender, seeds: Array) -> list[str]:
    """Return the measured fields that differ from the truth, whatever makes them differ."""
    wave = Wave(policy.controller_spec, policy.actor, seeds[: env.count], traced=True)
    series = play_rows(env, wave, wave.rows).series
    errs = (np.abs(series["observation"] - series["truth"]) > _ROUNDING).any(axis=(0, 1))
    return [name for name in measured_fields(env.task) if errs[env.spec.observation[name]].any()]


def _readings(trial: Trial, fields: Sequence[str]) -> Iterator[Obstacle]:
    parts = [_reading(trial, field) for field in fields]
    if len(parts) == 1:
        yield dataclasses.replace(parts[0], name="true readings", parts=parts)
    elif parts:
        advice = "Calibrate or filter the sensors, or widen what the task counts as a success."
        exact = dataclasses.replace(trial, exact=tuple(fields))
        yield Obstacle("true readings", "the sensors' error", advice, exact, parts)


def _reading(trial: Trial, field: str) -> Obstacle:
    terms = defaultdict(list)
    for name, term in _active_terms(trial).items():
        targets = {target.partition(".")[0] for target in term.target}
        if term.parameter in _SENSOR_ERRORS and targets & {field, "all"}:
            terms[_SENSOR_ERRORS[term.parameter]].append(name)
    advice = {
        "bias": f"Calibrate the sensor of {field}, or let the controller find the place by touch.",
        "noise": f"Filter {field} or use a better sensor, and check its noise against your own.",
        "dropout": f"Make the readings of {field} arrive more reliably.",
        "error": f"Measure {field} better, or let the controller depend less on it.",
    }
    parts = [
        Obstacle(
            f"no {kind} in {field}", f"that sensor's {kind}", advice[kind], trial.without(names)
        )
        for kind, names in terms.items()
    ]
    kind = next(iter(terms)) if len(terms) == 1 else "error"
    exact = dataclasses.replace(trial, exact=(field,))
    name = f"an exact reading of {field}"
    return Obstacle(name, f"that sensor's {kind}", advice[kind], exact, _several(parts))


def _physics(trial: Trial) -> Iterator[Obstacle]:
    terms = {
        name: term
        for name, term in trial.experiment.randomization.items()
        if term.parameter not in (*_DELAYS, *_SENSOR_ERRORS)
    }
    groups = defaultdict(list)
    for name, term in terms.items():
        groups[name if len(terms) <= _MOST_SINGLE_TERMS else term.parameter].append(name)
    advice = (
        "If your robot never meets the worst of {}, narrow the randomization and train again. "
        "If it does, the controller or the hardware must change to cope."
    )
    parts = [
        Obstacle(
            f"nominal physics for {group}",
            _physical_cause(group, terms[names[0]]),
            advice.format(group),
            trial.without(names),
        )
        for group, names in groups.items()
    ]
    if terms:
        cause = "the range of the physics"
        removed = trial.without(terms)
        yield Obstacle("nominal physics", cause, advice.format("these ranges"), removed, parts)


def _physical_cause(name: str, term: Term) -> str:
    is_weaker = term.parameter == "gain" and term.middle < 1
    return "a weak motor" if is_weaker or term.parameter == "torque_limit" else f"the drawn {name}"


def _torque_limits(env: BatchEnv) -> dict[str, float]:
    """Return the model's limit for each joint whose position servo has one."""
    if "torque_limit" in env.engine.lacks or not env.task.has_servos:
        return {}
    servos = Servos(env.engine)
    limits = zip(servos.names, servos.present("torque_limit").tolist(), strict=True)
    return {name: limit for name, limit in limits if name and np.isfinite(limit)}


def _torque(trial: Trial, limits: dict[str, float]) -> Iterator[Obstacle]:
    terms = {
        f"twice the torque of {joint}": Term("torque_limit", "constant", (joint,), value=2 * limit)
        for joint, limit in limits.items()
    }
    for name, term in trial.experiment.randomization.items():  # later, so these replace those
        low, high = term.support
        terms[name] = term.between(2 * low, 2 * high) if term.parameter == "torque_limit" else term
    advice = "Check the model's torque limits against the maker's, and lighten the load."
    if limits:
        yield Obstacle(
            "twice the torque", "a weak motor", advice, trial.changed(randomization=terms)
        )


def _speed(trial: Trial) -> Iterator[Obstacle]:
    advice = "Raise env.guards.{} as far as is safe on your robot, and train again."
    parts = [
        Obstacle(
            "the joints' whole rated speed",
            "the guard on speed",
            advice.format("speed_share"),
            trial.guarded(speed_share=1.0),
        ),
        Obstacle(
            "no limit on a target's lead",
            "the guard on tracking",
            advice.format("tracking_rad"),
            trial.guarded(tracking_rad=_UNLIMITED),
        ),
    ]
    yield Obstacle(
        "no speed limit",
        "the joints' speed",
        "Check the model's speed limits against the maker's, or give the task more time.",
        trial.guarded(speed_share=_UNLIMITED, tracking_rad=_UNLIMITED),
        parts,
    )


def _time(trial: Trial) -> Iterator[Obstacle]:
    task = trial.experiment.task
    steps = task.spec.episode_steps
    period_s = task.spec.control_period_s
    options = {field.name for field in dataclasses.fields(task)}  # type: ignore[arg-type]
    for option, length in (("episode_steps", 2 * steps), ("episode_seconds", 2 * steps * period_s)):
        if option in options:
            longer = dataclasses.replace(task, **{option: length})  # type: ignore[type-var]
            advice = f"Raise env.{option} if the job allows it, or make the controller faster."
            yield Obstacle(MORE_TIME, "the episode's length", advice, trial.changed(task=longer))
            return


def _bound(trial: Trial) -> Iterator[Obstacle]:
    policy = trial.policy
    wider = copy.copy(policy.controller_spec)
    if not wider.residual_size or (policy.actor is None and not wider.adaptation.corrects):
        return
    wider.scale = 2 * wider.scale
    actor = policy.actor and _Unbound(policy.actor, wider.residual_size)
    yield Obstacle(
        MORE_ROOM,
        "the bound on the correction",
        "Raise env.bounds as far as is safe, and train again.",
        dataclasses.replace(trial, policy=Contender(policy.label, wider, actor)),
    )


@dataclass(frozen=True)
class _Unbound:
    """An actor under twice its bound, which takes the new room only where it pressed on the old.

    To double every answer would double the network's gains, and it would overshoot.
    """

    actor: Actor
    size: int

    def __call__(self, features: Array) -> Array:
        answer = self.actor(features).copy()
        residual = answer[:, : self.size]  # any memory follows
        residual *= np.interp(np.abs(residual), [_NEAR_BOUND, AT_BOUND], [0.5, 1.0])
        return answer


def _several(parts: list[Obstacle]) -> list[Obstacle]:
    """A single part is the whole again, and need not be played."""
    return parts if len(parts) > 1 else []
