"""Retunes an experiment's base, for `tune` and for `compare`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from residual_rl.analysis.tuning import LARGEST_GENERATION, tune
from residual_rl.analysis.workers.pool import Pool
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.config.experiment import Experiment
from residual_rl.config.search import Search
from residual_rl.core.progress import progress_bar
from residual_rl.core.settings import parse


def chosen_search(experiment: Experiment, changes: Mapping[str, Any]) -> Search:
    """Return the task's search, with those of the caller's settings that are not null."""
    given = {name: value for name, value in changes.items() if value is not None}
    return parse(Search, dataclasses.asdict(experiment.settings.default_search) | given, "search")


def retune(
    experiment: Experiment, search: Search, seed: int, engine: str, threads: int, pool: Pool
) -> Experiment:
    """Return the experiment with the base parameters that a search of this size finds best."""
    player = SharedPlayer(experiment, min(search.batch, LARGEST_GENERATION), engine, threads, pool)
    objective = player.spec.objective
    with progress_bar("retuning the base", search.generations, "generation") as bar:

        def show(value: float) -> None:
            bar.set_postfix_str(f"{objective.label} {objective.show(value)}", refresh=False)
            bar.update()

        return experiment.with_base_params(
            tune(player, experiment.base_controller_spec(), search, seed, show)
        )
