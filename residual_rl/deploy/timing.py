"""A fixed rate on the monotonic clock, and stop requests that wait for a safe moment."""

import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any, Self

_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class Clock:
    """The monotonic clock, in seconds. A simulation replaces it to run faster than real time."""

    real_time = True

    def now(self) -> float:
        """Return the time."""
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        """Let this much time pass."""
        time.sleep(seconds)


class SimulatedClock(Clock):
    """Time passes only in `sleep`. `on_advance` gets the seconds, to pass them in a simulation."""

    real_time = False

    def __init__(self, on_advance: Callable[[float], object] = lambda seconds: None) -> None:
        self._seconds = 0.0
        self.on_advance = on_advance

    def now(self) -> float:
        """Return the seconds slept so far."""
        return self._seconds

    def sleep(self, seconds: float) -> None:
        """Advance by this much, at once."""
        if seconds > 0:
            self._seconds += seconds
            self.on_advance(seconds)


class Metronome:
    """Beats every `period_s`, starting now."""

    def __init__(self, period_s: float, clock: Clock | None = None) -> None:
        self._period_s = period_s
        self._clock = clock or Clock()
        self._due = self._clock.now()

    @property
    def remaining_s(self) -> float:
        """The time until the next beat."""
        return max(self._due - self._clock.now(), 0.0)

    def wait(self) -> float:
        """Sleep until the next beat, and return how late it is. Missed beats are not made up."""
        self._clock.sleep(self.remaining_s)
        late = self._clock.now() - self._due
        self._due += self._period_s + (late if late > self._period_s / 2 else 0.0)
        return late


class Interrupted(KeyboardInterrupt):
    """A stop that a signal asked for. `status` is the exit status that a shell expects."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.status = 128 + number


class Interrupts:
    """While entered, a signal only sets a flag. It cannot cut a command or a stop in half."""

    def __init__(self) -> None:
        self._received: int | None = None
        self._before: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other gets signals
            self._before = {number: signal.signal(number, self._note) for number in _SIGNALS}
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._before.items():
            signal.signal(number, handler)

    @property
    def pending(self) -> bool:
        """Whether a signal has come."""
        return self._received is not None

    def check(self) -> None:
        """Raise `Interrupted` if a signal has come."""
        if self._received is not None:
            raise Interrupted(self._received)

    def _note(self, number: int, frame: FrameType | None) -> None:
        self._received = number
