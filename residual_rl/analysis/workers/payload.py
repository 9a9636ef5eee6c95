"""A config with the networks that it names, so that a worker needs no shared disk."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from residual_rl.config.experiment import Experiment


@dataclass(frozen=True)
class WorkerPayload:
    """A config, and the content of each file that it names, by relative path."""

    config: dict[str, Any]
    files: dict[str, bytes]

    @classmethod
    def of(cls, config: dict[str, Any], experiment: Experiment) -> "WorkerPayload":
        """Return the config with the networks that its experiment uses."""
        with tempfile.TemporaryDirectory() as name:
            experiment.keep_files_in(folder := Path(name))
            kept = (path for path in folder.rglob("*") if path.is_file())
            return cls(config, {str(path.relative_to(folder)): path.read_bytes() for path in kept})

    def unpack(self, folder: Path) -> Path:
        """Write the files into `folder`, and return it."""
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
        return folder

    @contextlib.contextmanager
    def opened(self) -> Iterator[Experiment]:
        """Yield the experiment. Its files last for the block alone, as a worker may be killed."""
        with tempfile.TemporaryDirectory() as folder:
            holder = self.unpack(Path(folder))
            yield Experiment.from_config(self.config["env"], self.config["randomization"], holder)
