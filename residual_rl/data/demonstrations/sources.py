"""Finds the demonstrations under a path, whatever their format, and reads them one at a time."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from tokenize import TokenError

from residual_rl.core.errors import UserError
from residual_rl.data.demonstration import Demonstration
from residual_rl.data.formats.arrow import refuse_pointer
from residual_rl.data.formats.episode_logs import Unfinished, read_episode_log
from residual_rl.data.formats.hdf5 import read_hdf5
from residual_rl.data.formats.lerobot import INFO, read_lerobot
from residual_rl.data.formats.minari import MAIN, METADATA, read_minari
from residual_rl.data.formats.npz import read_npz
from residual_rl.data.formats.ros_bag import BAG_SUFFIXES
from residual_rl.data.recordings.sources import MAX_DEPTH

MAX_SOURCES = 100_000
KNOWN = (
    "episode logs, Minari, robomimic, LeRobot, or .npz of stable-baselines, imitation or PyTorchRL"
)
_AS_RECORDING = "is read for a task, by its columns. Add: +env=NAME 'columns={}'"
_BY_SUFFIX = {".jsonl": read_episode_log, ".npz": read_npz, ".hdf5": read_hdf5, ".h5": read_hdf5}
_BY_START = {b"PK": read_npz, b"\x89HDF": read_hdf5, b'{"format_version"': read_episode_log}
# What the parsers raise when a file is not what it claims to be.
_DAMAGE = (
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError, SyntaxError),
    *(OSError, EOFError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error),
)


def find_sources(root: Path) -> list[Path]:
    """Return the files, and the folders that are each one data set."""
    if not root.exists():
        raise UserError(f"{root} does not exist; check the path")
    found = []
    for source in _under(root, MAX_DEPTH) if root.is_dir() else [root]:
        found.append(source)
        if len(found) > MAX_SOURCES:
            raise UserError(f"{root} holds more than {MAX_SOURCES:,} files; name fewer")
    return found


def _under(folder: Path, depth: int) -> Iterator[Path]:
    if any((folder / mark).is_file() for mark in (INFO, MAIN, Path("0", METADATA))):
        yield folder
        return
    for path in sorted(folder.iterdir(), key=lambda path: (len(path.name), path.name)):
        if path.name.startswith(".") or path.name == "__MACOSX":
            continue
        if path.is_dir() and depth:
            yield from _under(path, depth - 1)
        elif path.is_file() and path.suffix.lower() in _BY_SUFFIX:
            yield path


def read_source(source: Path) -> Iterator[Demonstration]:
    """Yield the episodes of one file or data set. Damage raises `UserError`."""
    try:
        yield from _reader(source)(source.parent if source.name == MAIN else source)
    except (UserError, PermissionError):
        raise
    except _DAMAGE as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else str(error)
        raise UserError(
            f"{source} is damaged or cut short ({' '.join(cause.split()):.200}); copy it again"
        ) from None


def _reader(source: Path) -> Callable[[Path], Iterator[Demonstration]]:
    if source.is_dir() or source.name == MAIN:
        return read_lerobot if (source / INFO).is_file() else read_minari
    if not source.is_file():
        raise UserError(f"{source} is not a file or a folder; check the path")
    refuse_pointer(source)
    with source.open("rb") as file:
        start = file.read(32)
    if start.startswith(b"\x80"):
        raise UserError(f"{source} is a pickle, which is never loaded. Save it as one of: {KNOWN}")
    fitting = (reader for mark, reader in _BY_START.items() if start.startswith(mark))
    reader = next(fitting, _BY_SUFFIX.get(source.suffix.lower()))
    if reader:
        return reader
    if start.startswith(b"PAR1"):
        raise UserError(f"{source} is one table of a data set; give the folder that has {INFO}")
    if source.suffix.lower() in (".csv", ".tsv", *BAG_SUFFIXES):
        raise UserError(f"{source} {_AS_RECORDING}")
    raise UserError(f"{source} is in no known format. Give {KNOWN}")


def read_demonstrations(root: Path, warn: Callable[[str], object]) -> Iterator[Demonstration]:
    """In a folder, an unfinished log is passed over with a warning."""
    found = False
    for source in find_sources(root):
        try:
            for episode in read_source(source):
                found = True
                yield episode
        except Unfinished:
            if source == root:
                raise
            warn(f"Left out {source}, which is unfinished.")
    if not found:
        raise UserError(
            f"{root} holds no demonstrations. Give {KNOWN}, at most {MAX_DEPTH} folders deep. "
            f"A table or a bag {_AS_RECORDING}"
        )
