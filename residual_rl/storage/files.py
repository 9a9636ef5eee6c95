"""Whole-file writes, tolerant reads and format versions, with the standard library alone."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from residual_rl.core.errors import UserError

MAX_TEXT_BYTES = 1_000_000
PARTIAL = ".partial-"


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
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, data: dict[str, Any]) -> None:
    write_text(path, json.dumps(data, indent=2, allow_nan=False, ensure_ascii=False) + "\n")


def read_text(path: Path, limit: int = MAX_TEXT_BYTES) -> str:
    """Read UTF-8 or UTF-16 with any line ends. Other bytes are taken as Windows-1252."""
    if not path.is_file():
        raise UserError(f"{path} is not a file; check the path")
    if path.stat().st_size > limit:
        raise UserError(f"{path} is larger than the limit of {limit:,} bytes; check the path")
    raw = path.read_bytes()
    try:
        text = raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file that this process has just written, whatever its size."""
    return parse_json(path.read_text(encoding="utf-8"), path)


def parse_json(text: str, where: str | Path) -> dict[str, Any]:
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it is nested too deeply, or a number is too long")
        raise UserError(f"{where} is damaged or cut short ({cause}); copy it again") from None
    if not isinstance(data, dict):
        raise UserError(f"{where} holds no JSON object, so residual-rl did not write it")
    return data


def check_version(found: object, newest: int, path: Path) -> None:
    if type(found) is not int or found < 1:
        raise UserError(f"{path} has no format_version, so residual-rl did not write it")
    if found > newest:
        raise UserError(
            f"{path} has format version {found}, and this release reads up to {newest}; "
            "upgrade residual-rl"
        )
