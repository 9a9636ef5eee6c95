"""Builds the base of a controller that is given as text."""

import subprocess
import sys
import textwrap

import numpy as np

from residual_rl.config.experiment import Experiment
from residual_rl.config.project import Project
from residual_rl.config.tuned_patch import tuned_patch
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.controller import Controller

OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (12, 3)).astype(np.float32)


def write(folder, **files):
    for name, text in files.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text))


def pendulum(folder, base="mine.py:control", objects=None, **env):
    """Its control period is 0.05 s, and its actions run from -2 to 2."""
    env = {"name": "gym", "task": "gym:Gym", "id": "Pendulum-v1", "default_steps": {}} | env
    with Project(folder, objects).active():
        return Experiment.from_config({**env, "base": base}, {})


def commands(experiment, **params):
    spec = experiment.base_controller_spec()
    controller = Controller(spec.adapted(Adaptation({**spec.base_params, **params})), 1)
    return [controller(np.pad(row, (0, 4))[None]).command[0, 0] for row in OBSERVATIONS]


def apply_patch(folder, experiment, **params):
    with Project(folder).active():
        patch = tuned_patch(experiment, {**experiment.settings.base_params, **params})
    subprocess.run(["patch", "-p1"], input=patch.content, cwd=folder, check=True)
    return patch


def plain_commands(folder, made="mine.control"):
    """What the files give in a Python that has never heard of this package."""
    code = (
        f"import mine, numpy as np; act = {made}; rows = np.float32({OBSERVATIONS.tolist()});"
        "print(*(np.clip(np.ravel(act(row))[0], -2, 2) for row in rows))"
    )
    return list(
        map(float, subprocess.check_output([sys.executable, "-Bc", code], cwd=folder).split())
    )
