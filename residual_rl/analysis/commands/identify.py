"""The work of `residual_rl.identify` and `api.identify`."""

from pathlib import Path

from residual_rl.analysis.identification import summary
from residual_rl.analysis.identification.procedure import Identification
from residual_rl.analysis.identification.settings import FitSettings
from residual_rl.config.request import Outcome, Request
from residual_rl.config.subject import chosen_experiment
from residual_rl.core.errors import UserError
from residual_rl.core.settings import parse
from residual_rl.data.recordings.motor_units import MotorUnits
from residual_rl.data.recordings.sources import read_recordings
from residual_rl.storage.files import read_json
from residual_rl.storage.motor_calibration import read_calibration
from residual_rl.storage.outputs import dated, holding, refuse_if_used
from residual_rl.storage.yaml_files import read_yaml


def identify(request: Request) -> Outcome:
    """Do what the settings of conf/identify.yaml ask for, and return what was done."""
    experiment = chosen_experiment(request, run=None)
    settings = parse(FitSettings, request.own_settings())
    if settings.logs is None:
        raise UserError("name the recordings with logs=PATH, as a file or a folder")
    name = experiment.settings.name
    columns = settings.columns
    out = dated("runs", f"{name}_fit") if settings.out is None else Path(settings.out).expanduser()
    if not (settings.overwrite and (out / "fit.json").is_file()):
        refuse_if_used(out, ", or add overwrite=true for a fit")
    rules = read_yaml(Path(columns).expanduser()) if isinstance(columns, str) else columns or {}
    calibration = read_calibration(settings.calibration) if settings.calibration else {}
    motors = MotorUnits(calibration, settings.units, settings.max_relative_target)
    recordings = read_recordings(settings.logs, experiment.task, rules, motors)
    work = Identification(settings, experiment, recordings)
    with holding(out):
        lines = summary.lines(work.write(out))
    lines.append(f"Wrote {out / 'report.html'}")
    following = request.same_task_command("train", randomization=out / "randomization.yaml")
    return Outcome(out, read_json(out / "fit.json"), "\n".join(lines), following)
