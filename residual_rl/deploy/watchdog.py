"""Ends a control loop that hangs, in three stages, each for a hang that the last cannot reach.

1. A thread sees the deadline pass, and signals the loop, which raises wherever it is stuck.
2. If native code ignores that, the thread stops the robot by itself and ends the process.
3. If native code also holds the interpreter's lock, another process ends this one (Linux only).
"""

import contextlib
import ctypes
import math
import os
import signal
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

from residual_rl.core.errors import RobotFault
from residual_rl.deploy.timing import Clock, Interrupts

_TICK_S = 0.01
_TICKS_TO_UNWIND = 4
_EXIT_STATUS = 3
_LAST_RESORT_S = 6.0


class Watchdog:
    """The loop says what it is about to do and how long that may take. Enter it to keep watch.

    patience_s: what a step of the loop may take. Once a signal has come, nothing may take longer.
    last_resort: called from the watchdog's thread, with the fault, just before the process ends.
    """

    def __init__(self, patience_s: float, clock: Clock, interrupts: Interrupts) -> None:
        self.patience_s = patience_s
        self._clock = clock
        self._interrupts = interrupts
        self.last_resort: Callable[[RobotFault], None] = lambda fault: None
        self._task = "", 0.0, math.inf  # what, since when, and for how long
        self._raised = False
        self._loop = threading.current_thread()
        self._done = threading.Event()
        self._taking_over = threading.Lock()
        self._pipe: int | None = None
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Self:
        if not self._clock.real_time:
            return self
        signals = self._loop is threading.main_thread() and hasattr(signal, "pthread_kill")
        if signals:
            before = signal.signal(signal.SIGUSR1, self._interrupt)
            self._undo.callback(signal.signal, signal.SIGUSR1, before or signal.SIG_DFL)
        if signals and sys.platform == "linux":
            self._start_outside_watch()
        thread = threading.Thread(target=self._watch, args=(signals,), daemon=True)
        thread.start()
        self._undo.callback(thread.join)
        self._undo.callback(self._done.set)
        return self

    def __exit__(self, *error: object) -> None:
        self.rest()
        self._undo.close()

    def allow(self, what: str, seconds: float | None = None) -> None:
        """Give the loop `seconds`, or else `patience_s`, for what it does next."""
        if threading.current_thread() is not self._loop:
            return
        with self._taking_over:  # a loop that wakes too late must leave the robot to the thread
            seconds = self.patience_s if seconds is None else seconds
            self._task = (what, self._clock.now(), seconds)
            self._raised = False
            self._tell_outside(seconds)

    def rest(self) -> None:
        """Set no deadline, because the robot is holding still."""
        self.allow("", math.inf)

    def check(self) -> None:
        """Raise a `RobotFault` if the loop is past its deadline."""
        if threading.current_thread() is self._loop and (fault := self._overdue()):
            self._raised = True
            raise fault

    def _overdue(self) -> RobotFault | None:
        what, since, seconds = self._task
        if what and self._interrupts.pending:
            seconds = min(seconds, max(self.patience_s, 1.0))
        taken_s = self._clock.now() - since
        if taken_s <= seconds:
            return None
        return RobotFault(
            f"{what} hung, or the process was paused: it had taken {taken_s:.2f} s, and the "
            f"watchdog allows {seconds:.2f}. If it is merely slow, raise guards.sensor_timeout_s"
        )

    def _interrupt(self, *signalled: object) -> None:
        if not self._raised:  # a second exception could cut short the stop that the first began
            self.check()

    def _watch(self, signals: bool) -> None:
        late_task = None
        ticks = 0
        while not self._done.wait(_TICK_S):
            task = self._task
            fault = self._overdue()
            if not fault:
                continue
            if task is not late_task:
                late_task = task
                ticks = 0
                if signals:
                    signal.pthread_kill(self._loop.ident or 0, signal.SIGUSR1)
            elif (ticks := ticks + 1) >= _TICKS_TO_UNWIND:
                with self._taking_over:
                    if task is self._task:
                        self._end_process(fault)

    def _end_process(self, fault: RobotFault) -> None:
        self._tell_outside(_LAST_RESORT_S)
        try:
            attempt(lambda: self.last_resort(fault), _LAST_RESORT_S)
            os.write(2, f"error: stopped because {fault}\n".encode())
        finally:
            os._exit(_EXIT_STATUS)

    def _start_outside_watch(self) -> None:
        # No Python handler runs without the lock. So SIGQUIT's handler is C's own _exit, which
        # takes the signal's number, 3, as the exit status.
        before = signal.getsignal(signal.SIGQUIT)
        self._undo.callback(signal.signal, signal.SIGQUIT, before or signal.SIG_DFL)
        libc = ctypes.CDLL(None)
        libc.signal(signal.SIGQUIT, libc["_exit"])
        script = Path(__file__).with_name("watchdog_process.py")
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._undo.enter_context(process)
        self._undo.callback(process.kill)
        self._undo.callback(setattr, self, "_pipe", None)
        assert process.stdin is not None
        self._pipe = process.stdin.fileno()
        os.set_blocking(self._pipe, False)

    def _tell_outside(self, seconds: float) -> None:
        if self._pipe is not None:
            with contextlib.suppress(OSError):
                os.write(self._pipe, struct.pack("d", time.monotonic() + seconds))


def attempt(action: Callable[[], object], longest_s: float) -> bool:
    """Run something that may hang or fail in a thread of its own. Return whether it finished."""
    finished = threading.Event()

    def run() -> None:
        with contextlib.suppress(BaseException):
            action()
        finished.set()

    threading.Thread(target=run, daemon=True).start()
    return finished.wait(longest_s)
