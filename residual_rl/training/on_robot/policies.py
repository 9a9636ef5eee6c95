"""The policies that take part in a fine-tuning. Each is a run, with its bundle inside."""

import dataclasses
import functools
from pathlib import Path

from residual_rl.config.experiment import open_bundle
from residual_rl.config.recipe import RECORD_FILE
from residual_rl.config.run import Run
from residual_rl.config.run_config import RunConfig
from residual_rl.core.arrays import State
from residual_rl.deploy.exporting import build_bundle, write_bundle
from residual_rl.storage.bundle import Bundle
from residual_rl.storage.checkpoint import save_checkpoint
from residual_rl.storage.manifest import NETWORK

_EXPORT_EPISODES = 128


class Policy:
    """The `best` of the run in a folder, whose name is the policy's."""

    def __init__(self, folder: Path) -> None:
        self.name = folder.name
        self.run = Run.open(folder)

    @classmethod
    def written(cls, folder: Path, config: RunConfig, checkpoint: State) -> "Policy":
        """Make a folder a run that ships this checkpoint, in place of any that it shipped.

        The config goes first and comes last, so a kill never leaves a mixture that opens.
        """
        (folder / "checkpoints").mkdir(parents=True, exist_ok=True)
        run = Run(folder, config)
        stale = map(run.checkpoint_path, run.checkpoint_steps())
        for path in (folder / "config.yaml", folder / RECORD_FILE, *stale):
            path.unlink(missing_ok=True)
        policy = {key: checkpoint[key] for key in ("steps", "actor", "metrics")}
        for which in (policy["steps"], "latest", "best"):
            save_checkpoint(run.checkpoint_path(which), policy)
        run.write_config()
        return cls(folder)

    @staticmethod
    def exists(folder: Path) -> bool:
        """Return whether `written` has finished in this folder."""
        return (folder / "config.yaml").is_file()

    def ship(self, folder: Path, source: str) -> None:
        """Make this the policy of the run in `folder`, which was fine-tuned from `source`."""
        config = self.run.config
        settings = dataclasses.replace(config.settings, finetuned_from=source)
        self.written(folder, dataclasses.replace(config, settings=settings), self.checkpoint)

    @property
    def checkpoint(self) -> State:
        """The actor's weights, with their `steps` and `metrics`."""
        return self.run.checkpoint("best")

    @functools.cached_property
    def bundle(self) -> Bundle:
        """The policy as a robot runs it, with the ranges that its guards keep to."""
        folder = self.run.path / "bundle"
        if not (folder / NETWORK).is_file():
            folder.mkdir(exist_ok=True)
            self.run.config.experiment.keep_files_in(folder)
            write_bundle(folder, *build_bundle(self.run, "best", _EXPORT_EPISODES, 1))
        return open_bundle(folder)[0]
