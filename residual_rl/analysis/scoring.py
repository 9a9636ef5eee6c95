"""Run a controller on given episodes and keep what happened in each."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import Actor, Controller, ControllerSpec, Decision
from residual_rl.core.environment import Environment, Outcome
from residual_rl.core.measures import CAUSES, SETTLING, SUCCESS, Limit, Measure
from residual_rl.core.spec import TaskSpec

# A residual entry counts as at its bound from this share of the bound on.
AT_BOUND = 0.95
# A simulator diverges now and then by itself. A policy is to blame from this share of episodes on.
_CHANCE_DIVERGENCE = 0.01
Result = TypeVar("Result")


@dataclass(frozen=True)
class Scores:
    """One value for each episode.

    diverged: whether its simulation diverged, or a changed base raised an error or gave no action.
    settle_steps: steps until the goal was reached for good; the whole episode if it never was.
    settle_seconds: the same as a time.
    cause: the position in `causes` of why it failed, or -1.
    residual_size: root mean square of the whole learned correction, as a share of its bound.
    at_bound: the share of steps with any entry of that correction at its bound.
    jerk: root mean square of the command's second difference, in half action ranges.
    merit: the objective, signed so that more is better. For a mean that is judged on longer
    episodes than these, it is what that mean would be if the last step's value held to the end.
    measures: the task's own figures, by name.
    causes, limits, objective: the task's, which are the same for every episode.
    """

    success: Array
    returns: Array
    diverged: Array
    settle_steps: Array
    settle_seconds: Array
    cause: Array
    residual_size: Array
    at_bound: Array
    jerk: Array
    parameters: Array
    merit: Array
    measures: Mapping[str, Array]
    causes: tuple[str, ...] = tuple(CAUSES)
    limits: tuple[Limit, ...] = ()
    objective: Measure = SUCCESS

    def of(self, measure: Measure) -> Array:
        """Return each episode's value of a measure, shape (episodes,)."""
        if measure.name in self.causes:
            return self.cause == self.causes.index(measure.name)
        if measure == SETTLING:
            return self.settle_seconds
        return self.success if measure == SUCCESS else self.measures[measure.name]

    @property
    def limit_excess(self) -> float:
        """The sum of the shares by which these episodes break the task's limits; 0 within all."""
        excesses = (one.excess(float(self.of(one.measure).mean())) for one in self.limits)
        return sum(max(excess, 0.0) for excess in excesses)

    def excess_divergence(self, rival: "Scores") -> float:
        """Return the share of episodes by which these diverge more often, if that is no chance."""
        excess = float(self.diverged.mean() - rival.diverged.mean())
        return excess if excess > _CHANCE_DIVERGENCE else 0.0

    def first(self, count: int) -> "Scores":
        """Return the scores of the first `count` episodes."""
        return _combined([self], lambda columns: columns[0][:count])

    def followed_by(self, more: "Scores") -> "Scores":
        """Return the scores of these episodes and then of those in `more`."""
        return _combined([self, more], np.concatenate)

    def summary(self) -> dict[str, Any]:
        """Return the score object that the JSON files hold."""
        return {
            "episodes": len(self.success),
            "success_rate": float(self.success.mean()),
            "mean_return": float(self.returns.mean()),
            **{name: float(values.mean()) for name, values in self.measures.items()},
            "settle_seconds": float(self.settle_seconds.mean()),
            "failures": {name: int((self.cause == n).sum()) for n, name in enumerate(self.causes)},
            **({"limit_excess": self.limit_excess} if self.limits else {}),
            "diverged": int(self.diverged.sum()),
            "residual_size": float(self.residual_size.mean()),
            "time_at_bound": float(self.at_bound.mean()),
            "jerk": float(self.jerk.mean()),
        }


def with_diverged_last(*policies: Scores) -> list[Scores]:
    """Return the scores with each diverged episode as bad as the worst episode of any of them.

    Such an episode is cut short. Where steps cost, its own figures would be the best of all.
    """
    if not any(one.diverged.any() for one in policies):
        return list(policies)
    joined = _combined(policies, np.concatenate)
    objective = joined.objective
    ranked = []
    for one in policies:
        returns = np.where(one.diverged, joined.returns.min(), one.returns)
        merit = np.where(one.diverged, joined.merit.min(), one.merit)
        measures = dict(one.measures)
        if objective.name in measures:
            worst = objective.sign * (objective.sign * joined.of(objective)).min()
            measures[objective.name] = np.where(one.diverged, worst, one.of(objective))
        ranked.append(replace(one, returns=returns, merit=merit, measures=measures))
    return ranked


def _combined(parts: Sequence[Scores], join: Callable[[list[Array]], Array]) -> Scores:
    names = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
    columns: dict[str, Any] = {name: join([getattr(p, name) for p in parts]) for name in names}
    measures = {name: join([p.measures[name] for p in parts]) for name in parts[0].measures}
    return replace(parts[0], **columns, measures=measures)


@dataclass(frozen=True)
class Contender:
    """A controller under the name that reports give it."""

    label: str
    controller_spec: ControllerSpec
    actor: Actor | None = None


def play(
    env: Environment, controller: Controller, seeds: Array, first_row: int = 0
) -> Iterator[tuple[Array, Decision, Outcome]]:
    """Play one episode for each seed. Yield, for each step, who took it and what happened."""
    running = np.zeros(env.count, dtype=bool)
    running[first_row : first_row + len(seeds)] = True
    env.reset(running, seeds)
    controller.reset(np.ones(env.count, dtype=bool))
    controller.forgive_errors()
    while running.any():
        controller.retire(~running)
        decision = controller(env.observation, image=controller.look(env))
        outcome = env.step(decision.command)
        yield running, controller.note_sent(decision, outcome.sent), outcome
        running = running & ~outcome.ended


def score(
    env: Environment,
    controller_spec: ControllerSpec,
    actor: Actor | None,
    seeds: Array,
    on_progress: Callable[[int], object] = lambda episodes: None,
) -> Scores:
    """Score the base (`actor` is None) or base plus residual, `env.count` episodes at a time."""
    controller = Controller(controller_spec, env.count, actor)
    waves = []
    for start in range(0, len(seeds), env.count):
        wave = seeds[start : start + env.count]
        columns = tally(play(env, controller, wave), env.spec, env.count)
        columns["parameters"] = env.parameters
        waves.append({name: column[: len(wave)].copy() for name, column in columns.items()})
        on_progress(len(wave))
    return with_diverged_last(gathered(waves, env.spec))[0]


def once_each(
    contenders: Mapping[str, Contender], work: Callable[[Contender], Result]
) -> dict[str, Result]:
    """Return what `work` makes of every contender. A controller with two names plays once."""
    identities = {key: (id(one.controller_spec), id(one.actor)) for key, one in contenders.items()}
    distinct = {identities[key]: one for key, one in contenders.items()}
    results = {identity: work(one) for identity, one in distinct.items()}
    return {key: results[identity] for key, identity in identities.items()}


def score_each(
    env: Environment,
    contenders: Mapping[str, Contender],
    seeds: Array,
    on_progress: Callable[[int], object] = lambda episodes: None,
) -> dict[str, Scores]:
    """Score every contender on the same episodes."""
    scores = once_each(
        contenders, lambda one: score(env, one.controller_spec, one.actor, seeds, on_progress)
    )
    on_progress(len(seeds) * (len(scores) - len(set(map(id, scores.values())))))
    return dict(zip(scores, with_diverged_last(*scores.values()), strict=True))


def gathered(waves: Sequence[Mapping[str, Array]], spec: TaskSpec) -> Scores:
    """Return the columns of several waves of episodes, joined in order."""
    columns = {name: np.concatenate([wave[name] for wave in waves]) for name in waves[0]}
    measures = {measure.name: columns.pop(measure.name) for measure in spec.measures}
    return Scores(
        **columns,
        measures=measures,
        causes=tuple(spec.all_causes),
        limits=spec.limits,
        objective=spec.objective,
    )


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
        "residual_size": np.sqrt(size / steps),
        "at_bound": at_bound / steps,
        "jerk": np.sqrt(jerk / steps),
        "parameters": np.zeros((count, 0)),
        "merit": spec.objective.sign * merit,
        **figures,
    }
