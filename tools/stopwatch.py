"""What the speed measurements share: timing, and how a figure is shown."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np


def spread(values: Any, form: str = ",.0f") -> str:
    return f"{np.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def show_ratio(title: str, pairs: Sequence[Sequence[float]], form: str = ",.0f") -> None:
    ours, theirs = np.array(pairs).T
    figures = f"{spread(ours, form)} against {spread(theirs, form)}"
    print(f"{title}: {figures}, ratio {spread(ours / theirs, '.2f')}", flush=True)


def rate(work: Callable[[], object], size: int, seconds: float = 2.0) -> float:
    started = time.perf_counter()
    calls = 0
    while (elapsed := time.perf_counter() - started) < seconds:
        work()
        calls += 1
    return calls * size / elapsed


class Stopwatch:
    """Adds up the time spent in one method of an object or a class, until its `with` block ends."""

    def __init__(
        self, owner: Any, name: str, clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self.seconds = 0.0
        method = getattr(owner, name)

        def timed(*arguments: Any, **named: Any) -> Any:
            started = clock()
            result = method(*arguments, **named)
            self.seconds += clock() - started
            return result

        setattr(owner, name, timed)
        self._undo = lambda: setattr(owner, name, method)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._undo()
