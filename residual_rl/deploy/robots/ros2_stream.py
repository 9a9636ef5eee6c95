"""Turns each target for a forward position controller into many small steps.

Such a controller hands a target on as it is. A Universal Robots arm must then get there within
one cycle of 2 ms, and ignores a target that would take more than 20 rad/s, which is 0.04 rad.
"""

import threading
import time
from collections.abc import Callable, Sequence

import numpy as np

from residual_rl.core.arrays import Array

# Half of what that arm takes, since two messages may arrive within one of its cycles.
LARGEST_STEP = 0.02
_LONGEST_FINISH_S = 1.0


class TargetStream:
    """A thread that reaches each target along a straight line, in one control period.

    It never goes past the last target, so it falls silent as soon as the control loop does.
    """

    def __init__(
        self, send: Callable[[list[float]], None], rate_hz: float, period_s: float
    ) -> None:
        self._send = send
        self._cycle_s = 1.0 / rate_hz
        self._period_s = period_s
        self._changed = threading.Condition()
        self._sent: Array | None = None
        self._line: tuple[Array, Array, float] | None = None  # from where, to where, since when
        self._rested = False
        self._closed = False
        self._error: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="ros2 targets", daemon=True)
        self._thread.start()

    def follow(self, targets: Sequence[float], measured: Sequence[float]) -> None:
        """Head for `targets`. `measured` is where the joints are."""
        if self._error is not None:
            raise self._error
        end = np.array(targets)
        here = np.array(measured)
        with self._changed:
            if self._sent is None:
                self._sent = here
            elif self._rested:  # a joint may have been moved by hand, and must not be sent back
                moved = np.abs(end - here) < np.abs(end - self._sent)
                self._sent = np.where(moved, here, self._sent)
            self._rested = False
            self._line = (self._sent, end, time.monotonic())
            self._changed.notify_all()

    def finish(self) -> None:
        """Wait until the last target has been sent."""
        with self._changed:
            self._changed.wait_for(lambda: self._line is None, _LONGEST_FINISH_S)
            self._line = None
            self._rested = True

    def forget(self) -> None:
        """Stop at once, and start next time from wherever the joints are then."""
        with self._changed:
            self._line = None
            self._sent = None

    def close(self) -> None:
        """Finish, and end the thread."""
        self.finish()
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._line is not None or self._closed)
                if self._closed:
                    return
                try:
                    self._step()
                except Exception as error:  # the control loop raises it, and so stops the robot
                    self._error = error
                    self._line = None
                self._changed.notify_all()
            time.sleep(self._cycle_s)

    def _step(self) -> None:
        assert self._line is not None and self._sent is not None
        start, end, since = self._line
        share = (time.monotonic() - since + self._cycle_s) / self._period_s
        point = end if share >= 1.0 else start + share * (end - start)
        distance = np.abs(point - self._sent).max()
        if distance > LARGEST_STEP:  # this thread was held up
            point = self._sent + (point - self._sent) * LARGEST_STEP / distance
        self._send(point.tolist())
        self._sent = point
        if np.array_equal(point, end):
            self._line = None
