"""Search a base policy's declared parameters with CMA-ES (Hansen and Ostermeier, 2001)."""

from collections.abc import Callable

import numpy as np

from residual_rl.analysis.scoring import Scores, score
from residual_rl.config.search import Search
from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.environment import Environment
from residual_rl.core.errors import UserError
from residual_rl.core.measures import SUCCESS
from residual_rl.core.seeds import episode_seeds
from residual_rl.core.spec import TaskSpec

# Success comes first. Settling a whole episode sooner is worth five points of it.
_WORTH_OF_SPEED = 0.05
_FINAL_ROUNDS = 8


def tune(
    env: Environment,
    controller_spec: ControllerSpec,
    search: Search,
    seed: int,
    on_generation: Callable[[float], object] = lambda objective: None,
) -> dict[str, float]:
    """Return the best parameters found. It is quickest if `env` holds `search.batch` at once."""
    from cmaes import CMA

    tunables = controller_spec.base.tunables
    if not tunables:
        raise UserError("this base policy declares no parameters, so there is nothing to tune")
    low, high = np.array([(t.low, t.high) for t in tunables.values()]).T
    given = np.array([controller_spec.base_params[name] for name in tunables], dtype=float)
    start = (given - low) / (high - low)

    def trial(candidates: Array, number: int) -> tuple[Array, Array]:
        """Score all candidates on the same episodes. Return each one's fitness and objective."""
        episodes = search.batch // len(candidates)
        owners, indices = np.divmod(np.arange(len(candidates) * episodes), episodes)
        seeds = episode_seeds("tune", seed, number * search.batch + indices)
        waves = []
        for first in range(0, len(seeds), env.count):
            wave = slice(first, first + env.count)
            values = low + (high - low) * candidates[np.resize(owners[wave], env.count)]
            params = dict(zip(tunables, values.T, strict=True))
            scores = score(
                env,
                ControllerSpec(controller_spec.spec, controller_spec.base, params, {}),
                None,
                seeds[wave],
            )
            waves.append(
                [_fitness(scores, controller_spec.spec), scores.of(controller_spec.spec.objective)]
            )
        fitness, objective = np.hstack(waves).reshape(2, -1, episodes).mean(axis=2)
        return fitness, objective

    # CMA-ES needs two dimensions, so a lone parameter gets an idle partner.
    size = max(len(tunables), 2)
    optimizer = CMA(
        mean=np.resize(np.clip(start, 0.02, 0.98), size),
        sigma=search.spread,
        bounds=np.tile([0.0, 1.0], (size, 1)),
        population_size=search.population,
        seed=seed % 2**32,
    )
    means = []
    for generation in range(search.generations):
        asked = np.array([optimizer.ask() for _ in range(search.population)])
        fitness, objective = trial(asked[:, : len(tunables)], generation)
        optimizer.tell(list(zip(asked, -fitness, strict=True)))
        means.append(np.clip(optimizer.mean[: len(tunables)], 0.0, 1.0))
        on_generation(float(objective.mean()))

    # Scores are noisy, so the winner is settled on new episodes, and may be the starting point.
    finalists = np.array(
        [start, means[-1], np.mean(means[-10:], axis=0), asked[fitness.argmax(), : len(tunables)]]
    )
    rounds = [trial(finalists, search.generations + r)[0] for r in range(_FINAL_ROUNDS)]
    best = low + (high - low) * finalists[np.mean(rounds, axis=0).argmax()]
    return {name: float(f"{value:.4g}") for name, value in zip(tunables, best, strict=True)}


def _fitness(scores: Scores, spec: TaskSpec) -> Array:
    if spec.tuned_for_return:
        return scores.returns
    if spec.objective != SUCCESS:
        return scores.merit
    return scores.success - _WORTH_OF_SPEED * scores.settle_steps / spec.episode_steps
