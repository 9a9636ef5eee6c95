"""Where commands write. Nothing that exists is replaced unless the user says so."""

import contextlib
import itertools
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from residual_rl.core.errors import UserError
from residual_rl.storage.files import PARTIAL

_LOCK = ".lock"


def dated(parent: str | Path, name: str, suffix: str = "") -> Path:
    """Return a path that does not exist yet, such as runs/2026-01-31_09-00-00_push."""
    stem = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{name}"
    paths = (Path(parent, f"{stem}{f'_{n}' if n > 1 else ''}{suffix}") for n in itertools.count(1))
    return next(path for path in paths if not path.exists())


def is_used(folder: Path) -> bool:
    """Return whether the folder holds anything but a lock and unfinished writes."""
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file; give a folder as out=")
    return folder.exists() and not all(
        p.name.startswith((_LOCK, PARTIAL)) for p in folder.iterdir()
    )


def refuse_if_used(folder: Path, otherwise: str = "") -> None:
    """Raise `UserError` if the folder is used.

    `otherwise` ends the message with another way out.
    """
    if is_used(folder):
        raise UserError(f"{folder} is not empty; choose another out={otherwise}")


def empty(folder: Path) -> None:
    """Take back what was written to a folder that was empty when it was first held."""
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != _LOCK:
            path.unlink()


def output_file(out: str | Path, overwrite: bool) -> Path:
    """Check, before any long work, that the file may be written."""
    path = Path(out).expanduser()
    if path.is_dir():
        raise UserError(f"{path} is a folder; give a file name as out=")
    if path.exists() and not overwrite:
        raise UserError(f"{path} exists; choose another out=, or add overwrite=true")
    if not os.access(nearest := next(p for p in path.absolute().parents if p.exists()), os.W_OK):
        raise UserError(f"{nearest} is read-only; choose another out=")
    return path


@contextlib.contextmanager
def replacing_together(folder: Path, names: Sequence[str]) -> Iterator[Path]:
    """Yield a folder to write some of these files into. They then replace all those in `folder`.

    Whenever the process is killed, `folder` has old files or new ones, and never some of each. The
    last name is the first to go and the last to come, so it marks a whole set. Hold `folder` first.
    """
    staged = folder / f"{PARTIAL}files"
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir()
    try:
        yield staged
        for name in reversed(names):
            (folder / name).unlink(missing_ok=True)
        for name in names:
            if (staged / name).exists():
                (staged / name).replace(folder / name)
    finally:
        shutil.rmtree(staged, ignore_errors=True)


@contextlib.contextmanager
def holding(folder: Path) -> Iterator[None]:
    """Create the folder and keep other commands out of it. A killed process lets go by itself."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise UserError(f"another command is writing to {folder}; wait, or use another") from None
    try:
        yield
    finally:
        lock.release()
