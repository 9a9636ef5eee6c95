"""JSON messages between two processes on this machine, over a Unix socket or two pipes."""

import contextlib
import json
import queue
import select
import socket
import threading
from typing import IO, Any

from residual_rl.core.errors import RobotFault


class Link:
    """One end of the socket. A message is a line of JSON."""

    def __init__(self, connection: socket.socket) -> None:
        connection.settimeout(0.5)  # a peer that no longer reads must not block the loop
        self._socket = connection
        self._pending = b""

    def send(self, **message: Any) -> None:
        """Send a message, or raise a `RobotFault` if the peer does not take it."""
        try:
            self._socket.sendall(json.dumps(message).encode() + b"\n")
        except OSError:
            raise RobotFault("the robot's process has gone, or no longer listens") from None

    def offer(self, **message: Any) -> None:
        """Send it only if the peer keeps up. One that has gone shows in `receive`."""
        if select.select([], [self._socket], [], 0.0)[1]:
            with contextlib.suppress(RobotFault):
                self.send(**message)

    def receive(self, wait_s: float = 0.0) -> list[dict[str, Any]]:
        """Return all that has come, after waiting at most `wait_s` for the first of it."""
        while select.select([self._socket], [], [], max(wait_s, 0.0))[0]:
            try:
                data = self._socket.recv(1 << 16)
            except OSError:
                data = b""
            if not data and b"\n" in self._pending:
                break
            if not data:
                raise RobotFault("the robot's process has gone")
            self._pending += data
            wait_s *= b"\n" not in self._pending
        *lines, self._pending = self._pending.split(b"\n")
        return [json.loads(line) for line in lines]

    def close(self) -> None:
        """Close this end."""
        self._socket.close()


class PipeLink:
    """The same over two pipes, which every system has. Windows cannot poll one, hence a thread."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._outgoing = outgoing
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(incoming,), daemon=True).start()

    def send(self, **message: Any) -> None:
        """Send a message, or raise a `RobotFault` if the peer has gone."""
        try:
            self._outgoing.write(json.dumps(message).encode() + b"\n")
            self._outgoing.flush()
        except OSError:
            raise RobotFault("the robot's process has gone, or no longer listens") from None

    def receive(self, wait_s: float = 0.0) -> list[dict[str, Any]]:
        """Return all that has come, after waiting at most `wait_s` for the first of it."""
        lines: list[bytes] = []
        with contextlib.suppress(queue.Empty):
            while line := self._lines.get(not lines and wait_s > 0, max(wait_s, 0.0)):
                lines.append(line)
            self._lines.put(b"")  # the end stays for the next call
            if not lines:
                raise RobotFault("the robot's process has gone")
        return [json.loads(line) for line in lines]

    def close(self) -> None:
        """Close the pipe that it writes to. The other closes when the peer's end does."""
        with contextlib.suppress(OSError):
            self._outgoing.close()

    def _listen(self, incoming: IO[bytes]) -> None:
        with incoming:
            for line in incoming:
                if line.endswith(b"\n"):
                    self._lines.put(line)
        self._lines.put(b"")
