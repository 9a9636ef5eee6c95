"""The code and the model that a policy was trained with, and whether they are still the same."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from residual_rl.config import references
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Controller, ControllerSpec
from residual_rl.storage.checkpoint import load_checkpoint, save_checkpoint

PROVENANCE_FILE = "provenance.safetensors"
_TOLERANCE = 1e-4  # of half an action's range
_MOST_NUMBERS = 200_000


def base_commands(controller_spec: ControllerSpec, observations: Array) -> Array:
    """Return a new controller's (steps, entries) commands for one episode's observations."""
    controller = Controller(controller_spec, 1)
    return np.array([controller(row[None]).command[0] for row in observations])


def differing(controller_spec: ControllerSpec, commands: Array, others: Array) -> Array:
    """Return the mask of the commands' entries that differ by more than rounding."""
    return ~(np.abs(commands - others) <= _TOLERANCE * controller_spec.spec.action_half_range)


@dataclass(frozen=True)
class Provenance:
    """What a run knows of its user's code.

    Attributes:
        digests: from `Experiment.source_digests`.
        observations, commands: one episode of the base, each (steps, entries). They show a change
            that no digest does, in a data file or a library. A base that is no user's has none.
    """

    digests: dict[str, str]
    observations: Array | None = None
    commands: Array | None = None

    @classmethod
    def of(cls, experiment: Experiment, observations: Array | None) -> "Provenance":
        """Return it as things are now. `observations` are of an episode that the base drove."""
        digests = experiment.source_digests()
        if observations is None or not references.own_reference(experiment.settings.base):
            return cls(digests)
        observations = observations[: _MOST_NUMBERS // observations.shape[1]]
        commands = base_commands(experiment.base_controller_spec(), observations)
        return cls(digests, observations, commands)

    def edited(self, experiment: Experiment) -> list[str]:
        """Return what has changed since, in words that name the files."""
        edited = experiment.edited_sources(self.digests)
        if edited or self.observations is None or self.commands is None:
            return edited
        base = experiment.base_controller_spec()
        if self.observations.shape[1] != base.spec.observation.size:
            return ["the task's observation"]
        if differing(base, base_commands(base, self.observations), self.commands).any():
            return [f"what {experiment.settings.base} commands, or a file or library that it uses,"]
        return []

    def save(self, folder: Path) -> None:
        """Write it to a run's folder."""
        save_checkpoint(folder / PROVENANCE_FILE, vars(self))

    @classmethod
    def load(cls, folder: Path) -> "Provenance | None":
        """Return that of a run's folder. A run of format 1 or 2 has none."""
        path = folder / PROVENANCE_FILE
        if not path.exists():
            return None
        state = load_checkpoint(path)
        return cls(state.get("digests", {}), state.get("observations"), state.get("commands"))
