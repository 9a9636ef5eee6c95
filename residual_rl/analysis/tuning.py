"""Search a base policy's declared parameters with CMA-ES (Hansen and Ostermeier, 2001)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from cmaes import CMA

from residual_rl.analysis.scoring import Scores, score
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Design
from residual_rl.core.environment import Environment
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import episode_seeds
from residual_rl.core.settings import within

# Success comes first. Settling a whole episode sooner is worth five points of it.
_WORTH_OF_SPEED = 0.05
_FINAL_ROUNDS = 8


@dataclass(frozen=True)
class Search:
    """Each generation scores `population` candidates on the same `episodes` new episodes."""

    generations: int = within(1, default=40)
    population: int = within(4, 1024, default=16)
    episodes: int = within(1, 4096, default=64)

    @property
    def batch(self) -> int:
        return self.population * self.episodes


def tune(
    env: Environment,
    design: Design,
    search: Search,
    seed: int,
    on_generation: Callable[[float], object] = lambda success: None,
) -> dict[str, float]:
    """Return the best parameters found. `env` must hold `search.batch` simulations."""
    tunables = design.base.tunables
    if not tunables:
        raise UserError("this base policy declares no parameters, so there is nothing to tune")
    low, high = np.array([(t.low, t.high) for t in tunables.values()]).T
    given = np.array([design.base_params[name] for name in tunables], dtype=float)
    start = (given - low) / (high - low)

    def trial(candidates: Array, number: int) -> tuple[Array, Array]:
        """Score all candidates in one batch. Return each one's fitness and success rate."""
        episodes = search.batch // len(candidates)
        owner = np.minimum(np.arange(search.batch) // episodes, len(candidates) - 1)
        params = dict(zip(tunables, (low + (high - low) * candidates[owner]).T, strict=True))
        indices = number * search.batch + np.tile(np.arange(episodes), len(candidates))
        seeds = episode_seeds("tune", seed, indices)
        scores = score(env, Design(design.spec, design.base, params, {}), None, seeds)
        by_candidate = np.stack([_fitness(scores, design), scores.success]).reshape(2, -1, episodes)
        fitness, success = by_candidate.mean(axis=2)
        return fitness, success

    # CMA-ES needs two dimensions, so a lone parameter gets an idle partner.
    size = max(len(tunables), 2)
    optimizer = CMA(
        mean=np.resize(np.clip(start, 0.02, 0.98), size),
        sigma=0.25,
        bounds=np.tile([0.0, 1.0], (size, 1)),
        population_size=search.population,
        seed=seed % 2**32,
    )
    means = []
    for generation in range(search.generations):
        asked = np.array([optimizer.ask() for _ in range(search.population)])
        fitness, success = trial(asked[:, : len(tunables)], generation)
        optimizer.tell(list(zip(asked, -fitness, strict=True)))
        means.append(np.clip(optimizer.mean[: len(tunables)], 0.0, 1.0))
        on_generation(float(success.mean()))

    # Scores are noisy, so the winner is settled on new episodes, and may be the starting point.
    finalists = np.array(
        [start, means[-1], np.mean(means[-10:], axis=0), asked[fitness.argmax(), : len(tunables)]]
    )
    rounds = [trial(finalists, search.generations + r)[0] for r in range(_FINAL_ROUNDS)]
    best = low + (high - low) * finalists[np.mean(rounds, axis=0).argmax()]
    return {name: float(f"{value:.4g}") for name, value in zip(tunables, best, strict=True)}


def _fitness(scores: Scores, design: Design) -> Array:
    return scores.success - _WORTH_OF_SPEED * scores.settle_steps / design.spec.episode_steps
