"""An episode's log: a JSON object on each line, for the header, every step, and the end."""

import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from residual_rl.core.errors import UserError
from residual_rl.storage.files import check_version, parse_json, read_json_text

FORMAT_VERSION = 1
MAX_LOG_BYTES = 1_000_000_000


class LogWriter:
    """Each line goes to the system at once, so a killed process loses at most the one in hand."""

    def __init__(self, path: Path, header: Mapping[str, Any]) -> None:
        self._file = path.open("x", encoding="utf-8", buffering=1)
        self.add({"format_version": FORMAT_VERSION, **header})

    def add(self, record: Mapping[str, Any]) -> None:
        """Append a record as one line. Arrays become lists, and NaN becomes null."""
        try:
            line = json.dumps(record, allow_nan=False, default=np.ndarray.tolist)
        except ValueError:
            line = json.dumps(_finite(record))
        self._file.write(line + "\n")

    def close(self) -> None:
        """Put the log on the disk, and close it."""
        with self._file:
            os.fsync(self._file.fileno())


def log_path(folder: Path, number: int) -> Path:
    """Return where a folder keeps the log of an episode, counted from 1."""
    return folder / f"episode_{number:04}.jsonl"


def read_log(path: str | Path) -> dict[str, Any]:
    """Return the header's keys, the list `steps`, and `end`, which is None for a log cut short."""
    path = Path(path).expanduser()
    *lines, unfinished = read_json_text(path, MAX_LOG_BYTES).split("\n")
    records = [
        parse_json(line, f"{path}, line {number},")
        for number, line in enumerate(lines, start=1)
        if line.strip()
    ]
    try:
        records.append(parse_json(unfinished, path))
    except UserError:
        if not records:
            raise
    header, *steps = records
    check_version(header.get("format_version"), FORMAT_VERSION, path)
    if "observation_units" not in header:
        raise UserError(f"{path} is not an episode log; name a .jsonl file that rollout wrote")
    end = steps.pop()["end"] if steps and "end" in steps[-1] else None
    return {**header, "steps": steps, "end": end}


def _finite(node: Any) -> Any:
    """JSON has no NaN, so it becomes null."""
    if isinstance(node, Mapping):
        return {key: _finite(value) for key, value in node.items()}
    if isinstance(node, list | np.ndarray):
        return [_finite(value) for value in np.asarray(node, dtype=object).tolist()]
    return None if isinstance(node, float) and not math.isfinite(node) else node
