"""The work of `residual_rl.evaluate` and `api.evaluate`."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from residual_rl.analysis.repeatability import require_repeatable
from residual_rl.analysis.scoring import score, with_diverged_last
from residual_rl.analysis.workers.pool import Pool
from residual_rl.analysis.workers.shared_player import SharedPlayer
from residual_rl.config.base_params import apply_base_params
from residual_rl.config.request import Outcome, Request, next_command
from residual_rl.config.subject import chosen_experiment
from residual_rl.core.errors import UserError
from residual_rl.core.progress import progress_bar, warn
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


def evaluate(request: Request) -> Outcome:
    """Do what the settings of conf/evaluate.yaml ask for, and return what was done."""
    settings = parse(_Settings, request.own_settings())
    run = None
    if settings.run is not None:
        from residual_rl.config.run import Run  # imports torch, which the base does not need

        run = Run.open(settings.run)
        for note in filter(None, (run.unfinished_note(), run.edited_note())):
            warn(note)
    experiment = chosen_experiment(request, run, ", or a trained run with run=DIR").for_scoring()
    policy = settings.policy or ("base" if run is None else "residual")
    name = experiment.settings.name
    out = output_file(settings.out or dated("runs", f"{name}_score", ".json"), settings.overwrite)

    if policy == "base":
        controller_spec = apply_base_params(experiment, settings.base_params).base_controller_spec()
        actor = None
    elif run is None:
        raise UserError("policy=residual needs a trained run; give run=DIR, or policy=base")
    elif settings.base_params is not None:
        raise UserError(
            "a policy keeps the base that it was trained on. "
            "Add policy=base, or train again with base_params="
        )
    else:
        controller_spec, actor, _ = run.policy(settings.checkpoint)
    engine = settings.engine or ("mujoco" if run is None else run.config.settings.engine)
    episodes = settings.episodes or experiment.settings.default_episodes.scoring
    pool = Pool.local(settings.threads)
    player = SharedPlayer.for_scoring(experiment, episodes, engine, settings.threads, pool)
    seeds = episode_seeds("test", settings.seed, np.arange(episodes))
    require_repeatable(experiment, engine)
    rule = experiment.task.success_rule
    with pool, progress_bar("scoring", episodes, "episode") as bar:
        scores = score(player, controller_spec, actor, seeds, bar.update)
        if actor is not None and scores.diverged.any():  # all its episodes may have been cut short
            base = score(player, experiment.base_controller_spec(), None, seeds)
            scores, _ = with_diverged_last(scores, base)
    summary = scores.summary()

    about = {"env": name, "policy": policy, "engine": engine, "seed": settings.seed}
    out.parent.mkdir(parents=True, exist_ok=True)
    figures = {"format_version": _SCORE_VERSION, **about, **summary}
    write_json(out, figures)
    shown = ", ".join(f"{m.label} {m.show(summary[m.name])}" for m in player.spec.reported)
    text = (
        f"{name}, {'base' if policy == 'base' else 'the policy'}, {engine}: {shown}, "
        f"mean return {summary['mean_return']:.2f} over {summary['episodes']} episodes"
    )
    if summary["diverged"]:
        text += f", of which {summary['diverged']} diverged and count as the worst"
    if rule:
        text += f"\n{rule}"
    if run is None:
        following = request.same_task_command("train")
    else:
        following = next_command("compare", run=run.path)
    return Outcome(out, figures, f"{text}\nWrote {out}", following)
