"""Run a controller on given episodes and keep what happened in each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from residual_rl.analysis.playing import Player
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Actor, ControllerSpec
from residual_rl.core.environment import Environment
from residual_rl.core.measures import CAUSES, SETTLING, SUCCESS, Limit, Measure
from residual_rl.core.spec import TaskSpec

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
    last_phase: the name of the base's phase at its last step.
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
    last_phase: Array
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
        return self.between(0, count)

    def between(self, start: int, stop: int) -> "Scores":
        """Return the scores of the episodes from `start` up to `stop`."""
        return _combined([self], lambda columns: columns[0][start:stop])

    def followed_by(self, more: "Scores") -> "Scores":
        """Return the scores of these episodes and then of those in `more`."""
        return _combined([self, more], np.concatenate)

    def summary(self) -> dict[str, Any]:
        """Return the score object that the JSON files hold."""
        ended_in = Counter(self.last_phase[~self.success].tolist())
        return {
            "episodes": len(self.success),
            "success_rate": float(self.success.mean()),
            "mean_return": float(self.returns.mean()),
            **{name: float(values.mean()) for name, values in self.measures.items()},
            "settle_seconds": float(self.settle_seconds.mean()),
            "failures": {name: int((self.cause == n).sum()) for n, name in enumerate(self.causes)},
            "failures_by_phase": dict(ended_in.most_common()),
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


def score(
    env: Environment | Player,
    controller_spec: ControllerSpec,
    actor: Actor | None,
    seeds: Array,
    on_progress: Callable[[int], object] = lambda episodes: None,
) -> Scores:
    """Score the base (`actor` is None) or base plus residual, `env.count` episodes at a time."""
    return score_each(env, {"": Contender("", controller_spec, actor)}, seeds, on_progress)[""]


def once_each(
    contenders: Mapping[str, Contender], work: Callable[[Contender], Result]
) -> dict[str, Result]:
    """Return what `work` makes of every contender. A controller with two names plays once."""
    identities = {key: (id(one.controller_spec), id(one.actor)) for key, one in contenders.items()}
    distinct = {identities[key]: one for key, one in contenders.items()}
    results = {identity: work(one) for identity, one in distinct.items()}
    return {key: results[identity] for key, identity in identities.items()}


def score_each(
    env: Environment | Player,
    contenders: Mapping[str, Contender],
    seeds: Array,
    on_progress: Callable[[int], object] = lambda episodes: None,
) -> dict[str, Scores]:
    """Score every contender on the same episodes."""
    player = Player.of(env)
    own_waves = once_each(
        contenders, lambda one: player.waves(one.controller_spec, one.actor, seeds)
    )
    distinct = {id(waves): waves for waves in own_waves.values()}
    # They are handed over together, so that workers can play several contenders at once.
    columns = []
    for played in player.play([wave for waves in distinct.values() for wave in waves]):
        columns.append(played.columns)
        on_progress(len(played.lengths))
    on_progress(len(seeds) * (len(contenders) - len(distinct)))

    scores = {}
    for number, (identity, waves) in enumerate(distinct.items()):
        own = columns[number * len(waves) : (number + 1) * len(waves)]
        scores[identity] = with_diverged_last(gathered(own, player.spec))[0]
    ranked = with_diverged_last(*(scores[id(waves)] for waves in own_waves.values()))
    return dict(zip(contenders, ranked, strict=True))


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
