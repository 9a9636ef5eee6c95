"""Checks `env.residual_off_in` against a wrapped controller, which declares no phases."""

import re

import numpy as np

from residual_rl.analysis.playing import play
from residual_rl.config.experiment import Experiment
from residual_rl.config.tunables import numbers_of
from residual_rl.core.controller import Controller
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.seeds import episode_seeds
from residual_rl.core.wrapped_base import WrappedBase

_EPISODES = 16


def require_known_phases(experiment: Experiment, engine: str) -> None:
    """Raise `UserError` for a name that the controller neither enters nor has in its source.

    The source counts because a phase may be too rare to show in a few episodes.
    """
    named = [name.lower() for name in experiment.settings.phases_off]
    if not named or not issubclass(experiment.base, WrappedBase):
        return
    entered = _entered(experiment, engine)
    for name in named:
        if name not in entered and not _is_written(name, experiment):
            raise unknown_name("phase in env.residual_off_in", name, entered)
    if set(entered) <= set(named):
        raise UserError(
            "env.residual_off_in names every phase, so nothing can be learned; leave one out"
        )


def _entered(experiment: Experiment, engine: str) -> list[str]:
    env = experiment.simulate_up_to(_EPISODES, engine, 1)
    controller = Controller(experiment.base_controller_spec(), env.count)
    names = []
    for running, _, _ in play(env, controller, episode_seeds("tune", 0, np.arange(env.count))):
        names += controller.base.phase_names(np.flatnonzero(running))
    return list(dict.fromkeys(name.lower() for name in names))


def _is_written(name: str, experiment: Experiment) -> bool:
    """Whether one of the controller's files has the name in quotes, after a dot, or as a value."""
    numbers = numbers_of(experiment.base)
    files = numbers.reach.units if numbers else ()
    word = re.escape(name)
    written = rf"""["']{word}["']|\.{word}\b|(phase|state)\s*=\s*{word}\b"""
    return any(re.search(written, file.text, re.IGNORECASE) for file in files)
