"""What a worker holds, and the messages that it gets."""

import copy
import dataclasses
import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from residual_rl.analysis.playing import Played, Wave, play_rows
from residual_rl.analysis.scoring import Contender, once_each
from residual_rl.analysis.workers.payload import WorkerPayload
from residual_rl.config.tunables import numbers_of
from residual_rl.core.base_policy import NoBase
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.progress import reporting

Result = TypeVar("Result")
# Work other than a wave, which needs a batch of simulations and some controllers by name.
Errand: TypeAlias = Callable[[Any, Mapping[str, Contender]], Result]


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


def packed_errand(errand: Errand[Any], contenders: Mapping[str, Contender]) -> bytes:
    """Return an errand as a message. Contenders that share a controller still do so in it."""
    specs = once_each(contenders, lambda one: without_base(one.controller_spec))
    sent = {key: dataclasses.replace(contenders[key], controller_spec=specs[key]) for key in specs}
    with_base = [key for key, one in contenders.items() if one.controller_spec.base is not NoBase]
    return pickle.dumps((errand, sent, with_base))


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

    def run_errand(self, message: bytes) -> tuple[Any, list[str]]:
        """Return the result of a `packed_errand` in the batch, and the warnings that it gave."""
        errand, contenders, with_base = pickle.loads(message)
        for key in with_base:
            contenders[key].controller_spec.base = self._base
        with reporting(shown=False) as warnings:
            return errand(self._env, contenders), warnings

    def keep(self, message: bytes) -> bool:
        """Keep what a pickled object's `build` returns, such as a learner's simulations."""
        self._kept = pickle.loads(message).build()
        return True

    def ask(self, method: str, *arguments: Any) -> Any:
        """Call a method of the kept object. A process that replaces a dead one answers None."""
        return self._kept and getattr(self._kept, method)(*arguments)
