"""Asks the person at the robot. The robot holds meanwhile, and a signal ends the wait."""

import queue
import sys
import threading

from residual_rl.core.errors import UserError
from residual_rl.deploy.timing import Interrupts


class Operator:
    """Questions on standard output, and answers from standard input."""

    def __init__(self, interrupts: Interrupts) -> None:
        self._interrupts = interrupts
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()

    def confirm(self, request: str) -> None:
        """Wait for Enter."""
        self._ask(f"{request} Press Enter when ready. ")

    def judge(self, sensed: bool) -> bool:
        """Return whether the episode succeeded. Enter alone agrees with the sensors."""
        question = f"Did it succeed? The sensors say {'yes' if sensed else 'no'}. [y/n, or Enter] "
        answers = {"": sensed, "y": True, "yes": True, "n": False, "no": False}
        while (answer := self._ask(question).strip().lower()) not in answers:
            pass
        return answers[answer]

    def _ask(self, question: str) -> str:
        print(question, end="", flush=True)
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            self._interrupts.check()
            try:
                line = self._lines.get(timeout=0.05)
            except queue.Empty:
                continue
            if not line:
                raise UserError("the input ended before an answer came; use operator=false")
            return line

    def _listen(self) -> None:
        # Unbuffered, because Python cannot exit while a thread holds the buffered input's lock.
        line = sys.stdin.buffer.raw.readline()  # type: ignore[union-attr]
        self._lines.put(line.decode(errors="replace"))
