"""The last part of `residual_rl.new`, which needs the new project to be simulated."""

from dataclasses import replace

from residual_rl.analysis.checking import Checks
from residual_rl.config import catalog
from residual_rl.config.commands.new import new as write_project
from residual_rl.config.experiment import Experiment
from residual_rl.config.project import Project
from residual_rl.config.request import Outcome, Request
from residual_rl.storage.files import read_text, write_text

_UNLIKE_SIDES = "the robot's two sides do not move alike"


def new(request: Request) -> Outcome:
    """Write a project. If its legs look alike but its masses or an arm differ, drop the mirror."""
    outcome = write_project(request)
    if outcome.path is None or outcome.figures["template"] != "quadruped":
        return outcome
    name = outcome.figures["env"]
    with Project(outcome.path).active():
        config = catalog.task_config(name)
        experiment = Experiment.from_config(config["env"], {})
        if Checks(experiment, experiment.task.engines[0], 1, 1).mirror_holds():
            return outcome
    file = outcome.path / "conf" / "env" / f"{name}.yaml"
    write_text(file, f"{read_text(file)}symmetry: false  # {_UNLIKE_SIDES}\n")
    note = f"set symmetry: false, as {_UNLIKE_SIDES}"
    return replace(
        outcome,
        figures={**outcome.figures, "repairs": [*outcome.figures["repairs"], note]},
        summary=f"{outcome.summary}\n  {note.capitalize()}",
    )
