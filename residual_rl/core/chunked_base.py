"""A frozen policy that returns several actions at a time, and may take several steps to do so."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.errors import UserError
from residual_rl.core.settings import within
from residual_rl.core.spec import TaskSpec
from residual_rl.core.wrapped_base import ForeignBase

_KEPT_ANSWERS = 8


@dataclass(frozen=True)
class Chunks:
    """The settings under `env.base_chunks`.

    steps: between two calls of the policy. 0 is for a base of another kind.
    latency_steps: from a call until its chunk is used. Its rows for those steps are skipped.
    batched: whether the policy takes many observations at once, with a leading axis.
    process: whether it runs in a process of its own.
    """

    steps: int = within(0, 1000, default=0)
    latency_steps: int = within(0, 1000, default=0)
    batched: bool = False
    process: bool = False


class Oracle:
    """One policy, which every episode shares. So it must keep nothing between calls.

    Args:
        ask: turns (batch, entries) observations into a chunk for each.
    """

    def __init__(self, ask: Callable[[Array], Any]) -> None:
        self._ask = ask
        self._turn = threading.Lock()
        self._started: dict[bytes, Future[Any]] = {}

    def start(self, observations: Array) -> None:
        """Begin on an answer in the background, so that a robot's loop need not wait for it."""
        key = observations.tobytes()
        if key not in self._started:
            if len(self._started) == _KEPT_ANSWERS:
                del self._started[next(iter(self._started))]
            self._started[key] = answer = Future[Any]()
            # A daemon, so that a policy that hangs does not keep the stopped program alive.
            threading.Thread(target=self._work, args=(observations, answer), daemon=True).start()

    def __call__(self, observations: Array) -> Any:
        """Return the answer, and wait for it if need be. `start` changes only how long."""
        if len(observations) == 1 and (answer := self._started.get(observations.tobytes())):
            return answer.result()
        with self._turn:
            return self._ask(observations)

    def _work(self, observations: Array, answer: Future[Any]) -> None:
        try:
            with self._turn:
                answer.set_result(self._ask(observations))
        except BaseException as error:  # whoever waits for the answer gets it
            answer.set_exception(error)


class ChunkedBase(ForeignBase):
    """Plays one row of a chunk in each step. Row 0 is for the step of the observation.

    A chunk is used from a fixed step after its call, however soon it is ready. So simulation and
    robot do the same. An episode's first chunk is waited for, since the robot is at rest.
    """

    chunks: ClassVar[Chunks]
    oracle: ClassVar[Oracle]

    def __init__(
        self, spec: TaskSpec, count: int, params: Mapping[str, float | Array] | None = None
    ) -> None:
        super().__init__(spec, count, params)
        self._rows = self.chunks.steps + self.chunks.latency_steps
        self.state |= {
            "age": np.zeros(count, dtype=np.int64),
            "row": np.zeros(count, dtype=np.int64),
            "asked": np.zeros((count, spec.observation.size)),
            "chunk": np.zeros((count, self._rows, spec.action.size)),
        }

    def act(self, observation: Array) -> Array:
        """Return this step's row of each episode's chunk, shape (batch, action entries)."""
        steps = self.chunks.steps
        latency = self.chunks.latency_steps
        age, row, asked, chunk = (self.state[name] for name in ("age", "row", "asked", "chunk"))
        first = age == 0
        asking = age % steps == 0
        at_once = first if latency else asking
        asked[at_once] = observation[at_once]
        due = first | (row == self._rows)
        if due.any():
            chunk[due] = self._chunks(self.oracle(asked[due]), int(due.sum()))
            row[due] = np.where(first[due], 0, latency)
        later = asking & ~at_once
        if later.any():
            asked[later] = observation[later]
            if self.count == 1:
                self.oracle.start(asked.copy())
        action = chunk[np.arange(self.count), row]
        age += 1
        row += 1
        return action

    def _chunks(self, answers: Any, count: int) -> Array:
        size = self.spec.action.size
        try:
            chunks = np.asarray(answers, dtype=float)
        except (TypeError, ValueError):
            chunks = np.zeros(0)
        if chunks.ndim == 2 and len(chunks) == count and not chunks.shape[1] % size:
            chunks = chunks.reshape(count, -1, size)
        if chunks.ndim != 3 or chunks.shape[::2] != (count, size) or chunks.shape[1] < self._rows:
            raise UserError(
                f"{self.label} must return at least {self._rows} rows of {size} numbers for each "
                f"observation, but returned the shape {chunks.shape[1:]}. The rows must cover "
                "env.base_chunks.steps and latency_steps"
            )
        return self.in_task_units(chunks[:, : self._rows])
