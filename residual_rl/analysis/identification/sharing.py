"""Shares a fit's trials among this machine's workers, once that is worth starting them."""

import dataclasses
import functools
import pickle
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from residual_rl.analysis.identification.playback import Cuts, Playback
from residual_rl.analysis.identification.replays import Replays
from residual_rl.analysis.workers.host import Batch
from residual_rl.analysis.workers.payload import WorkerPayload
from residual_rl.analysis.workers.pool import Pool, Worker
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.task.randomization import Randomization

_WORTH_WORKERS_S = 5.0  # of work done here; a worker takes seconds to start


@dataclass(frozen=True)
class _Blueprint:
    """All that a worker needs to build a copy of a `Playback`."""

    payload: WorkerPayload
    engine: str
    by_targets: bool
    terms: Randomization
    count: int
    cuts: Cuts

    def build(self) -> Playback:
        """Return what `Host.keep` keeps."""
        with tempfile.TemporaryDirectory() as folder:
            holder = self.payload.unpack(Path(folder))
            experiment = Experiment.from_config(self.payload.config["env"], {}, holder)
        replays = Replays(experiment, self.engine, 1, self.by_targets)
        return Playback(replays.simulate(self.terms, self.count), self.cuts)


class SharedTrials:
    """Plays rows of parameters here and on a pool's workers. Workers change no result."""

    def __init__(self, replays: Replays, pool: Pool) -> None:
        self._replays = replays
        self._pool = pool
        self._kept: dict[Worker, Playback] = {}
        self._repeats: dict[Worker, bool] = {}

    def __call__(self, terms: Randomization, playback: Playback, rows: Array) -> Array:
        """Return what `playback.play` would. `terms` are those of its simulations."""
        pool = self._pool
        workers = [one for one in pool.workers if self._repeats.get(one, True)][: len(rows) - 1]
        if not workers:
            return self._play_alone(playback, rows)
        own, *shares = np.array_split(rows, len(workers) + 1)
        calls = []
        for worker, share in zip(workers, shares, strict=True):
            self._hand_over(worker, terms, playback)
            # The user's code may differ in a new process, so a new worker first repeats our row.
            asked = share if worker in self._repeats else np.vstack([own[:1], share])
            calls.append(pool.call(worker, "ask", "play", asked))
        played = [playback.play(own)]
        for worker, share, call in zip(workers, shares, calls, strict=True):
            answer = call.answer()
            if answer is not None and worker not in self._repeats:
                self._repeats[worker] = np.array_equal(answer[0], played[0][0], equal_nan=True)
            is_sound = answer is not None and self._repeats[worker]
            played.append(answer[-len(share) :] if is_sound else playback.play(share))
        return np.concatenate(played)

    def start(self) -> None:
        """Start the workers, and return at once."""
        self._pool.start(Batch(self._payload, 1, self._replays.engine), None)

    def _play_alone(self, playback: Playback, rows: Array) -> Array:
        pool = self._pool
        began = time.thread_time()
        played = playback.play(rows)
        pool.serial_s += time.thread_time() - began
        if pool.size and not pool.has_started and pool.serial_s > _WORTH_WORKERS_S:
            self.start()
        return played

    def _hand_over(self, worker: Worker, terms: Randomization, playback: Playback) -> None:
        if self._kept.get(worker) is playback:
            return
        replays = self._replays
        count = playback.env.count
        blueprint = _Blueprint(
            self._payload, replays.engine, replays.by_targets, terms, count, playback.cuts
        )
        self._pool.call(worker, "keep", pickle.dumps(blueprint))
        self._kept[worker] = playback

    @functools.cached_property
    def _payload(self) -> WorkerPayload:
        plant = self._replays.experiment.plant().with_vision(estimator=None)
        plant = dataclasses.replace(plant, randomization={}, files={})
        return WorkerPayload.of(plant.to_config(), plant)
