"""The user's own folder of tasks and controllers, which is the only other code a config may name.

A run or a bundle never holds code. So opening someone else's runs nothing that the user has not
put in the project themselves.
"""

import functools
import hashlib
import os
import sys
import traceback
import types
from pathlib import Path

from residual_rl.core.errors import UserError

VARIABLE = "RESIDUAL_RL_PROJECT"


def folder() -> Path | None:
    """Return the folder that the variable names, or else the current one if it is a project."""
    if named := os.environ.get(VARIABLE):
        if not (path := Path(named).expanduser()).is_dir():
            raise UserError(f"{VARIABLE} is {named}, which is not a folder; correct or unset it")
        return path.resolve()
    here = Path.cwd()
    # Python already runs code from a folder that is on its path, and from no other.
    on_path = any(Path(entry).resolve() == here for entry in sys.path)
    return here if on_path and any(here.glob("conf/env/*.yaml")) else None


def trusted_folder(reference: str) -> Path:
    if (root := folder()) is None:
        raise UserError(
            f"'{reference}' is code from outside this package. Run this in the folder of its "
            f"project or, if you trust it, set {VARIABLE} to that folder"
        )
    if str(root) not in sys.path:
        sys.path.append(str(root))  # for the modules beside it
    return root


def source_file(name: str) -> Path:
    path = trusted_folder(name) / name
    if not path.is_file():
        raise UserError(f"{path} does not exist; put {name} at the top of the project's folder")
    return path


@functools.cache
def _compiled(path: Path) -> types.CodeType:
    return compile(path.read_bytes(), path, "exec")


def fresh_module(path: Path) -> types.ModuleType:
    """Run the file anew, so that no state in it is shared."""
    name = f"{path.stem}_{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"
    module = sys.modules[name] = types.ModuleType(name)  # dataclasses look for it there
    module.__file__ = str(path)
    exec(_compiled(path), vars(module))
    return module


shared_module = functools.cache(fresh_module)


def blame(error: BaseException) -> str | None:
    """Return where the project's code went wrong, if it had a part in this error."""
    if (root := folder()) is None:
        return None
    frames = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno))
    for file, line in reversed(frames):
        if Path(file).parent == root:
            return f"{Path(file).name}, line {line}: {type(error).__name__}: {error}"
    return None
