"""The watchdog's last stage: a script that ends its parent if that misses a deadline."""

import math
import os
import select
import signal
import struct
import sys
import time
from pathlib import Path

_TICK_S = 0.05
_GRACE_TICKS = 20  # for the parent's own watchdog, which can stop the robot first


def watch(parent: int) -> None:
    """Return when the parent has gone. Time that it spends paused is not held against it."""
    deadline = math.inf
    late_ticks = 0
    while os.getppid() == parent and late_ticks < _GRACE_TICKS:
        time.sleep(_TICK_S)
        if select.select([0], [], [], 0)[0]:
            deadlines = os.read(0, 1 << 16)
            if not deadlines:
                return
            (deadline,) = struct.unpack("d", deadlines[-8:])
            late_ticks = 0
        elif time.monotonic() > deadline:
            state = Path(f"/proc/{parent}/stat").read_bytes().rpartition(b")")[2].split()[0]
            late_ticks = 0 if state in b"Tt" else late_ticks + 1
    if os.getppid() == parent:
        print(
            "error: stopped because the driver or the base hung in native code that froze the "
            "whole process. The robot got no stop command: check it now",
            file=sys.stderr,
            flush=True,
        )
        os.kill(parent, signal.SIGQUIT)


if __name__ == "__main__":
    watch(os.getppid())
