"""A whole retuning of an experiment's base, for `tune` and for `compare`."""

import dataclasses
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from residual_rl.analysis.limits import wins_within_limits
from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import score
from residual_rl.analysis.tuning.costs import paired_costs
from residual_rl.analysis.tuning.paring import pared, unpared
from residual_rl.analysis.tuning.sensitivity import Sensitivity
from residual_rl.analysis.tuning.tuner import LARGEST_GENERATION, Tuner
from residual_rl.analysis.workers.pool import Pool
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.config.experiment import Experiment
from residual_rl.config.search import Change, Search
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.environment import Environment
from residual_rl.core.progress import progress_bar
from residual_rl.core.settings import parse

_FINAL_SHARE = 8  # the result is settled on an eighth as many episodes as were searched
_PATIENCE = 12  # generations, between the looks at whether to stop
_HARDLY_FAILS = 0.98
# If putting numbers back runs on for this share of the search's time, no further search follows.
_PUTTING_BACK = 0.4


@dataclass(frozen=True)
class Retuned:
    """What a retuning found.

    Attributes:
        params: all of the base's parameters, which may be those that it had.
        changes: those that differ, with what each earns, where that is known.
        episodes: how many the search played.
        was_cut_short: whether the clock ended the search.
    """

    params: Mapping[str, float]
    changes: Sequence[Change] = ()
    episodes: int = 0
    was_cut_short: bool = False


def chosen_search(experiment: Experiment, changes: Mapping[str, Any]) -> Search:
    """Return the task's search, with those of the caller's settings that are not null."""
    given = {name: value for name, value in changes.items() if value is not None}
    return parse(Search, dataclasses.asdict(experiment.settings.default_search) | given, "search")


def retune(
    experiment: Experiment,
    search: Search,
    seed: int,
    engine: str,
    threads: int,
    pool: Pool,
    seconds: float = math.inf,
) -> Retuned:
    """Retune the experiment's base, on simulations that the pool's workers share."""
    player = SharedPlayer(experiment, min(search.batch, LARGEST_GENERATION), engine, threads, pool)
    return tune(player, experiment.base_controller_spec(), search, seed, seconds)


def tune(
    env: Environment | Player,
    controller_spec: ControllerSpec,
    search: Search,
    seed: int,
    seconds: float = math.inf,
) -> Retuned:
    """Probe the base's parameters, search them, and keep the changes that earn something.

    Args:
        env: the simulations. `LARGEST_GENERATION` of them are enough.
        controller_spec: the base, with the parameters to start from.
        search: how many episodes to play.
        seed: chooses the episodes and the candidates.
        seconds: after these, no generation begins. What follows takes about as long again.
    """
    deadline = time.monotonic() + seconds
    last_search = deadline + _PUTTING_BACK * seconds
    player = Player.of(env)
    given = controller_spec.adaptation.state()["base_params"]
    space = Sensitivity(player, controller_spec, seed).space(search.spread)
    if not space.names:
        return Retuned(given)
    updates = -(-search.batch // LARGEST_GENERATION)
    tuner = Tuner(controller_spec, space, search.batch // updates, search.spread, "tune", seed)
    was_cut_short = _search(player, tuner, search, updates, deadline)
    best, changes = pared(player, tuner, space, lambda: time.monotonic() < last_search)
    if best.base_params == given:
        return Retuned(given, (), tuner.episodes, was_cut_short)
    count = max(tuner.episodes // _FINAL_SHARE, search.batch)
    wins = _beats_the_start(player, tuner, best, count)
    if not wins and player.spec.limits:
        best, changes = unpared(player, tuner, space)
        wins = _beats_the_start(player, tuner, best, count)
    if not wins:
        return Retuned(given, (), tuner.episodes, was_cut_short)
    return Retuned(best.state()["base_params"], changes, tuner.episodes, was_cut_short)


def _search(player: Player, tuner: Tuner, search: Search, updates: int, deadline: float) -> bool:
    """Return whether the deadline ended it."""
    objective = player.spec.objective
    values = []
    with progress_bar("retuning the base", search.generations, "generation") as bar:
        for generation in range(1, search.generations + 1):
            values.append(float(np.mean([tuner.step(player) for _ in range(updates)])))
            bar.set_postfix_str(f"{objective.label} {objective.show(values[-1])}", refresh=False)
            bar.update()
            if search.stops_early and generation % _PATIENCE == 0:
                is_solved = player.spec.by_success and np.mean(values[-_PATIENCE:]) >= _HARDLY_FAILS
                if is_solved or tuner.has_settled(2 * _PATIENCE * updates):
                    bar.total = generation
                    break
            if generation < search.generations and time.monotonic() > deadline:
                return True
    return False


def _beats_the_start(player: Player, tuner: Tuner, best: Adaptation, episodes: int) -> bool:
    """Costs are noisy, so the result must prove itself on new episodes."""
    start = tuner.controller_spec
    seeds = tuner.more_seeds(episodes)
    before, after = (score(player, one, None, seeds) for one in (start, start.adapted(best)))
    if after.excess_divergence(before):
        return False
    old, new = paired_costs(before, after, player.spec).mean(axis=1)
    return wins_within_limits(after, before, bool(new < old))
