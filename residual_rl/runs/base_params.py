"""The file of base parameters that `tune` writes and `base_params=` reads."""

from pathlib import Path

from residual_rl.core.errors import UserError
from residual_rl.core.settings import convert
from residual_rl.runs.files import check_version, read_yaml, write_yaml
from residual_rl.runs.problem import Problem

FORMAT_VERSION = 1


def write_base_params(path: Path, problem: Problem, comment: str) -> None:
    settings = problem.settings
    data = {"format_version": FORMAT_VERSION, "base": settings.base, "params": settings.base_params}
    write_yaml(path, data, comment)


def apply_base_params(problem: Problem, file: str | None) -> Problem:
    """Return the problem with the file's parameters. Bare `name: value` lines are read too."""
    if file is None:
        return problem
    path = Path(file).expanduser()
    data = _lowercase(read_yaml(path), path)
    check_version(data.pop("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    base = data.pop("base", problem.settings.base)
    if base != problem.settings.base:
        raise UserError(
            f"{path} holds parameters of {base}, but this task's base is {problem.settings.base}. "
            f"Run: python -m residual_rl.tune +env={problem.settings.name}"
        )
    try:
        params = convert(
            dict[str, float], data["params"] if list(data) == ["params"] else data, "params"
        )
        return problem.with_base_params(_lowercase(params, path))
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _lowercase(data: dict, path: Path) -> dict:
    lowered = {str(name).strip().lower(): value for name, value in data.items()}
    if len(lowered) < len(data):
        raise UserError(f"{path} has two names that differ only in letter case; keep one")
    return lowered
