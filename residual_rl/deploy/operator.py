"""Asks the person at the robot. The robot holds meanwhile, and a signal ends the wait."""

import contextlib
import os
import queue
import select
import sys
import threading
import time
from collections.abc import Iterator

from residual_rl.core.errors import UserError
from residual_rl.deploy.timing import Interrupts

ABORTED = "the operator aborted the episode"
_POLL_S = 0.05
# Keys that follow an answer this closely belong to it, as the Enter after a "y" does. That Enter
# must not confirm the next question, which may be whether the robot can move.
_SAME_ANSWER_S = 0.4


class Operator:
    """Questions on standard output. An answer is one key at a terminal, and else a line."""

    def __init__(self, interrupts: Interrupts) -> None:
        self._interrupts = interrupts
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._restore = contextlib.ExitStack()
        self.has_keys = sys.stdin is not None and sys.stdin.isatty()

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Take keys as they are pressed, and ignore those that were pressed before."""
        with self._restore:
            if self.has_keys and sys.platform != "win32":
                import termios
                import tty

                before = termios.tcgetattr(sys.stdin)
                self._restore.callback(termios.tcsetattr, sys.stdin, termios.TCSANOW, before)
                tty.setcbreak(sys.stdin)
            yield

    def leave(self) -> None:
        """Put the terminal back at once, because the process is about to be ended."""
        self._restore.close()

    def confirm(self, request: str) -> None:
        """Wait for Enter."""
        while self._ask(f"{request} Press Enter when ready. ") and self.has_keys:
            pass

    def agrees(self, warning: str) -> bool:
        """Return whether the answer is yes. Enter alone, which confirms all else, is a no."""
        return self._ask(f"{warning} Go on? [y/N] ") in ("y", "yes")

    def judge(self, sensed: bool) -> bool:
        """Return whether the episode succeeded. Enter alone agrees with the sensors."""
        question = f"Did it succeed? The sensors say {'yes' if sensed else 'no'}. [y/n, or Enter] "
        answers = {"": sensed, "y": True, "yes": True, "n": False, "no": False}
        while (answer := self._ask(question)) not in answers:
            pass
        return answers[answer]

    def aborts(self) -> str:
        """Return `ABORTED` if the space bar has been pressed, and else nothing. It never waits."""
        return ABORTED if self.has_keys and _key(0.0) == " " else ""

    def _ask(self, question: str) -> str:
        while self.has_keys and _key(0.0):
            pass
        print(question, end="", flush=True)
        if not self.has_keys:
            threading.Thread(target=self._listen, daemon=True).start()
        while (answer := _key(_POLL_S) if self.has_keys else self._line()) is None:
            self._interrupts.check()
        if not answer:
            raise UserError("the input ended before an answer came; use operator=false")
        if not self.has_keys:
            return answer.strip().lower()
        print(answer.strip())
        while _key(_SAME_ANSWER_S):
            pass
        return answer.strip("\r\n").lower()

    def _line(self) -> str | None:
        try:
            return self._lines.get(timeout=_POLL_S)
        except queue.Empty:
            return None

    def _listen(self) -> None:
        # Unbuffered, because Python cannot exit while a thread holds the buffered input's lock.
        line = sys.stdin.buffer.raw.readline()  # type: ignore[union-attr]
        self._lines.put(line.decode(errors="replace"))


def _key(wait_s: float) -> str | None:
    """Return the next key, None if none comes in time, or nothing if the terminal has closed."""
    if sys.platform == "win32":
        import msvcrt

        if not msvcrt.kbhit():
            time.sleep(wait_s)
        return msvcrt.getwch() if msvcrt.kbhit() else None
    if not select.select([sys.stdin], [], [], wait_s)[0]:
        return None
    return os.read(sys.stdin.fileno(), 1).decode(errors="replace")
