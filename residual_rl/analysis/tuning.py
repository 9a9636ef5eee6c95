"""Searches the numbers of a controller, such as its base's declared parameters, in simulation."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Protocol

import numpy as np

from residual_rl.analysis.evolution import GROUP, EvolutionStrategy
from residual_rl.analysis.limits import LimitPrices
from residual_rl.analysis.playing import Player, Wave
from residual_rl.analysis.scoring import Scores, gathered, score, with_diverged_last
from residual_rl.config.search import Search
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.environment import Environment
from residual_rl.core.errors import UserError
from residual_rl.core.hard_episodes import HardEpisodes
from residual_rl.core.seeds import Purpose, episode_seeds
from residual_rl.core.spec import TaskSpec

# A failure costs 1, and the worst of a batch's failures this much more.
_WORST_FAILURE = 0.5
# Settling a whole episode sooner is worth two points of success.
_WORTH_OF_SPEED = 0.02
# A success in the last part of an episode was nearly a failure, and is far more common than one.
_LATE_FROM, _LAST_MOMENT = 0.6, 0.3
_REPLAYED_SHARE = 0.5
# More candidates at once would leave a search too few steps.
LARGEST_GENERATION = 256
_FINAL_SHARE = 8  # `tune` settles its result on an eighth as many episodes as it searched


def episode_costs(scores: Scores, spec: TaskSpec) -> Array:
    """Return what a search minimizes, for each episode."""
    if not spec.by_success:
        costs = -scores.returns if spec.tuned_for_return else -scores.merit
        # Worse than the worst, or the episodes that are hard anyway could diverge for free.
        return np.where(scores.diverged, costs.max() + np.ptp(costs), costs)
    failed, time = ~scores.success, scores.settle_steps / spec.episode_steps
    lateness = np.maximum(time - _LATE_FROM, 0.0) / (1.0 - _LATE_FROM)
    costs = failed + _WORTH_OF_SPEED * time + _LAST_MOMENT * lateness**2
    # Where every candidate fails, this alone shows the way.
    returns = scores.returns[failed]
    higher = len(returns) - np.searchsorted(np.sort(returns), returns, side="right")
    costs[failed] += _WORST_FAILURE * higher / max(len(returns) - 1, 1)
    return costs


class SearchSpace(Protocol):
    """Points of (entries,) that stand for controllers. `limits` bounds every entry."""

    limits: tuple[float, float]

    def point(self, adaptation: Adaptation) -> Array:
        """Return where a search from this adaptation begins."""

    def applied(self, adaptation: Adaptation, points: Array) -> Adaptation:
        """Return the adaptation with one point's numbers, or with those of (batch, entries)."""


class ParameterSpace:
    """A base's declared parameters, each from 0 to 1 across its range.

    A range above zero is spanned by ratio, since halving a gain matters alike at any size.
    """

    limits = (0.0, 1.0)

    def __init__(self, controller_spec: ControllerSpec) -> None:
        tunables = controller_spec.base.tunables
        if not tunables:
            raise UserError("this base policy declares no parameters, so there is nothing to tune")
        self._names = list(tunables)
        self._given = controller_spec.original_params
        ranges = [one.range_around(float(self._given[name])) for name, one in tunables.items()]
        self._low, self._high = np.array(ranges).T
        self._by_ratio = self._low > 0
        self._ends = self._warped(self._low), self._warped(self._high)

    def point(self, adaptation: Adaptation) -> Array:
        """Return the (parameters,) point nearest to the adaptation's parameters."""
        params = {**self._given, **adaptation.base_params}
        values = np.array([params[name] for name in self._names], dtype=float)
        low, high = self._ends
        span = np.where(high > low, high - low, 1.0)  # a range of one value holds a parameter fixed
        return (self._warped(np.clip(values, self._low, self._high)) - low) / span

    def applied(self, adaptation: Adaptation, points: Array) -> Adaptation:
        """Return the adaptation with new parameters. A single point's get four digits."""
        low, high = self._ends
        values = low + (high - low) * points
        values[..., self._by_ratio] = np.exp(values[..., self._by_ratio])
        if points.ndim == 1:
            values = np.array([float(f"{value:.4g}") for value in values])
        values = np.clip(values, self._low, self._high)  # or rounding could loosen a cap
        columns = values.T if points.ndim > 1 else values.tolist()
        return dataclasses.replace(
            adaptation, base_params=dict(zip(self._names, columns, strict=True))
        )

    def _warped(self, values: Array) -> Array:
        return np.log(values, out=values.astype(float), where=self._by_ratio)


class Tuner:
    """A search that can be continued, a generation at a time.

    Args:
        controller_spec: the controller at which it begins. It may be replaced between generations.
        space: what is searched.
        batch: about how many episodes a generation plays.
        spread: the first candidates' standard deviation, in the space's units.
        purpose, seed: name its episodes, and seed its candidates.

    Attributes:
        episodes: how many it has played.
    """

    def __init__(
        self,
        controller_spec: ControllerSpec,
        space: SearchSpace,
        batch: int,
        spread: float,
        purpose: Purpose,
        seed: int,
    ) -> None:
        self.controller_spec, self._space, self.episodes = controller_spec, space, 0
        self._groups = max(batch // GROUP, 1)
        random = np.random.default_rng(episode_seeds(purpose, seed, np.arange(1)))
        start = space.point(controller_spec.adaptation)
        self.strategy = EvolutionStrategy(start, spread, space.limits, random)
        self._hard, self._prices = HardEpisodes(random), LimitPrices()
        self._seeds = functools.partial(episode_seeds, purpose, seed)

    @property
    def best(self) -> Adaptation:
        """The controller that the search has come to."""
        return self._space.applied(self.controller_spec.adaptation, self.strategy.best)

    def step(self, env: Environment | Player) -> float:
        """Play one generation. Return its candidates' mean objective on the new episodes."""
        candidates, controller_spec = self.strategy.ask(self._groups), self.controller_spec
        numbers, is_new = self._hard.draw(self._groups, _REPLAYED_SHARE)
        seeds, is_new, waves = np.repeat(self._seeds(numbers), GROUP), np.repeat(is_new, GROUP), []
        for first in range(0, len(seeds), env.count):
            wave = slice(first, first + env.count)
            points = np.resize(candidates[wave], (env.count, candidates.shape[1]))
            adaptation = self._space.applied(controller_spec.adaptation, points)
            waves.append(Wave(controller_spec.adapted(adaptation), None, seeds[wave]))
        parts = (gathered([played.columns], env.spec) for played in Player.of(env).play(waves))
        scores = functools.reduce(Scores.followed_by, (with_diverged_last(p)[0] for p in parts))
        costs = episode_costs(scores, env.spec)
        scale = 1.0 if env.spec.by_success else costs.std()  # a failure costs 1
        self.strategy.tell(costs + scale * self._prices.costs(scores, is_new))
        self._hard.record(numbers, ~scores.success.reshape(-1, GROUP))
        self.episodes += len(seeds)
        return float(scores.of(env.spec.objective)[is_new].mean())


def tune(
    env: Environment | Player,
    controller_spec: ControllerSpec,
    search: Search,
    seed: int,
    on_generation: Callable[[float], object] = lambda objective: None,
) -> dict[str, float]:
    """Return the base's best parameters found, which may be those that it has.

    Args:
        env: the simulations. `LARGEST_GENERATION` of them are enough.
        controller_spec: the base, with the parameters to start from.
        search: how many episodes to play.
        seed: chooses the episodes and the candidates.
        on_generation: gets the mean objective after each of `search.generations`.
    """
    updates = -(-search.batch // LARGEST_GENERATION)
    space, batch = ParameterSpace(controller_spec), search.batch // updates
    tuner = Tuner(controller_spec, space, batch, search.spread, "tune", seed)
    for _ in range(search.generations):
        on_generation(float(np.mean([tuner.step(env) for _ in range(updates)])))

    # Costs are noisy, so the result must beat the start on new episodes.
    count = max(tuner.episodes // _FINAL_SHARE, search.batch)
    seeds = episode_seeds("tune", seed, tuner.episodes + np.arange(count))
    finalists = [controller_spec, controller_spec.adapted(tuner.best)]
    before, after = (score(env, finalist, None, seeds) for finalist in finalists)
    costs = episode_costs(before.followed_by(after), env.spec).reshape(2, -1).mean(axis=1)
    limits = [before.limit_excess, after.limit_excess]
    winner = finalists[np.lexsort([costs, limits, [0.0, after.excess_divergence(before)]])[0]]
    return {name: float(value) for name, value in winner.base_params.items()}
