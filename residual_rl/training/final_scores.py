"""Scores what a run ships on held-out episodes, beside its base and its retuned base."""

from typing import Any

import numpy as np

from residual_rl.analysis.scoring import score
from residual_rl.config.experiment import SCORED_TOGETHER
from residual_rl.config.run import Run
from residual_rl.core.seeds import episode_seeds
from residual_rl.training.placement import Placement


def final_scores(run: Run, placement: Placement) -> dict[str, Any]:
    """Return the keys of result.json that describe the run's `best` policy and its rivals.

    If no search retuned the base, `tuned_base` is the base. With recipe=residual it is None.
    """
    experiment, settings = run.config.experiment.for_scoring(), run.config.settings
    episodes, record = settings.evaluation.final_episodes, run.config.record
    env = placement.more_simulations(run.config, experiment, min(episodes, SCORED_TOGETHER))
    # Every run is judged on the same test episodes, so that runs can be compared in pairs.
    seeds = episode_seeds("test", 0, np.arange(episodes))
    controller_spec, actor, best_steps = run.policy("best")
    base = score(env, experiment.base_controller_spec(), None, seeds).summary()
    figures = {
        "best_steps": best_steps,
        "base": base,
        "tuned_base": None if record is None else base,
        "residual": score(env, controller_spec, actor, seeds).summary(),
        "shipped_params": controller_spec.adaptation.state()["base_params"],
    }
    if record is not None and record.rival is not None:
        rival = experiment.with_base_params(record.rival).base_controller_spec()
        figures |= {
            "tuned_base": score(env, rival, None, seeds).summary(),
            "tuned_params": record.rival,
            "search_episodes": {
                "recipe": record.tuning_episodes,
                "tuned_base": record.rival_episodes,
            },
        }
    return figures
