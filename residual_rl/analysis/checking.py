"""Looks for what would waste a training run."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from residual_rl.analysis.base_demands import BaseDemands
from residual_rl.analysis.mirror_check import MirrorCheck
from residual_rl.analysis.playing import Player, play
from residual_rl.analysis.repeatability import RepeatTest
from residual_rl.analysis.scoring import score
from residual_rl.analysis.tuning.listing import listed_numbers
from residual_rl.analysis.tuning.sensitivity import Sensitivity
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.base_policy import NoBase
from residual_rl.core.controller import Controller
from residual_rl.core.measures import SUCCESS
from residual_rl.core.seeds import episode_seeds
from residual_rl.task.randomization import (
    DELAYS_IN_STEPS,
    OF_THE_DRIVES,
    OF_THE_FINGERS,
    SERVO_PARAMETERS,
    Randomization,
    Term,
)
from residual_rl.task.task import takes_targets

_FEW = 8
_FIRST_STEPS = 10  # most terms show within these, which spares the rest of the episode
_LARGEST_USUAL = 1e4
# Growth by this factor in each of an episode's later quarters is on its way to infinity.
_RUNAWAY = 5.0


@dataclass(frozen=True)
class Finding:
    """The result of one check: what it looked at, how it went, and a sentence for the user."""

    topic: str
    status: Literal["ok", "fault", "skipped"]
    message: str


class Checks:
    """The checks of one experiment. Its base is scored on `episodes` episodes.

    mirrored: whether training will use the task's symmetry.
    """

    def __init__(
        self,
        experiment: Experiment,
        engine: str,
        threads: int,
        episodes: int,
        mirrored: bool = True,
    ) -> None:
        self._experiment = experiment
        self._engine = engine
        self._threads = threads
        self._controller_spec = experiment.controller_spec(history=0)
        self._seeds = episode_seeds("tune", 0, np.arange(max(episodes, _FEW)))
        self._episodes = episodes
        self._mirrored = mirrored

    def findings(self) -> Iterator[Finding]:
        """Yield each finding as it is made.

        Checks that an earlier fault would spoil are left out.
        """
        env = self._simulate(self._experiment.randomization)
        seen = self._trace(env)
        yield (bounded := self._bounded(env, seen))
        if bounded.status == "fault" and not np.isfinite(seen).all():
            return
        yield (repeats := self._repeats())
        if repeats.status == "ok":  # these compare one episode with another
            yield from self._effects()
            yield self._mirror()
        if self._experiment.task.success_rule:
            yield Finding("success", "ok", self._experiment.task.success_rule)
        yield self._base()
        yield from self._numbers()
        demands = BaseDemands.of(self._experiment, self._engine, self._threads)
        if demands is not None:
            yield Finding("limits", "ok", demands.sentence())

    def _simulate(self, randomization: Randomization, count: int = _FEW) -> Any:
        experiment = dataclasses.replace(self._experiment, randomization=randomization)
        return experiment.simulate(count, self._engine, self._threads)

    def _trace(self, env: Any, steps: int | None = None) -> Array:
        """Return (step, episode, entry): observation, reward, command. The residual is random."""
        seeds = self._seeds[:_FEW]
        controller_spec = self._controller_spec
        random = np.random.default_rng(0)

        def explore(features: Array) -> Array:
            return random.uniform(-0.3, 0.3, (_FEW, controller_spec.residual_size))

        env.reset(np.ones(_FEW, dtype=bool), seeds)
        padding = np.zeros((_FEW, 1 + env.spec.action.size))
        rows = [np.hstack([env.observation, padding])]
        if np.isfinite(rows[0]).all():
            played = play(env, Controller(controller_spec, _FEW, explore), seeds)
            for running, decision, outcome in itertools.islice(played, steps):
                row = np.column_stack([env.observation, outcome.reward, decision.command])
                rows.append(np.where(running[:, None], row, rows[-1]))
        return np.array(rows)

    def _names(self) -> list[str]:
        spec = self._experiment.spec
        return [*spec.observation.entries, "reward", *(f"base.{e}" for e in spec.action.entries)]

    def _bounded(self, env: Any, seen: Array) -> Finding:
        sizes = np.abs(seen).max(axis=1)
        wild = ~(sizes.max(axis=0) < _LARGEST_USUAL)
        wild[: len(env.wild)] |= env.wild
        if len(sizes) >= 8:
            quarters = np.array([part.max(axis=0) for part in np.array_split(sizes, 4)])
            wild |= (quarters[1:] > _RUNAWAY * quarters[:-1]).all(axis=0) & (quarters[-1] > 100)
        if wild.any():
            names = ", ".join(f"'{self._names()[i]}'" for i in np.flatnonzero(wild)[:6])
            return Finding(
                "observations",
                "fault",
                f"unbounded or not finite: {names}. Wrap, clip or rescale it, or steady the model",
            )
        return Finding("observations", "ok", "all stay bounded")

    def _repeats(self) -> Finding:
        fault = RepeatTest(self._experiment, self._engine).fault()
        if fault is not None:
            return Finding("seeds", "fault", fault)
        return Finding("seeds", "ok", "an episode repeats, in any order and after any other")

    def _effects(self) -> Iterator[Finding]:
        terms = self._experiment.randomization
        idle = []
        # A servo's fitted limit need not be reached here.
        tried = {name: t for name, t in terms.items() if t.parameter not in SERVO_PARAMETERS}
        has_servos = len(tried) < len(terms)
        tried = {name: term for name, term in tried.items() if not self._is_switched_off(term)}
        for name, term in tried.items():
            low, high = term.support
            others = {key: one for key, one in terms.items() if key != name}
            lower = others | ({name: term.fixed_at(low)} if low < high else {})
            envs = [self._simulate(held) for held in (lower, others | {name: term.fixed_at(high)})]
            if all(self._alike(envs, steps) for steps in (_FIRST_STEPS, None)):
                idle.append(name)
        for name in idle:
            yield Finding(
                "randomization",
                "fault",
                f"randomization.{name} has no effect on any observation or reward. "
                "Correct its target or range, or remove it",
            )
        if not idle:
            said = f"each of {len(tried)} terms has an effect" if terms else "there is none"
            said += ", and the servos' were not tried" if has_servos else ""
            yield Finding("randomization", "ok" if terms else "skipped", said)

    def _is_switched_off(self, term: Term) -> bool:
        """Whether a term may well do nothing: a delay of zero, or a drive's where none is."""
        if term.parameter in ("servo_speed", *OF_THE_FINGERS):
            return True  # the motion need not reach a top speed, and the fingers need not grip
        if term.parameter in OF_THE_DRIVES:
            return not takes_targets(self._experiment.task)
        return term.parameter in DELAYS_IN_STEPS and term.support == (0, 0)

    def _alike(self, envs: list[Any], steps: int | None) -> bool:
        one, other = (self._trace(env, steps=steps) for env in envs)
        return one.shape == other.shape and np.allclose(one, other, rtol=0, atol=1e-6)

    def mirror_holds(self) -> bool:
        """Return whether the task's symmetry, if it has one, would pass its check."""
        symmetry = self._experiment.spec.symmetry
        return not symmetry or all(map(self._mirror_check().holds, symmetry))

    def _mirror_check(self) -> MirrorCheck:
        task = self._experiment.task
        nominal = dataclasses.replace(self._experiment, randomization={})
        env = nominal.simulate(_FEW, task.engines[0], self._threads)
        return MirrorCheck(env, self._controller_spec, self._seeds[:_FEW], task.can_place)

    def _mirror(self) -> Finding:
        experiment = self._experiment
        if not experiment.spec.symmetry:
            return Finding("mirror", "skipped", "the task declares none")
        if not self._mirrored:
            return Finding("mirror", "skipped", "symmetry is false, so training does not use it")
        placed = experiment.task.can_place
        check = self._mirror_check()
        for element in experiment.spec.symmetry:
            fault = check.fault(element)
            if fault:
                return Finding("mirror", "fault", fault)
        tested = "the simulator, the reward and the base" if placed else "the reward and the base"
        return Finding("mirror", "ok", f"it holds for {tested}")

    def _numbers(self) -> Iterator[Finding]:
        experiment = self._experiment
        if experiment.base is NoBase:
            return
        live: list[str] = []
        if experiment.base.tunables:
            player = Player(self._simulate(experiment.randomization))
            live = Sensitivity(player, experiment.base_controller_spec(), 0).live
        yield Finding("numbers", "ok" if live else "skipped", listed_numbers(experiment, live))

    def _base(self) -> Finding:
        experiment = self._experiment
        count = self._episodes
        if experiment.base is NoBase:
            return Finding("base", "skipped", "there is none, so training starts from scratch")
        env = experiment.simulate_for_scoring(count, self._engine, self._threads)
        scores = score(env, experiment.base_controller_spec(), None, self._seeds[:count])
        said = f"succeeds in {scores.success.sum()} of {count} episodes"
        if scores.diverged.any():
            cause = f"its simulation diverged in {scores.diverged.sum()} of {count} episodes"
            return Finding(
                "base", "fault", f"{cause}. Shorten the physics step, or narrow the ranges"
            )
        objective = env.spec.objective
        if objective != SUCCESS:
            value = objective.show(scores.of(objective).mean())
            return Finding("base", "ok", f"its {objective.label} is {value} over {count} episodes")
        if not scores.success.any():
            fix = "Repair or tune it first, or narrow the randomization"
            return Finding("base", "fault", f"the base never succeeds, in {count} episodes. {fix}")
        if scores.success.all():
            fix = "Widen the randomization to what the real robot meets"
            return Finding("base", "fault", f"the base needs no help: it {said}. {fix}")
        return Finding("base", "ok", f"it {said}")
