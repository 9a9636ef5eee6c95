"""Progress bars and messages. A call through `residual_rl.api` shows them only if asked."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tqdm import tqdm


@dataclass(frozen=True)
class _WholeBar:
    bar: "tqdm"
    limit_s: float
    elapsed: Callable[[], float]

    def show(self, label: str) -> None:
        bar = self.bar
        if bar.disable:
            return
        seconds = min(self.elapsed(), self.limit_s)
        bar.set_description_str(label, refresh=False)
        bar.unit = clock_time(self.limit_s - seconds)
        bar.update(seconds - bar.n)


@dataclass(frozen=True)
class _Listener:
    shows: bool = True
    warnings: list[str] = field(default_factory=list)
    whole: "_WholeBar | None" = None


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
        _make_room()
        print(message, flush=True)


def warn(message: str) -> None:
    """Tell the user, on standard error, what was left out. A result keeps it in `warnings`."""
    listener = _listener.get(_Listener())
    listener.warnings.append(message)
    if listener.shows:
        _make_room()
        print(message, file=sys.stderr, flush=True)


def _make_room() -> None:
    whole = _listener.get(_Listener()).whole
    if whole is not None and sys.stderr.isatty():
        whole.bar.clear()


def clock_time(seconds: float) -> str:
    """Return a duration as minutes and seconds, such as 2:05."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02d}"


@contextlib.contextmanager
def one_bar(limit_s: float, elapsed: Callable[[], float]) -> Iterator[None]:
    """Show one bar of the time left for the block. A `progress_bar` in it only names the work."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| [at most {unit} left{postfix}]"
    with _bar("starting", limit_s, clock_time(limit_s), 0, layout) as bar:
        whole = _WholeBar(bar, limit_s, elapsed)
        token = _listener.set(replace(_listener.get(_Listener()), whole=whole))
        try:
            yield
            whole.show("done")
        finally:
            _listener.reset(token)


def progress_bar(label: str, total: int, unit: str, done: int = 0) -> "tqdm":
    """Return a bar on standard error that counts `unit`s from `done` up to `total`."""
    from tqdm import tqdm  # a robot's computer may lack it

    whole = _listener.get(_Listener()).whole
    if whole is not None:
        part = tqdm(disable=True)
        vars(part).update(
            update=lambda count=1: whole.show(label), set_postfix_str=whole.bar.set_postfix_str
        )
        whole.bar.set_postfix_str("", refresh=False)
        whole.show(label)
        return part
    layout = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{remaining} left, {rate_fmt}{postfix}]"
    return _bar(label, total, unit, done, layout)


def _bar(label: str, total: float, unit: str, done: int, layout: str) -> "tqdm":
    from tqdm import tqdm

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
        bar_format=layout,
    )
