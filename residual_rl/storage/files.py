"""Whole-file writes, reads within a limit of size, and format versions."""

import contextlib
import io
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from residual_rl.core.errors import UserError

MAX_TEXT_BYTES = 1_000_000
PARTIAL = ".partial-"
# What editors and spreadsheets save. Among all encodings, one "°" or "é" fits many equally well.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` whole, or not at all."""
    partial = path.with_name(PARTIAL + path.name)
    try:
        partial.unlink(missing_ok=True)  # a killed process may have left one, even as a link
        yield partial
        with partial.open("rb+") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and not error.filename:  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Write the text as UTF-8, whole or not at all."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, data: dict[str, Any]) -> None:
    """Write the data as JSON, whole or not at all. It must hold no NaN."""
    write_text(path, json.dumps(data, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def read_bytes(path: Path, limit: int) -> bytes:
    """Return a file's content. Raise `UserError` if it is missing or over `limit` bytes."""
    _check_file(path, limit)
    return path.read_bytes()


def _check_file(path: Path, limit: int) -> None:
    if not path.is_file():
        raise UserError(f"{path} is not a file; check the path")
    if path.stat().st_size > limit:
        raise UserError(f"{path} is larger than the limit of {limit:,} bytes; check the path")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Return a file in UTF-8, UTF-16 or Windows-1252 as text, with \\n for its line ends."""
    return decoded(read_bytes(path, limit), path)


def decoded(raw: bytes, path: Path, declared: Sequence[str] = ()) -> str:
    """As `read_text`, given the file's bytes and any further encoding that it names itself."""
    encoding = _encoding_of(raw, path, declared)
    return io.TextIOWrapper(io.BytesIO(raw), encoding, errors="backslashreplace").read()


def open_text(path: Path, limit: int) -> TextIO:
    """As `read_text`, for a file too large to hold. Its first lines decide its encoding.

    A later byte that does not fit that encoding is read as an escape, such as \\xb0.
    """
    _check_file(path, limit)
    with path.open("rb") as file:
        start = file.read(MAX_TEXT_BYTES)
    return path.open(encoding=_encoding_of(start, path), errors="backslashreplace")


def _encoding_of(raw: bytes, path: Path, declared: Sequence[str] = ()) -> str:
    import chardet  # a bundle has only JSON, and loads without it

    found = chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=[*_ENCODINGS, *declared])
    if found["encoding"] is None:
        raise UserError(f"{path} is not text; check the path, or save it as UTF-8")
    return found["encoding"]


def read_json_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Return a JSON or JSON Lines file as text. JSON is Unicode, which needs no library."""
    raw = read_bytes(path, limit)
    return io.StringIO(raw.decode(json.detect_encoding(raw), "replace"), newline=None).read()


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file that this process has just written, whatever its size."""
    return parse_json(path.read_text(encoding="utf-8"), path)


def parse_json(text: str, where: str | Path) -> dict[str, Any]:
    """Return the JSON object in the text.

    `where` names its source, for the message if it is none.
    """
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it is nested too deeply, or a number is too long")
        raise UserError(f"{where} is damaged or cut short ({cause}); copy it again") from None
    if not isinstance(data, dict):
        raise UserError(f"{where} holds no JSON object, so residual-rl did not write it")
    return data


def check_version(found: object, newest: int, path: Path) -> None:
    """Raise `UserError` unless `found`, the format version in `path`, is from 1 to `newest`."""
    if type(found) is not int or found < 1:
        raise UserError(f"{path} has no format_version, so residual-rl did not write it")
    if found > newest:
        raise UserError(
            f"{path} has format version {found}, and this release reads up to {newest}; "
            "upgrade residual-rl"
        )
