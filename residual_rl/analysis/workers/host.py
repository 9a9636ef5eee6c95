"""What a worker holds, and the messages that it gets."""

import copy
import dataclasses
import pickle
from dataclasses import dataclass
from typing import Any

from residual_rl.analysis.playing import Played, Wave, play_rows
from residual_rl.analysis.workers.payload import WorkerPayload
from residual_rl.config.tunables import numbers_of
from residual_rl.core.base_policy import NoBase
from residual_rl.core.controller import ControllerSpec


@dataclass(frozen=True)
class Batch:
    """All that a worker needs to build `count` simulations of an experiment, and its base."""

    payload: WorkerPayload
    count: int
    engine: str


def without_base(controller_spec: ControllerSpec) -> ControllerSpec:
    """Return a copy to send. The base is the user's code, which a worker loads itself."""
    sent = copy.copy(controller_spec)
    sent.base = NoBase
    return sent


def packed(wave: Wave) -> bytes:
    """Return a wave as a message."""
    controller_spec = without_base(wave.controller_spec)
    has_base = wave.controller_spec.base is not NoBase
    return pickle.dumps((dataclasses.replace(wave, controller_spec=controller_spec), has_base))


class Host:
    """The simulations and the base in a worker's process, and one more object that it keeps."""

    _kept: Any = None

    def hold(self, batch: Batch) -> None:
        """Build a batch, in place of any earlier one."""
        with batch.payload.opened() as experiment:
            self._env = experiment.simulate(batch.count, batch.engine, threads=1)
        numbers = numbers_of(experiment.base)
        if numbers is not None and numbers.lost:  # as for a notebook's cell, which is in no file
            raise LookupError(f"this process cannot find {numbers.lost[0]} in the base's source")
        self._base = experiment.base

    def play(self, message: bytes, rows: slice) -> Played:
        """Play some rows of a `packed` wave. It unpickles, so it is for our own parent alone."""
        wave, has_base = pickle.loads(message)
        if has_base:
            wave.controller_spec.base = self._base
        return play_rows(self._env, wave, rows)

    def keep(self, message: bytes) -> bool:
        """Keep what a pickled object's `build` returns, such as a learner's simulations."""
        self._kept = pickle.loads(message).build()
        return True

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of the kept object. A process that replaces a dead one answers None."""
        return self._kept and getattr(self._kept, method)(*arguments)
