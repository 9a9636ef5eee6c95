"""Progress bars and messages. A call through `residual_rl.api` shows them only if asked."""

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm


@dataclass(frozen=True)
class _Listener:
    shows: bool = True
    warnings: list[str] = field(default_factory=list)


_listener: ContextVar[_Listener] = ContextVar("listener")


@contextlib.contextmanager
def reporting(shown: bool) -> Iterator[list[str]]:
    """Show or hide the block's bars and messages. Yield the list that gathers its warnings."""
    token = _listener.set(listener := _Listener(shown))
    try:
        yield listener.warnings
    finally:
        _listener.reset(token)


def say(message: str) -> None:
    """Tell the user, on standard output, how the work is going."""
    if _listener.get(_Listener()).shows:
        print(message, flush=True)


def warn(message: str) -> None:
    """Tell the user, on standard error, what was left out. A result keeps it in `warnings`."""
    listener = _listener.get(_Listener())
    listener.warnings.append(message)
    if listener.shows:
        print(message, file=sys.stderr, flush=True)


def progress_bar(label: str, total: int, unit: str, done: int = 0) -> "tqdm":
    """Return a bar on standard error that counts `unit`s from `done` up to `total`."""
    from tqdm import tqdm  # a robot's computer may lack it

    return tqdm(
        desc=label,
        total=total,
        initial=done,
        unit=unit,
        disable=not total or not _listener.get(_Listener()).shows,
        unit_scale=total >= 10_000,
        dynamic_ncols=True,
        smoothing=0.05,
        # A log file gets a line now and then, not ten a second.
        mininterval=0.2 if sys.stderr.isatty() else 15.0,
        maxinterval=30.0,
        bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt} [{remaining} left, {rate_fmt}{postfix}]",
    )
