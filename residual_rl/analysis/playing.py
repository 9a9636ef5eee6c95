"""Plays waves of whole episodes in one batch of simulations, and sums up each episode."""

import copy
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import Actor, Controller, ControllerSpec, Decision
from residual_rl.core.environment import Environment, Outcome
from residual_rl.core.phases import NO_PHASE
from residual_rl.core.spec import TaskSpec

# A residual entry counts as at its bound from this share of the bound on.
AT_BOUND = 0.95


@dataclass(frozen=True)
class Noise:
    """Normal noise in place of an actor. `scale` is (batch, residual entries)."""

    random: np.random.Generator
    scale: Array

    def __call__(self, features: Array | None = None) -> Array:
        """Return one step's residuals."""
        return self.scale * self.random.standard_normal(self.scale.shape)


@dataclass(frozen=True)
class Wave:
    """Episodes that begin together, one for each seed, in the first rows of a batch.

    Attributes:
        actor: gives the residual. Playing a wave leaves a `Noise` as it was.
        traced: whether to keep what was read, true and sent in each step.
        parameters: a row for each episode, whose numbers replace its draws. NaN leaves the draw.
    """

    controller_spec: ControllerSpec
    actor: Actor | None
    seeds: Array
    traced: bool = False
    parameters: Array | None = None

    @property
    def rows(self) -> slice:
        """The rows of the batch that it takes."""
        return slice(0, len(self.seeds))


@dataclass(frozen=True)
class Played:
    """What happened in some episodes of a wave.

    Attributes:
        columns: those of `Scores`, with a row for each episode.
        lengths: the steps that each took.
        series: `observation`, `truth` and `command` as (steps, episodes, entries), if the wave was
            traced. The first two have a step more, for the final state.
    """

    columns: dict[str, Array]
    lengths: Array
    series: dict[str, Array]

    @classmethod
    def joined(cls, parts: Sequence["Played"]) -> "Played":
        """Return neighbouring rows as one. A shorter series repeats its last step."""
        series = {}
        for name in parts[0].series:
            steps = np.arange(max(len(part.series[name]) for part in parts))
            padded = [part.series[name].take(steps, axis=0, mode="clip") for part in parts]
            series[name] = np.concatenate(padded, axis=1)
        columns = {
            name: np.concatenate([part.columns[name] for part in parts])
            for name in parts[0].columns
        }
        return cls(columns, np.concatenate([part.lengths for part in parts]), series)


class Player:
    """Plays waves in this process. `workers.SharedPlayer` shares them out.

    Attributes:
        spec, count: those of the batch.
        steps: control steps taken so far, over all episodes.
        episodes, seconds: how many it has played, and the time that they took.
    """

    def __init__(self, env: Environment) -> None:
        self.env = env
        self.spec = env.spec
        self.count = env.count
        self.steps = 0
        self.episodes = 0
        self.seconds = 0.0

    @classmethod
    def of(cls, env: "Environment | Player") -> "Player":
        """Return a player of a batch, or the player that was given."""
        return env if isinstance(env, Player) else Player(env)

    def waves(
        self, controller_spec: ControllerSpec, actor: Actor | None, seeds: Array
    ) -> list[Wave]:
        """Return these episodes in order, as waves that fit the batch."""
        firsts = range(0, len(seeds), self.count)
        return [Wave(controller_spec, actor, seeds[first : first + self.count]) for first in firsts]

    def play(self, waves: Sequence[Wave]) -> Iterator[Played]:
        """Yield what happened in each wave, in order."""
        began = time.monotonic()
        for played in self._played(waves):
            self.steps += int(played.lengths.sum())
            self.episodes += len(played.lengths)
            self.seconds += time.monotonic() - began
            yield played
            began = time.monotonic()

    def _played(self, waves: Sequence[Wave]) -> Iterator[Played]:
        return (play_rows(self.env, wave, wave.rows) for wave in waves)


def play_rows(env: Environment, wave: Wave, rows: slice) -> Played:
    """Play some of a wave's episodes, each in the row that it has in the whole wave.

    How a matrix product rounds depends on its shape, and on a row's place in it. With both kept,
    an episode is the same to the last bit however its wave is divided.
    """
    actor = copy.deepcopy(wave.actor) if isinstance(wave.actor, Noise) else wave.actor
    controller = Controller(wave.controller_spec, env.count, actor)
    lengths = np.zeros(env.count, dtype=np.int64)
    phases = np.full(env.count, NO_PHASE, dtype=object)
    series: dict[str, list[Array]] = {"observation": [], "truth": [], "command": []}

    def note_state() -> None:
        if wave.traced:
            series["observation"].append(env.observation[rows])
            series["truth"].append(env.truth[rows])

    def noted() -> Iterator[tuple[Array, Decision, Outcome]]:
        given = None if wave.parameters is None else wave.parameters[rows]
        for running, decision, outcome in play(
            env, controller, wave.seeds[rows], rows.start, note_state, given
        ):
            lengths[running] += 1
            ended = np.flatnonzero(running & outcome.ended)
            phases[ended] = controller.base.phase_names(ended)
            if wave.traced:
                series["command"].append(decision.command[rows])
            yield running, decision, outcome
        note_state()

    columns = tally(noted(), env.spec, env.count) | {"parameters": env.parameters}
    columns["last_phase"] = phases.astype(str)
    return Played(
        {name: column[rows].copy() for name, column in columns.items()},
        lengths[rows],
        {name: np.array(steps) for name, steps in series.items() if steps},
    )


def play(
    env: Environment,
    controller: Controller,
    seeds: Array,
    first_row: int = 0,
    before_step: Callable[[], object] = lambda: None,
    parameters: Array | None = None,
) -> Iterator[tuple[Array, Decision, Outcome]]:
    """Play one episode for each seed. Yield, for each step, who took it and what happened."""
    running = np.zeros(env.count, dtype=bool)
    running[first_row : first_row + len(seeds)] = True
    unused = ~running[:, None]
    env.reset(running, seeds, parameters)
    controller.reset(np.ones(env.count, dtype=bool))
    controller.forgive_errors()
    while running.any():
        before_step()
        controller.retire(~running)
        observation = env.observation
        if len(seeds) < env.count:  # an unused row may hold zeros, on which a base is undefined
            observation = np.where(unused, observation[first_row], observation)
        decision = controller(observation, image=controller.look(env))
        outcome = env.step(decision.command)
        yield running, controller.note_sent(decision, outcome.sent), outcome
        running = running & ~outcome.ended


def tally(
    steps_taken: Iterable[tuple[Array, Decision, Outcome]], spec: TaskSpec, count: int
) -> dict[str, Array]:
    """Sum up episodes, simulated or real, into the columns of `Scores`."""
    success, diverged, terminated, met = np.zeros((4, count), dtype=bool)
    returns, steps, settle, size, at_bound, jerk = np.zeros((6, count))
    totals, last = ({m: np.full(count, m.start) for m in spec.measures} for _ in range(2))
    failed = {name: np.zeros(count, dtype=bool) for name in spec.causes}
    for running, decision, outcome in steps_taken:
        residual = np.abs(decision.correction)
        steps += running
        returns += outcome.reward
        success |= outcome.ended & outcome.success
        diverged |= outcome.diverged | (running & decision.broken)
        terminated |= outcome.terminated
        met |= running & outcome.success
        settle = np.where(running & ~outcome.success, steps, settle)
        size += running * np.square(residual).sum(axis=1) / max(residual.shape[1], 1)
        at_bound += running * (residual >= AT_BOUND).any(axis=1)
        jerk += running * decision.jerk
        for measure, total in totals.items():
            totals[measure] = measure.added(total, outcome.measures[measure.name], running)
            last[measure][running] = outcome.measures[measure.name][running]
        for name, happened in outcome.failures.items():
            failed[name] |= happened
    success &= ~diverged
    figures = {m.name: m.finished(total, steps) for m, total in totals.items()}
    steps = np.maximum(steps, 1)
    # The first that applies counts.
    causes = {"diverged": diverged, **failed, "terminated": terminated, "left_goal": met}
    causes["timeout"] = ~success
    numbers = [list(spec.all_causes).index(name) for name in causes]
    settle = np.where(success, settle, spec.episode_steps)
    merit = totals.get(spec.objective, success)
    if spec.objective.averaged:
        unplayed = np.maximum(spec.scoring_steps - steps, 0)
        merit = (merit + unplayed * last[spec.objective]) / (steps + unplayed)
    return {
        "success": success,
        "returns": returns,
        "diverged": diverged,
        "settle_steps": settle,
        "settle_seconds": settle * spec.control_period_s,
        "cause": np.select([success, *causes.values()], [-1, *numbers]),
        "last_phase": np.full(count, NO_PHASE),
        "residual_size": np.sqrt(size / steps),
        "at_bound": at_bound / steps,
        "jerk": np.sqrt(jerk / steps),
        "parameters": np.zeros((count, 0)),
        "merit": spec.objective.sign * merit,
        **figures,
    }
