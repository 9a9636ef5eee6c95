"""What a search minimizes, and how it plays one episode with each of many candidates."""

import functools
from collections.abc import Callable

import numpy as np

from residual_rl.analysis.playing import Player, Wave
from residual_rl.analysis.scoring import Scores, gathered, with_diverged_last
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.spec import TaskSpec

# A failure costs 1, and the worst of a batch's failures this much more.
_WORST_FAILURE = 0.5
# Settling a whole episode sooner is worth two points of success.
_WORTH_OF_SPEED = 0.02
# A success in the last part of an episode was nearly a failure, and is far more common than one.
_LATE_FROM = 0.6
_LAST_MOMENT = 0.3


def episode_costs(scores: Scores, spec: TaskSpec) -> Array:
    """Return what a search minimizes, for each episode."""
    if not spec.by_success:
        costs = -scores.returns if spec.tuned_for_return else -scores.merit
        # Worse than the worst, or the episodes that are hard anyway could diverge for free.
        return np.where(scores.diverged, costs.max() + np.ptp(costs), costs)
    failed = ~scores.success
    time = scores.settle_steps / spec.episode_steps
    lateness = np.maximum(time - _LATE_FROM, 0.0) / (1.0 - _LATE_FROM)
    costs = failed + _WORTH_OF_SPEED * time + _LAST_MOMENT * lateness**2
    # Where every candidate fails, this alone shows the way.
    returns = scores.returns[failed]
    higher = len(returns) - np.searchsorted(np.sort(returns), returns, side="right")
    costs[failed] += _WORST_FAILURE * higher / max(len(returns) - 1, 1)
    return costs


def paired_costs(first: Scores, second: Scores, spec: TaskSpec) -> Array:
    """Return the (2, episodes) costs of two controllers on the same episodes, on one scale."""
    both = Scores.followed_by(*with_diverged_last(first, second))
    return episode_costs(both, spec).reshape(2, -1)


def play_candidates(
    player: Player,
    controller_spec: ControllerSpec,
    adapt: Callable[[Array], Adaptation],
    candidates: Array,
    seeds: Array,
) -> Scores:
    """Play one episode with each of (episodes, entries) candidates.

    `adapt` turns a whole batch of them into an adaptation with a row for each.
    """
    waves = []
    for first in range(0, len(seeds), player.count):
        wave = slice(first, first + player.count)
        rows = np.resize(candidates[wave], (player.count, candidates.shape[1]))
        waves.append(Wave(controller_spec.adapted(adapt(rows)), None, seeds[wave]))
    parts = (gathered([played.columns], player.spec) for played in player.play(waves))
    return functools.reduce(Scores.followed_by, (with_diverged_last(part)[0] for part in parts))
