"""The work of `residual_rl.compare` and `api.compare`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from residual_rl.analysis.judging import CompareSettings
from residual_rl.analysis.workers.pool import Pool
from residual_rl.config.request import Outcome, Request, next_command
from residual_rl.config.subject import chosen_experiment
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse
from residual_rl.storage.outputs import dated, holding, is_used, replacing_together

_FILES = (
    "report.html",
    "failures.html",
    "comparison.mp4",
    "comparison.gif",
    "tuned_base.yaml",
    "study.csv",
    "verdict.json",  # last, as it marks a comparison that is whole
)
_CONDITIONS = ("run", "env", "randomization", "checkpoint", "episodes", "seed", "engine", "camera")


def compare(request: Request) -> Outcome:
    """Do what the settings of conf/compare.yaml ask for, and return what was done."""
    settings = parse(CompareSettings, request.own_settings())
    if settings.run is not None and settings.runs is not None:
        raise UserError("give run=DIR for one run or runs=DIR for a study, not both")
    if settings.require and settings.run is None and settings.runs is None:
        raise UserError("require=better needs a policy to judge; give run=DIR")
    if settings.out is not None:
        _refuse_if_used(Path(settings.out).expanduser(), settings.overwrite)
    job = _one_run if settings.runs is None else _study
    with Pool.local(settings.threads) as pool:
        outcome, verdicts = job(request, settings, pool)
    words = {word for one in verdicts for word in one.values()}
    if settings.require and words - {"better", None}:
        return replace(outcome, failure="require=better is not met")
    return outcome


def _one_run(
    request: Request, settings: CompareSettings, pool: Pool
) -> tuple[Outcome, list[Mapping[str, str]]]:
    run = None
    if settings.run is not None:
        from residual_rl.config.run import Run  # imports torch, which the base does not need

        run = Run.open(settings.run)
    experiment = chosen_experiment(
        request, run, ", a trained run with run=DIR, or several with runs=DIR"
    )
    from residual_rl.analysis.comparison import Comparison, headline

    comparison = Comparison(settings, experiment, run, pool, partial(_replay_command, request))
    out, figures, written = _write(comparison, settings, experiment.settings.name)
    diagnosis = figures["diagnosis"]
    limit = diagnosis and f"{diagnosis['sentence']} {diagnosis['advice']}"
    told = headline(figures)
    summary = "\n".join(filter(None, [told, limit, figures["margins_sentence"], written]))
    following = next_command("train", env=experiment.settings.name) if run is None else None
    if run is not None and figures["unfinished"]:
        following = next_command("train", resume=run.path)
    faults = {key: key for key in ("unfinished", "edited") if figures[key]}
    return Outcome(out, figures, summary, following, told=told), [figures["verdict"], faults]


def _replay_command(request: Request, episode: int) -> str:
    """Return what replays an episode under the conditions of this comparison."""
    if not request.words:
        return f"api.replay(episode={episode}), with the run and the conditions that compare had"
    given = dict(word.lstrip("+").partition("=")[::2] for word in request.words)
    kept = {key: value for key, value in given.items() if key.partition(".")[0] in _CONDITIONS}
    return next_command("replay", **kept, episode=str(episode))


def _study(
    request: Request, settings: CompareSettings, pool: Pool
) -> tuple[Outcome, list[Mapping[str, str]]]:
    from residual_rl.analysis.grouping import find_runs
    from residual_rl.analysis.study import Study

    runs, skipped = find_runs(settings.runs or "")
    experiments = [chosen_experiment(request, run) for run in runs]
    study = Study(settings, runs, experiments, skipped, pool)
    out, figures, written = _write(study, settings, "study")
    following = next_command("compare", run=runs[0].path)
    outcome = Outcome(out, figures, f"{study.table()}\n{written}", following)
    judging = (task for task in figures["tasks"] if settings.engine in (None, task["engine"]))
    variants = (variant for task in judging for variant in task["variants"])
    verdicts = [run["verdict"] for variant in variants for run in variant["runs"]]
    verdicts += [{str(run.path): "edited"} for run in runs if run.edited()]
    return outcome, verdicts + [{reason: "unfinished"} for reason in skipped]


def _write(job: Any, settings: CompareSettings, name: str) -> tuple[Path, dict[str, Any], str]:
    """Return the job's folder, its figures, and a line that says what it wrote."""
    out = dated("comparisons", name) if settings.out is None else Path(settings.out).expanduser()
    with holding(out):
        _refuse_if_used(out, settings.overwrite)
        with replacing_together(out, _FILES) as staged:
            figures = job.write(staged)
    written = ", ".join(file for file in _FILES if (out / file).exists())
    return out, figures, f"Wrote to {out}: {written}"


def _refuse_if_used(out: Path, overwrite: bool) -> None:
    if is_used(out) and not overwrite and any((out / file).exists() for file in _FILES):
        raise UserError(f"{out} holds a comparison; choose another out=, or add overwrite=true")
