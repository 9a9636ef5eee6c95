"""Judge a residual against its base and against that base retuned, on the same episodes.

Examples:
  python -m residual_rl.compare run=runs/push
  python -m residual_rl.compare run=runs/push engine=bullet require=better
  python -m residual_rl.compare runs=runs/study
  python -m residual_rl.compare +env=push
"""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from residual_rl.analysis.judging import CompareSettings
from residual_rl.cli.arguments import next_command
from residual_rl.cli.launch import launch
from residual_rl.cli.subject import chosen_experiment, without_experiment
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse
from residual_rl.storage.outputs import dated, holding, is_used

_NOT_BETTER = 1
_FILES = (
    "report.html",
    "comparison.mp4",
    "comparison.gif",
    "verdict.json",
    "tuned_base.yaml",
    "study.csv",
)


def _compare(config: dict[str, Any]) -> None:
    settings = parse(CompareSettings, without_experiment(config))
    if settings.run is not None and settings.runs is not None:
        raise UserError("give run=DIR for one run or runs=DIR for a study, not both")
    if settings.require and settings.run is None and settings.runs is None:
        raise UserError("require=better needs a residual to judge; give run=DIR")
    if settings.out is not None:
        _refuse_if_used(Path(settings.out).expanduser(), settings.overwrite)
    verdicts = _one_run(config, settings) if settings.runs is None else _study(config, settings)
    if settings.require and any(word != "better" for one in verdicts for word in one.values()):
        print("require=better is not met", file=sys.stderr)
        sys.exit(_NOT_BETTER)


def _one_run(config: dict[str, Any], settings: CompareSettings) -> list[Mapping[str, str]]:
    run = None
    if settings.run is not None:
        from residual_rl.config.run import Run  # imports torch, which the base does not need

        run = Run.open(settings.run)
    experiment = chosen_experiment(
        config, run, ", a trained run with run=DIR, or several with runs=DIR"
    )
    from residual_rl.analysis.comparison import Comparison

    figures, written = _write(
        Comparison(settings, experiment, run), settings, experiment.settings.name
    )
    if home := figures["training_engine"]:
        print(f"engine={home['engine']}: {home['sentence']}\nengine={figures['engine']}: ", end="")
    print(f"{figures['sentence']}\n{written}")
    if run is None:
        print(f"Next: {next_command('train', env=experiment.settings.name)}")
    return [figures["verdict"]]


def _study(config: dict[str, Any], settings: CompareSettings) -> list[Mapping[str, str]]:
    from residual_rl.analysis.grouping import find_runs
    from residual_rl.analysis.study import Study

    runs, skipped = find_runs(settings.runs or "")
    experiments = [chosen_experiment(config, run) for run in runs]
    study = Study(settings, runs, experiments, skipped)
    figures, written = _write(study, settings, "study")
    print(f"{study.table()}\n{written}\nNext: {next_command('compare', run=runs[0].path)}")
    judging = (task for task in figures["tasks"] if settings.engine in (None, task["engine"]))
    variants = (variant for task in judging for variant in task["variants"])
    verdicts = [run["verdict"] for variant in variants for run in variant["runs"]]
    return verdicts + [{reason: "unfinished"} for reason in skipped]


def _write(job: Any, settings: CompareSettings, name: str) -> tuple[dict[str, Any], str]:
    """Return the job's figures, and a line that says what it wrote."""
    out = dated("comparisons", name) if settings.out is None else Path(settings.out).expanduser()
    with holding(out):
        _refuse_if_used(out, settings.overwrite)
        earlier = {file: (out / file).stat().st_ino for file in _FILES if (out / file).exists()}
        figures = job.write(out)
        # What an earlier comparison left, and this one did not replace, would pass for its own.
        for file, identity in earlier.items():
            if (out / file).stat().st_ino == identity:
                (out / file).unlink()
    return figures, f"Wrote to {out}: {', '.join(file for file in _FILES if (out / file).exists())}"


def _refuse_if_used(out: Path, overwrite: bool) -> None:
    if is_used(out) and not overwrite and any((out / file).exists() for file in _FILES):
        raise UserError(f"{out} holds a comparison; choose another out=, or add overwrite=true")


if __name__ == "__main__":
    launch("compare", _compare, __doc__)
