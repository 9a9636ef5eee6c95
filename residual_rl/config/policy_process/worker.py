"""The far side of a `PolicyProcess`. It is run as a file, and needs NumPy alone."""

from __future__ import annotations

import functools
import io
import json
import os
import runpy
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

FLAT, BATCHED = "<flat>", "<batched>"  # no field can have these names


def send(pipe: IO[bytes], arrays: Mapping[str, Any]) -> None:
    """Write named arrays as one message."""
    np.savez(message := io.BytesIO(), **arrays)
    pipe.write(message.tell().to_bytes(8, "little") + message.getvalue())
    pipe.flush()


def receive(pipe: IO[bytes]) -> dict[str, Any] | None:
    """Return the next message, or None if the other side has gone."""
    size = int.from_bytes(pipe.read(8), "little")
    if not size or len(message := pipe.read(size)) < size:
        return None
    return dict(np.load(io.BytesIO(message), allow_pickle=False))


def bound(found: Any, method: str | None, options: Mapping[str, Any]) -> Callable[[Any], Any]:
    """Return a function of the observation alone, from a function or a class and its options."""
    if isinstance(found, type):
        return getattr(found(**options), method or "__call__")
    return functools.partial(getattr(found, method or "__call__"), **options)


def answer(policy: Callable[[Any], Any], parts: Mapping[str, Any], batched: bool) -> Any:
    """Ask a policy about a batch of observations: their fields by name, or else `FLAT`."""
    if batched:
        return _as_numbers(policy(parts.get(FLAT, parts)))
    rows = (dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True))
    return [_as_numbers(policy(row.get(FLAT, row))) for row in rows]


def _as_numbers(chunk: Any) -> Any:
    """NumPy cannot read a torch tensor that has a gradient, or is on a GPU."""
    if isinstance(chunk, (list, tuple)):
        return [_as_numbers(row) for row in chunk]
    return chunk.tolist() if hasattr(chunk, "detach") else chunk


def _serve(file: str, name: str, method: str | None, options: dict[str, Any]) -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what the policy prints must not pass for a reply
    sys.path[0] = str(Path(file).parent)
    try:
        policy = bound(runpy.run_path(file)[name], method, options)
        send(replies, {})
        while (parts := receive(sys.stdin.buffer)) is not None:
            batched = bool(parts.pop(BATCHED))
            send(replies, {"answers": np.asarray(answer(policy, parts, batched), dtype=float)})
    except Exception as error:
        send(replies, {"error": " ".join(f"{type(error).__name__}: {error}".split())})


if __name__ == "__main__":
    _serve(*json.loads(sys.argv[1]))
