"""Score a trained run, or a task's base policy, on held-out episodes.

Examples:
  python -m residual_rl.evaluate run=runs/push engine=reference
  python -m residual_rl.evaluate +env=push policy=base randomization=none out=score.json
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from residual_rl.analysis.scoring import score
from residual_rl.cli.arguments import next_command, same_task_command
from residual_rl.cli.launch import launch
from residual_rl.cli.subject import chosen_experiment, without_experiment
from residual_rl.config.base_params import apply_base_params
from residual_rl.core.errors import UserError
from residual_rl.core.progress import progress_bar
from residual_rl.core.seeds import MAX_EPISODES, episode_seeds
from residual_rl.core.settings import parse, within
from residual_rl.storage.files import write_json
from residual_rl.storage.outputs import dated, output_file

_SCORE_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class _Settings:
    run: str | None
    policy: Literal["residual", "base"] | None
    checkpoint: str | int
    base_params: str | None
    episodes: int | None = within(1, MAX_EPISODES)
    seed: int = within(0)
    engine: str | None
    threads: int = within(0, 4096)
    out: str | None
    overwrite: bool


def _evaluate(config: dict[str, Any]) -> None:
    run = None
    if config["run"] is not None:
        from residual_rl.config.run import Run  # imports torch, which the base does not need

        run = Run.open(config["run"])
    experiment = chosen_experiment(config, run, ", or a trained run with run=DIR").for_scoring()
    settings = parse(_Settings, without_experiment(config))
    policy = settings.policy or ("base" if run is None else "residual")
    name = experiment.settings.name
    out = output_file(settings.out or dated("runs", f"{name}_score", ".json"), settings.overwrite)

    if policy == "base":
        controller_spec, actor = (
            apply_base_params(experiment, settings.base_params).base_controller_spec(),
            None,
        )
    elif run is None:
        raise UserError("policy=residual needs a trained run; give run=DIR, or policy=base")
    elif settings.base_params is not None:
        raise UserError(
            "a residual keeps the base that it was trained on. "
            "Add policy=base, or train again with base_params="
        )
    else:
        controller_spec, actor, _ = run.policy(settings.checkpoint)
    engine = settings.engine or ("mujoco" if run is None else run.config.settings.engine)
    episodes = settings.episodes or experiment.settings.default_episodes.scoring
    env = experiment.simulate_for_scoring(episodes, engine, settings.threads)
    seeds = episode_seeds("test", settings.seed, np.arange(episodes))
    with progress_bar("scoring", episodes, "episode") as bar:
        summary = score(env, controller_spec, actor, seeds, bar.update).summary()

    about = {"env": name, "policy": policy, "engine": engine, "seed": settings.seed}
    out.parent.mkdir(parents=True, exist_ok=True)
    write_json(out, {"format_version": _SCORE_VERSION, **about, **summary})
    figures = ", ".join(f"{m.label} {m.show(summary[m.name])}" for m in env.spec.reported)
    print(
        f"{name}, {policy}, {engine}: {figures}, "
        f"mean return {summary['mean_return']:.2f} over {summary['episodes']} episodes"
    )
    following = same_task_command("train") if run is None else next_command("compare", run=run.path)
    print(f"Wrote {out}\nNext: {following}")


if __name__ == "__main__":
    launch("evaluate", _evaluate, __doc__)
