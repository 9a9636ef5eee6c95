"""What goes into a command's work, and what comes out, whether a shell or Python called it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from residual_rl.config import project

# A task's config also holds training defaults, which other commands have no use for.
_TRAINING_KEYS = (
    *("algo", "algo_defaults", "history", "penalties", "evaluation", "symmetry"),
    *("privileged_critic", "normalization", "normalization_floor", "adr", "pixels"),
    *("recipe", "stages", "deadline", "replay_failures"),
)


@dataclass(frozen=True)
class Request:
    """A command's settings, composed once from the config files and what the caller gave.

    Attributes:
        config: every setting, as plain nested data.
        typed: the dotted names that the caller gave, such as "env" or "algo.envs".
        project: where the user's own configs and code are.
        words: the arguments of the command line, if there was one.
        job: this call's number within a sweep, if it is part of one.
    """

    config: dict[str, Any]
    typed: tuple[str, ...]
    project: project.Project
    words: tuple[str, ...] = ()
    job: int | None = None

    def own_settings(self) -> dict[str, Any]:
        """Return the command's own settings: all but what the task's config brought."""
        typed = {name.partition(".")[0] for name in self.typed}
        brought = {"env", "randomization", *(key for key in _TRAINING_KEYS if key not in typed)}
        return {key: value for key, value in self.config.items() if key not in brought}

    def same_task_command(self, name: str, **arguments: str | Path) -> str:
        """Return the command line of another command, on the task that the caller described."""
        given = dict(word.lstrip("+").partition("=")[::2] for word in self.words)
        kept = ["env", "base_params"]
        if "randomization" not in arguments:
            kept.append("randomization")
        task = {key: value for key, value in given.items() if key.partition(".")[0] in kept}
        return next_command(name, **(task | arguments))


@dataclass(frozen=True)
class Outcome:
    """What a command did. `residual_rl.api` turns it into a result, and the shell prints it.

    Attributes:
        path: the file or folder that it wrote, if any.
        figures: the content of its JSON file. Each key becomes an attribute of the result.
        summary: the lines to print.
        next_step: the command line to suggest.
        failure: what the caller required and did not get. The shell then exits with status 1.
        merit: the figure that a search over settings maximizes.
        told: the start of the summary, if that was printed while the work went on.
    """

    path: Path | None
    figures: Mapping[str, Any] = field(default_factory=dict)
    summary: str = ""
    next_step: str | None = None
    failure: str | None = None
    merit: float | None = None
    told: str = ""


def next_command(name: str, **arguments: str | Path) -> str:
    """Return a command that can be pasted into a shell, whatever its paths hold."""
    words = [f"python -m residual_rl.{name}"]
    for key, value in arguments.items():
        words.append(f"{'+' if key == 'env' else ''}{key}={shlex.quote(str(value))}")
    own = project.current()
    if own.named:
        place = "." if own.folder == Path.cwd() else shlex.quote(str(own.folder))
        words.insert(0, f"{project.VARIABLE}={place}")
    return " ".join(words)
