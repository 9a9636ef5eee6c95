"""Retune a task's scripted controller under the task's randomization, with CMA-ES.

Examples:
  python -m residual_rl.tune +env=push out=tuned.yaml
  python -m residual_rl.train +env=push base_params=tuned.yaml
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from residual_rl.analysis.retuning import chosen_search, retune
from residual_rl.analysis.scoring import score
from residual_rl.cli.arguments import same_task_command
from residual_rl.cli.launch import launch
from residual_rl.cli.subject import chosen_experiment, without_experiment
from residual_rl.config.base_params import apply_base_params, write_base_params
from residual_rl.core.seeds import MAX_EPISODES, episode_seeds
from residual_rl.core.settings import parse, within
from residual_rl.storage.outputs import dated, output_file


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


def _tune(config: dict[str, Any]) -> None:
    experiment = chosen_experiment(config, run=None)
    settings = parse(_Settings, without_experiment(config))
    experiment = apply_base_params(experiment, settings.base_params)
    name, search = experiment.settings.name, chosen_search(experiment, settings.search)
    out = output_file(settings.out or dated("runs", f"{name}_tuned", ".yaml"), settings.overwrite)
    episodes = settings.episodes or experiment.settings.default_episodes.scoring
    env = experiment.for_scoring().simulate_for_scoring(episodes, settings.engine, settings.threads)
    out.parent.mkdir(parents=True, exist_ok=True)

    tuned = retune(experiment, search, settings.seed, settings.engine, settings.threads)
    seeds = episode_seeds("test", 0, np.arange(episodes))
    objective = env.spec.objective
    before, after = (
        objective.show(score(env, p.base_controller_spec(), None, seeds).of(objective).mean())
        for p in (experiment, tuned)
    )
    outcome = (
        f"{objective.label.capitalize()} on {episodes} held-out {name} episodes: "
        f"{before} before tuning, {after} after"
    )
    write_base_params(out, tuned, outcome)
    for key, value in tuned.settings.base_params.items():
        print(f"  {key}: {experiment.settings.base_params[key]:g} -> {value:g}")
    print(f"{outcome}\nWrote {out}\nNext: {same_task_command('train', base_params=out)}")


if __name__ == "__main__":
    launch("tune", _tune, __doc__)
