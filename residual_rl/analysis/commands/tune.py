"""The work of `residual_rl.tune` and `api.tune`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from residual_rl.analysis.judging import rival_contenders
from residual_rl.analysis.repeatability import require_repeatable
from residual_rl.analysis.retuning import chosen_search, retune
from residual_rl.analysis.scoring import score_each
from residual_rl.analysis.workers.pool import Pool
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.config.base_params import apply_base_params, write_base_params
from residual_rl.config.request import Outcome, Request
from residual_rl.config.subject import chosen_experiment
from residual_rl.core.seeds import MAX_EPISODES, episode_seeds
from residual_rl.core.settings import parse, within
from residual_rl.storage.outputs import dated, output_file
from residual_rl.storage.yaml_files import read_yaml


@dataclass(frozen=True, kw_only=True)
class _Settings:
    base_params: str | None
    search: dict[str, Any]
    episodes: int | None = within(1, MAX_EPISODES)
    seed: int = within(0)
    engine: str
    threads: int = within(0, 4096)
    out: str | None
    overwrite: bool


def tune(request: Request) -> Outcome:
    """Do what the settings of conf/tune.yaml ask for, and return what was done."""
    experiment = chosen_experiment(request, run=None)
    settings = parse(_Settings, request.own_settings())
    experiment = apply_base_params(experiment, settings.base_params)
    name, search = experiment.settings.name, chosen_search(experiment, settings.search)
    out = output_file(settings.out or dated("runs", f"{name}_tuned", ".yaml"), settings.overwrite)
    episodes = settings.episodes or experiment.settings.default_episodes.scoring
    engine, threads = settings.engine, settings.threads
    pool = Pool.local(threads)
    player = SharedPlayer.for_scoring(experiment.for_scoring(), episodes, engine, threads, pool)
    require_repeatable(experiment, engine)
    rule = experiment.task.success_rule
    out.parent.mkdir(parents=True, exist_ok=True)

    seeds = episode_seeds("test", 0, np.arange(episodes))
    with pool:
        tuned = retune(experiment, search, settings.seed, engine, threads, pool)
        scores = list(score_each(player, rival_contenders(experiment, tuned), seeds).values())
    objective = player.spec.objective
    before, after = (objective.show(one.of(objective).mean()) for one in scores)
    sentence = (
        f"{objective.label.capitalize()} on {episodes} held-out {name} episodes: "
        f"{before} before tuning, {after} after"
    )
    write_base_params(out, tuned, sentence)
    lines = [
        f"  {key}: {experiment.settings.base_params[key]:g} -> {value:g}"
        for key, value in tuned.settings.base_params.items()
    ]
    figures = {**read_yaml(out), "before": scores[0].summary(), "after": scores[1].summary()}
    summary = "\n".join(filter(None, [*lines, sentence, rule, f"Wrote {out}"]))
    return Outcome(out, figures, summary, request.same_task_command("train", base_params=out))
