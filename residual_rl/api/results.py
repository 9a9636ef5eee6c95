"""What the functions return: the content of a command's JSON file, with its keys as attributes.

The classes annotate the keys that most programs use. Every other key of the file is there too.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from residual_rl.config.project import Project
from residual_rl.config.request import Outcome
from residual_rl.core.errors import UserError


class Record(dict[str, Any]):
    """A dictionary whose keys can also be read as attributes, at every depth."""

    def __init__(self, content: Mapping[str, Any]) -> None:
        super().__init__({key: _with_records(value) for key, value in content.items()})

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no '{name}' here; there are: {', '.join(self)}")
        return self[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


def _with_records(value: Any) -> Any:
    if isinstance(value, Mapping):
        return Record(value)
    return [_with_records(item) for item in value] if isinstance(value, list | tuple) else value


class Score(Record):
    """One policy's means over held-out episodes. `success_rate` runs from 0 to 1."""

    episodes: int
    success_rate: float
    mean_return: float
    settle_seconds: float
    failures: dict[str, int]


class Result(Record):
    """What one call did. It can be passed wherever a path is taken, and prints as a summary.

    Attributes:
        warnings: what the call left out, such as a video on a machine without OpenGL.
    """

    def __init__(self, outcome: Outcome, project: Project, warnings: Sequence[str]) -> None:
        super().__init__(outcome.figures)
        self.outcome = outcome
        self.project = project
        self.warnings = list(warnings)

    @property
    def path(self) -> Path:
        """The file or folder that the call wrote. Raises `UserError` if it wrote none."""
        if self.outcome.path is None:
            raise UserError("this call wrote no file, so its result has no path")
        return self.outcome.path

    @property
    def passed(self) -> bool:
        """False if `require` was not met or `check` found a fault, as exit status 1 would say."""
        return self.outcome.failure is None

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return self.outcome.summary or super().__repr__()

    def __repr__(self) -> str:
        # A notebook shows this, and a manifest or a verdict would fill its screen.
        place = "" if self.outcome.path is None else f" of {self.outcome.path}"
        return f"<{type(self).__name__}{place}, with {', '.join(self)}>"


class TrainResult(Result):
    """A run's result.json. `path` is the run's folder."""

    steps: int
    best_steps: int
    seconds: float
    base: Score
    tuned_base: Score | None
    residual: Score
    stages: list[Record]


class EvaluateResult(Result, Score):
    """A score file. `path` is that file."""

    env: str
    policy: str
    engine: str


class TuneResult(Result):
    """A parameter file, with the base's scores before and after. `path` is that file."""

    before: Score
    after: Score


class CompareResult(Result):
    """verdict.json. For one run, `verdict` has a word for each rival, such as "better"."""

    sentence: str
    verdict: dict[str, str | None]


class ExportResult(Result):
    """A bundle's manifest.json. `path` is the bundle's folder."""

    checkpoint_steps: int


class CheckResult(Result):
    """Each of `findings` has a `status`, a `topic` and a `message`. `faults` counts the faults."""

    findings: list[Record]
    faults: int


class IdentifyResult(Result):
    """fit.json. `path` is the folder, which also holds randomization.yaml and report.html."""

    parameters: dict[str, Record]
    servos: dict[str, Record]
    held_out_errors: dict[str, Record]
    open_loop_errors: Record | None
    warning: str | None
