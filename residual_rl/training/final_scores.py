"""Scores what a run ships on held-out episodes, beside its base and its retuned base."""

from typing import Any

import numpy as np

from residual_rl.analysis.kept_scores import Scored, keep_scores
from residual_rl.analysis.scoring import Contender, score_each
from residual_rl.analysis.tuning.changes import change_figures
from residual_rl.config.experiment import SCORED_TOGETHER
from residual_rl.config.run import Run
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.seeds import episode_seeds
from residual_rl.training.placement import Placement


def final_scores(run: Run, placement: Placement) -> dict[str, Any]:
    """Return the keys of result.json that describe the run's `best` policy and its rivals.

    If no search retuned the base, `tuned_base` is the base. With recipe=residual it is None.
    """
    experiment = run.config.experiment.for_scoring()
    episodes = run.config.evaluation.final_episodes
    record = run.config.record
    player = placement.player(run.config, experiment, min(episodes, SCORED_TOGETHER))
    # Every run is judged on the same test episodes, so that runs can be compared in pairs.
    seeds = episode_seeds("test", 0, np.arange(episodes))
    controller_spec, actor, best_steps = run.policy("best")
    given = experiment.base_controller_spec()
    contenders = {"base": Contender("", given), "residual": Contender("", controller_spec, actor)}
    searches = {}
    if record is not None and record.rival is not None:
        contenders["tuned_base"] = Contender("", given.adapted(Adaptation(record.rival)))
        searches = {
            "tuned_params": record.rival,
            **change_figures(experiment, record.rival, record.changes),
            "search_episodes": {
                "recipe": record.tuning_episodes,
                "tuned_base": record.rival_episodes,
            },
        }
    before_s = player.seconds
    scored = score_each(player, contenders, seeds)
    keep_scores(run, contenders, Scored(scored, player.seconds - before_s))
    scores = {key: one.summary() for key, one in scored.items()}
    return {
        "best_steps": best_steps,
        "base": scores["base"],
        "tuned_base": None if record is None else scores.get("tuned_base", scores["base"]),
        "residual": scores["residual"],
        "shipped_params": {
            name: float(value) for name, value in controller_spec.base_params.items()
        },
        **searches,
    }
