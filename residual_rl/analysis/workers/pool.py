"""The workers of one command, and the queues from which they take their work."""

import collections
import contextlib
import contextvars
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol, Self

import numpy as np

from residual_rl.analysis.playing import Played
from residual_rl.analysis.workers.host import Batch
from residual_rl.analysis.workers.process import LocalWorker
from residual_rl.core.cores import available_cores
from residual_rl.core.progress import say

# Each process holds its own simulations and torch, so more come only if `threads` asks for them.
_MOST_CORES_UNASKED = 16
_MOST_DEATHS = 3  # in one worker's place


class Worker(Protocol):
    """A `Host` in another process."""

    def call(self, method: str, *arguments: Any) -> Any:
        """Return the answer of one of its methods. Raise any error if there is none."""

    def close(self) -> None:
        """End it, even during a call."""


@dataclass
class Share:
    """Some rows of a packed wave. If it is `done` with nothing `played`, its worker failed."""

    batch: Batch
    message: bytes
    rows: slice
    played: Played | None = None
    done: threading.Event = field(default_factory=threading.Event)


@dataclass
class Call:
    """A call of a method of one worker's `Host`, which first builds any `batch` that it needs."""

    method: str
    arguments: tuple[Any, ...]
    batch: Batch | None = None
    result: Any = None
    done: threading.Event = field(default_factory=threading.Event)

    def answer(self) -> Any:
        """Wait for the result, and return it. It is None if the worker failed."""
        self.done.wait()
        return self.result


class Pool:
    """Workers that start on request, and end with a `with` block. A thread waits on each.

    Args:
        size: how many.
        hire: starts one, given the first batch that it will hold.
        is_local: whether they share this machine. This process then plays too.

    Attributes:
        serial_s: processor time that this process has spent on work which workers could share.
    """

    def __init__(
        self, size: int = 0, hire: Callable[[Batch], Worker] = LocalWorker, is_local: bool = True
    ) -> None:
        self.size = size
        self.is_local = is_local
        self.serial_s = 0.0
        self._hire = hire
        self._shares: collections.deque[Share] = collections.deque()
        self._errands: collections.deque[Call] = collections.deque()
        self._changed = threading.Condition()
        self._threads: list[threading.Thread] = []
        self._hired: set[Worker] = set()
        self._inboxes: dict[Worker, queue.SimpleQueue[Share | Call | None]] = {}  # of the ready
        self._idle: set[Worker] = set()
        self._starting = 0
        self._is_closed = False

    @classmethod
    def local(cls, threads: int) -> "Pool":
        """Return a pool with a worker for each of `threads` cores but one; 0 means every core."""
        return cls((threads or min(available_cores(), _MOST_CORES_UNASKED)) - 1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with self._changed:
            self._is_closed = True
            hired = list(self._hired)
            for inbox in self._inboxes.values():
                inbox.put(None)
        for worker in hired:
            worker.close()

    @property
    def has_started(self) -> bool:
        """Whether `start` has been called."""
        return bool(self._threads)

    @property
    def ready(self) -> int:
        """How many workers take shares now."""
        return len(self._inboxes)

    @property
    def workers(self) -> list[Worker]:
        """Those that are ready, in the order in which they became so."""
        with self._changed:
            return list(self._inboxes)

    @property
    def is_starting(self) -> bool:
        """Whether some are still on their first start."""
        return self._starting > 0

    def start(self, batch: Batch, trial: Share | None) -> None:
        """Start the workers, and return at once.

        A worker takes no share until it has repeated a `trial` that was played here. The user's
        code may depend on something that only this process has, or may have been edited since.
        """
        self._starting = self.size
        for _ in range(self.size):
            arguments = self._serve, batch, trial
            context = contextvars.copy_context()  # it has the project, and whether to speak
            self._threads.append(threading.Thread(target=context.run, args=arguments, daemon=True))
            self._threads[-1].start()

    def wait_until_started(self, seconds: float | None = None) -> None:
        """Wait until each worker is ready or has failed to start, or for at most `seconds`."""
        with self._changed:
            self._changed.wait_for(lambda: not self._starting, seconds)

    def put(self, share: Share) -> None:
        """Offer a share to the first worker that is free."""
        with self._changed:
            if self._idle:
                self._inboxes[self._idle.pop()].put(share)
            else:
                self._shares.append(share)

    def take_back(self) -> Share | None:
        """Return the oldest share that no worker has got, if there is one."""
        with self._changed:
            return self._shares.popleft() if self._shares else None

    def put_errand(self, call: Call) -> None:
        """Offer a long call to the first worker that is free, ahead of all shares."""
        with self._changed:
            if self._idle:
                self._inboxes[self._idle.pop()].put(call)
            else:
                self._errands.append(call)

    def take_back_errand(self, call: Call) -> bool:
        """Withdraw an errand if no worker has got it, and return whether that was so."""
        with self._changed:
            is_waiting = call in self._errands
            if is_waiting:
                self._errands.remove(call)
            return is_waiting

    def call(self, worker: Worker, method: str, *arguments: Any) -> Call:
        """Begin a call on one worker, after its earlier ones, and return at once."""
        call = Call(method, arguments)
        with self._changed:
            if worker in self._inboxes and not self._is_closed:
                self._idle.discard(worker)
                self._inboxes[worker].put(call)
            else:
                call.done.set()
        return call

    def _serve(self, batch: Batch, trial: Share | None) -> None:
        worker = self._proven_worker(batch, trial)
        with self._changed:
            self._starting -= 1
            if not (self._starting or self.ready or self._is_closed):
                say(
                    "Episodes are played in this process alone, as no other could repeat them. "
                    "Define the environment and the controller wholly in files or as arguments."
                )
            self._changed.notify_all()
        for deaths in range(1, _MOST_DEATHS + 1):
            if worker is None or self._work(worker, batch) or deaths == _MOST_DEATHS:
                return
            worker = self._proven_worker(batch, trial)

    def _proven_worker(self, batch: Batch, trial: Share | None) -> Worker | None:
        worker = None
        with contextlib.suppress(Exception):  # whatever it was, this process can play instead
            with self._changed:
                if self._is_closed:
                    return None
                worker = self._hire(batch)
                self._hired.add(worker)
            worker.call("hold", batch)
            if trial is None or _repeats(worker.call("play", trial.message, trial.rows), trial):
                with self._changed:
                    self._inboxes[worker] = queue.SimpleQueue()
                return worker
        if worker is not None:
            self._dismiss(worker)
        return None

    def _work(self, worker: Worker, held: Batch) -> bool:
        """Work until the pool closes, and return true, or until the worker fails."""
        for job in iter(lambda: self._next_job(worker), None):
            try:
                if job.batch is not None and job.batch is not held:
                    held = job.batch
                    worker.call("hold", held)
                if isinstance(job, Call):
                    job.result = worker.call(job.method, *job.arguments)
                else:
                    job.played = worker.call("play", job.message, job.rows)
            except Exception:
                self._dismiss(worker)
                return False
            finally:
                job.done.set()
        return True

    def _next_job(self, worker: Worker) -> Share | Call | None:
        with self._changed:
            inbox = self._inboxes[worker]
            if inbox.empty():
                if self._is_closed:
                    return None
                if self._errands:
                    return self._errands.popleft()
                if self._shares:
                    return self._shares.popleft()
                self._idle.add(worker)
        return inbox.get()

    def _dismiss(self, worker: Worker) -> None:
        with self._changed:
            inbox = self._inboxes.pop(worker, None)
            while inbox is not None and not inbox.empty():
                job = inbox.get()
                if job is not None:
                    job.done.set()
            if not self._is_closed:
                self._hired.discard(worker)
                worker.close()


def _repeats(played: Played, trial: Share) -> bool:
    assert trial.played is not None
    return all(
        np.array_equal(column, trial.played.columns[name][trial.rows], column.dtype.kind == "f")
        for name, column in played.columns.items()
    )
