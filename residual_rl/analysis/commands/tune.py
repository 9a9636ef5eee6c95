"""The work of `residual_rl.tune` and `api.tune`."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from residual_rl.analysis.judging import rival_contenders
from residual_rl.analysis.repeatability import require_repeatable
from residual_rl.analysis.scoring import score_each
from residual_rl.analysis.tuning.changes import (
    change_figures,
    change_lines,
    patch_lines,
    write_patch,
)
from residual_rl.analysis.tuning.retuning import chosen_search, retune
from residual_rl.analysis.workers.pool import Pool
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.config.base_params import apply_base_params, write_base_params
from residual_rl.config.request import Outcome, Request
from residual_rl.config.subject import chosen_experiment
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import MAX_EPISODES, episode_seeds
from residual_rl.core.settings import parse, within
from residual_rl.storage.outputs import dated, output_file
from residual_rl.storage.yaml_files import read_yaml

_MINUTES_FOR_AN_OWN_TASK = 10.0
_SEARCHING = 0.4  # of the time; putting numbers back and scoring the result take the rest
_FEWEST_EPISODES = 32


@dataclass(frozen=True, kw_only=True)
class _Settings:
    base_params: str | None
    search: dict[str, Any]
    episodes: int | None = within(1, MAX_EPISODES)
    minutes: float | None = within(1e-3, 1e6)
    seed: int = within(0)
    engine: str
    threads: int = within(0, 4096)
    out: str | None
    overwrite: bool


def tune(request: Request) -> Outcome:
    """Do what the settings of conf/tune.yaml ask for, and return what was done."""
    began = time.monotonic()
    experiment = chosen_experiment(request, run=None)
    settings = parse(_Settings, request.own_settings())
    experiment = apply_base_params(experiment, settings.base_params)
    name = experiment.settings.name
    search = chosen_search(experiment, settings.search)
    out = output_file(settings.out or dated("runs", f"{name}_tuned", ".yaml"), settings.overwrite)
    patch_path = output_file(out.with_suffix(".patch"), settings.overwrite)
    if patch_path == out:
        raise UserError(
            "out= names the parameter file, and the patch goes beside it; end it in .yaml"
        )
    minutes = settings.minutes
    if "minutes" not in request.typed and experiment.is_users_own:
        minutes = _MINUTES_FOR_AN_OWN_TASK
    episodes = settings.episodes or experiment.settings.default_episodes.scoring
    engine = settings.engine
    threads = settings.threads
    pool = Pool.local(threads)
    player = SharedPlayer.for_scoring(experiment.for_scoring(), episodes, engine, threads, pool)
    require_repeatable(experiment, engine)
    rule = experiment.task.success_rule
    out.parent.mkdir(parents=True, exist_ok=True)

    with pool:
        seconds = _SEARCHING * 60 * (minutes or math.inf) - (time.monotonic() - began)
        found = retune(experiment, search, settings.seed, engine, threads, pool, seconds)
        if found.was_cut_short and settings.episodes is None:
            episodes = min(episodes, max(found.episodes // 8, _FEWEST_EPISODES))
        seeds = episode_seeds("test", 0, np.arange(episodes))
        tuned = experiment.with_base_params(found.params)
        scores = list(score_each(player, rival_contenders(experiment, tuned), seeds).values())
    objective = player.spec.objective
    before, after = (objective.show(one.of(objective).mean()) for one in scores)
    sentence = (
        f"{objective.label.capitalize()} on {episodes} held-out {name} episodes: "
        f"{before} before tuning, {after} after"
    )
    write_base_params(out, tuned, sentence)
    changes = change_figures(experiment, found.params, found.changes)
    lines = change_lines(changes, objective) or ["No change was shown to help."]
    lines += [sentence, rule]
    if found.was_cut_short:
        lines.append(
            f"The clock ended the search after {found.episodes:,} episodes. "
            "More minutes may find more, and minutes=null lifts the limit."
        )
    write_patch(patch_path, experiment, found.params)
    lines += [f"Wrote {out}", *patch_lines(patch_path, experiment, found.params)]
    figures = {**read_yaml(out), **changes, "search_episodes": found.episodes}
    figures |= {"before": scores[0].summary(), "after": scores[1].summary()}
    summary = "\n".join(filter(None, lines))
    return Outcome(out, figures, summary, request.same_task_command("train", base_params=out))
