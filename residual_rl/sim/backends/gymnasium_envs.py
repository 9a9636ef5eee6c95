"""Some instances of a Gymnasium environment, in this process or in a forked one."""

import contextlib
import multiprocessing
import os
import signal
import sys
import time
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any, TypeAlias

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.spec import TaskSpec

# An episode's seed, and the attributes to set on the unwrapped environment.
Start: TypeAlias = tuple[int, Mapping[str, float]]

_POLLING_S = 0.003  # longer than the rest of a step, and short beside an update


@dataclass(frozen=True)
class GymnasiumScene:
    """make: takes `render_mode`. judge: success, from a step's info, the return and termination."""

    make: Callable[..., Any]
    judge: Callable[[Mapping[str, Any], float, bool], bool]
    spec: TaskSpec
    cameras: Mapping[str, Any] = field(default_factory=lambda: {"own": None})


class Environments:
    """An instance for each row that is asked for. `options` go to the scene's `make`."""

    def __init__(self, scene: GymnasiumScene, **options: Any) -> None:
        assert scene.spec.codec is not None
        self._scene, self._codec, self._options = scene, scene.spec.codec, options
        self._envs: dict[int, Any] = {}
        self._returns: dict[int, float] = {}

    def env(self, row: int) -> Any:
        """Return a row's instance."""
        if row not in self._envs:
            self._envs[row] = self._scene.make(**self._options)
        return self._envs[row]

    def reset(self, rows: Sequence[int], starts: Sequence[Start]) -> Array:
        """Begin an episode in each row, and return the readings, shape (rows, entries)."""
        observations = []
        for row, (seed, attributes) in zip(rows, starts, strict=True):
            env, self._returns[row] = self.env(row), 0.0
            for name, value in attributes.items():
                setattr(env.unwrapped, name, value)
            observations.append(self._codec.observation_vector(env.reset(seed=seed)[0]))
        return np.array(observations)

    def step(self, rows: Sequence[int], commands: Array) -> Array:
        """Step each row by its command, and return the readings, which end in the outcome."""
        actions = zip(rows, self._codec.native_actions(commands), strict=True)
        results = [self._envs[row].step(action) for row, action in actions]
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        earned = [self._returns[row] + float(one) for row, one in zip(rows, rewards, strict=True)]
        self._returns.update(zip(rows, earned, strict=True))
        success = list(map(self._scene.judge, infos, earned, terminated))
        readings = self._codec.observation_vectors(observations)
        readings[:, -4:] = np.transpose([rewards, terminated, truncated, success])
        return readings


def can_fork() -> bool:
    """Return whether workers can be forked, which spares a user's factory from being pickled."""
    return sys.platform == "linux" and not multiprocessing.current_process().daemon


class Worker:
    """`Environments` in a forked process, which makes its own and ends with this object."""

    def __init__(self, scene: GymnasiumScene) -> None:
        context = multiprocessing.get_context("fork")
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(scene, theirs, self._pipe), daemon=True)
        with theirs, warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # our other threads are idle
            process.start()
        weakref.finalize(self, _end, process)

    def send(self, method: str, *arguments: Any) -> None:
        """Begin a call, and return at once."""
        with contextlib.suppress(OSError):  # `receive` will tell
            self._pipe.send((method, arguments))

    def receive(self) -> Array | None:
        """Return the call's readings, or None if it failed or the process has died."""
        try:
            return _next_message(self._pipe)
        except (EOFError, OSError):
            return None


def _next_message(pipe: Connection) -> Any:
    """Poll before sleeping. Waking a process takes a large share of a cheap environment's step."""
    until = time.perf_counter() + _POLLING_S
    while not pipe.poll() and time.perf_counter() < until:
        os.sched_yield()
    return pipe.recv()


def _serve(scene: GymnasiumScene, pipe: Connection, other_end: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    other_end.close()  # or the parent's death would go unnoticed
    environments = Environments(scene)
    with contextlib.suppress(Exception, SystemExit):
        while True:
            method, arguments = _next_message(pipe)
            pipe.send(getattr(environments, method)(*arguments))


def _end(process: Any) -> None:
    # A later worker inherits this finalizer, and must leave its sibling alone.
    if process in multiprocessing.active_children():
        process.kill()
        process.join()
