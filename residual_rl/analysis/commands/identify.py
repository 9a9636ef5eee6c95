"""The work of `residual_rl.identify` and `api.identify`."""

from pathlib import Path

from residual_rl.analysis.identifying import FitSettings, Identification, describe
from residual_rl.config.request import Outcome, Request
from residual_rl.config.subject import chosen_experiment
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.storage.files import read_json
from residual_rl.storage.outputs import dated, holding, refuse_if_used
from residual_rl.storage.yaml_files import read_yaml


def identify(request: Request) -> Outcome:
    """Do what the settings of conf/identify.yaml ask for, and return what was done."""
    experiment = chosen_experiment(request, run=None)
    settings = parse(FitSettings, request.own_settings())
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
    lines = [f"Fitted to {figures['fitted_on']} recordings, with {figures['held_out']} held out:"]
    lines += [f"  {term}: {describe(fitted)}" for term, fitted in figures["parameters"].items()]
    if missing := ", ".join(figures["not_recorded"]):
        lines.append(f"Not recorded, so taken as at the start: {missing}")
    lines.append(f"Wrote {out / 'report.html'}")
    following = request.same_task_command("train", randomization=out / "randomization.yaml")
    return Outcome(out, read_json(out / "fit.json"), "\n".join(lines), following)
