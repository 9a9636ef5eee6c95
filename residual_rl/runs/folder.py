"""A run folder: config.yaml, metrics.csv, result.json, checkpoints/ and tensorboard/."""

from pathlib import Path
from typing import Any

from residual_rl.core.arrays import State
from residual_rl.core.controller import Actor, Design
from residual_rl.core.errors import UserError, unknown_name
from residual_rl.core.files import check_version
from residual_rl.learn.learner import to_tensors
from residual_rl.learn.networks import ActorNetwork
from residual_rl.runs.checkpoint import load_checkpoint
from residual_rl.runs.config import FORMAT_VERSION, RunConfig
from residual_rl.runs.yaml_files import read_yaml, write_yaml


class Run:
    def __init__(self, path: Path, config: RunConfig) -> None:
        self.path = path
        self.config = config

    @classmethod
    def open(cls, folder: str | Path) -> "Run":
        path = Path(folder).expanduser()
        file = path / "config.yaml"
        if not file.is_file():
            cause = "has no config.yaml" if path.exists() else "does not exist"
            raise UserError(f"{path} {cause}; name a folder that residual_rl.train wrote")
        stored = read_yaml(file)
        check_version(stored.pop("format_version", None), FORMAT_VERSION, file)
        try:
            return cls(path, RunConfig.from_config(stored, path))
        except UserError as error:
            raise UserError(f"{file}: {error}") from None

    def write_config(self) -> None:
        self.config.problem.keep_files_in(self.path)
        stored = {"format_version": FORMAT_VERSION, **self.config.to_config()}
        write_yaml(self.path / "config.yaml", stored)

    def checkpoint_path(self, which: str | int) -> Path:
        name = f"step-{which}" if isinstance(which, int) else which
        return self.path / "checkpoints" / f"{name}.safetensors"

    def checkpoint_steps(self) -> list[int]:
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

    def policy(self, which: str | int = "best") -> tuple[Design, Actor, int]:
        """Return a checkpoint's controller design, its actor, and the steps it was trained for."""
        design, network, steps = self.network(which)
        return design, network.act, steps

    def network(self, which: str | int) -> tuple[Design, ActorNetwork, int]:
        config, checkpoint = self.config, self.checkpoint(which)
        design = config.design()
        actor = config.untrained_actor(design)
        try:
            actor.load_state_dict(to_tensors(checkpoint["actor"]))
        except (KeyError, RuntimeError):
            raise self.mismatch(which) from None
        return design, actor, checkpoint["steps"]

    def mismatch(self, which: str | int) -> UserError:
        return UserError(
            f"{self.checkpoint_path(which)} does not fit {self.path / 'config.yaml'}; "
            "undo any edit to that config"
        )
