"""A run folder: config.yaml, metrics.csv, result.json, checkpoints/ and tensorboard/."""

from pathlib import Path
from typing import Any

from residual_rl.core.arrays import State
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.storage.checkpoint import load_checkpoint


class RunFolder:
    """The files of one run. `config.run.Run` adds what they mean: a task and a policy."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def checkpoint_path(self, which: str | int) -> Path:
        """Return the file of a named checkpoint, such as "best", or of the one at a step."""
        name = f"step-{which}" if isinstance(which, int) else which
        return self.path / "checkpoints" / f"{name}.safetensors"

    def checkpoint_steps(self) -> list[int]:
        """Return the steps at which there are checkpoints, in rising order."""
        numbers = (path.stem[5:] for path in self.path.glob("checkpoints/step-*.safetensors"))
        return sorted(int(number) for number in numbers if number.isdecimal())

    def checkpoint(self, which: str | int) -> State:
        """Load `best`, `latest`, or the checkpoint at a step."""
        valid: list[str | int] = ["best", "latest", *self.checkpoint_steps()]
        if which not in valid:
            raise unknown_name("checkpoint", which, map(str, valid))
        return load_checkpoint(self.checkpoint_path(which))

    def curve(self) -> list[dict[str, Any]]:
        """Return the rows of metrics.csv, as the newest checkpoint of a step holds them."""
        steps = self.checkpoint_steps()
        return self.checkpoint(steps[-1] if steps else "best")["metrics"]

    def mismatch(self, which: str | int) -> UserError:
        """Return the error for a checkpoint that the run's config cannot have produced."""
        return UserError(
            f"{self.checkpoint_path(which)} does not fit {self.path / 'config.yaml'}; "
            "undo any edit to that config"
        )
