"""Opens a bundle folder, and builds the task that its manifest names."""

from pathlib import Path

from residual_rl.core.errors import UserError
from residual_rl.deploy.bundle import Bundle
from residual_rl.deploy.manifest import MANIFEST, NETWORK, Manifest
from residual_rl.runs.problem import Problem


def is_bundle(folder: str | Path) -> bool:
    return any(Path(folder, name).expanduser().exists() for name in (MANIFEST, NETWORK))


def open_bundle(folder: str | Path) -> tuple[Bundle, Problem]:
    path = Path(folder).expanduser()
    if not (path / MANIFEST).is_file():
        cause = f"has no {MANIFEST}" if path.exists() else "does not exist"
        raise UserError(f"{path} {cause}; name a folder that residual_rl.export wrote")
    manifest = Manifest.read(path)
    try:
        problem = Problem.from_config(manifest.env, manifest.randomization, path)
        learned = problem.from_scratch() if manifest.base == "none" else problem
        design = learned.design(manifest.history, manifest.memory, manifest.pixels)
    except UserError as error:
        raise UserError(f"{path / MANIFEST}: {error}") from None
    return Bundle(path, manifest, design), problem
