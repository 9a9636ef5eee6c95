"""Fit a task's physical parameters and latency to recordings of the real robot.

Examples:
  python -m residual_rl.identify +env=push logs=rollouts/shadow out=fit
  python -m residual_rl.identify +env=my_task logs=arm.csv columns=columns.yaml
  python -m residual_rl.train +env=push randomization=fit/randomization.yaml
"""

from pathlib import Path
from typing import Any

from residual_rl.analysis.identifying import FitSettings, Identification, describe
from residual_rl.cli.arguments import same_task_command
from residual_rl.cli.launch import launch
from residual_rl.cli.subject import chosen_experiment, without_experiment
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.storage.outputs import dated, holding, refuse_if_used
from residual_rl.storage.yaml_files import read_yaml


def _identify(config: dict[str, Any]) -> None:
    experiment = chosen_experiment(config, run=None)
    settings = parse(FitSettings, without_experiment(config))
    if settings.logs is None:
        raise UserError("name the recordings with logs=PATH, as a file or a folder")
    name, columns = experiment.settings.name, settings.columns
    out = dated("runs", f"{name}_fit") if settings.out is None else Path(settings.out).expanduser()
    if not (settings.overwrite and (out / "fit.json").is_file()):
        refuse_if_used(out, ", or add overwrite=true for a fit")
    rules = read_yaml(Path(columns).expanduser()) if isinstance(columns, str) else columns or {}
    work = Identification(
        settings, experiment, read_recordings(settings.logs, experiment.task, rules)
    )
    with holding(out):
        figures = work.write(out)
    print(f"Fitted to {figures['fitted_on']} recordings, with {figures['held_out']} held out:")
    for term, fitted in figures["parameters"].items():
        print(f"  {term}: {describe(fitted)}")
    if figures["not_recorded"]:
        print(f"Not recorded, so taken as at the start: {', '.join(figures['not_recorded'])}")
    print(f"Wrote {out / 'report.html'}")
    print(f"Next: {same_task_command('train', randomization=out / 'randomization.yaml')}")


if __name__ == "__main__":
    launch("identify", _identify, __doc__)
