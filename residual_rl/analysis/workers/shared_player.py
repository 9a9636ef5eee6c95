"""Shares waves of episodes among a pool's workers, once that is worth starting them."""

import collections
import functools
import itertools
import pickle
import time
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from residual_rl.analysis.playing import Played, Player, Wave, play_rows
from residual_rl.analysis.scoring import Contender
from residual_rl.analysis.workers.division import is_divisible, stays_here
from residual_rl.analysis.workers.host import Batch, Errand, Result, packed, packed_errand
from residual_rl.analysis.workers.payload import WorkerPayload
from residual_rl.analysis.workers.pool import Call, Pool, Share
from residual_rl.config.experiment import SCORED_TOGETHER, Experiment
from residual_rl.core.progress import warn
from residual_rl.core.seeds import episode_seeds

_WORTH_WORKERS_S = 5.0  # of work done here or in sight; a worker takes seconds to start
_WORTH_A_CLUSTER = 64  # simulations in a batch
_FEWEST_ROWS = 2
TRIAL_ROWS = 8
_WAVES_AHEAD = 2  # for each process
_POLLING_S = 0.1


class SharedPlayer(Player):
    """Plays controllers that have the experiment's base, or none. Workers change no result.

    Args:
        experiment: what is simulated.
        count: the most simulations in the batch. The engine or the memory may hold fewer.
        engine: one of the task's.
        threads: for physics in this process; 0 uses every core.
        pool: the command's workers.
    """

    def __init__(
        self, experiment: Experiment, count: int, engine: str, threads: int, pool: Pool
    ) -> None:
        self._experiment = experiment
        self._engine = engine
        self._pool = Pool() if stays_here(experiment.base) else pool
        super().__init__(experiment.simulate_up_to(count, engine, threads))
        self._last: tuple[Wave, Played] | None = None

    @classmethod
    def for_scoring(
        cls, experiment: Experiment, episodes: int, engine: str, threads: int, pool: Pool
    ) -> "SharedPlayer":
        """Return a player of this many episodes, in waves if they are many."""
        return cls(experiment, min(episodes, SCORED_TOGETHER), engine, threads, pool)

    def call_workers(self, wave: Wave, seconds: float) -> bool:
        """Start the workers now, if they can divide this wave, which was the last to be played.

        Wait for up to `seconds`, and return whether any is ready.
        """
        if not self._pool.size or not self._is_divisible(wave):
            return False
        self._start_workers()
        self._pool.wait_until_started(seconds)
        return bool(self._pool.ready)

    def start_workers(self) -> None:
        """Start the workers for other work than waves, and return at once."""
        if self._pool.has_started:
            return
        if self._pool.is_local and self._last is None:  # they must first repeat a wave of ours
            seeds = episode_seeds("pace", 0, np.arange(min(self.count, TRIAL_ROWS)))
            wave = Wave(self._experiment.base_controller_spec(), None, seeds)
            self._last = wave, play_rows(self.env, wave, wave.rows)
        self._start_workers()

    def begin_errand(
        self, errand: Errand[Result], contenders: Mapping[str, Contender]
    ) -> Callable[[], Result]:
        """Offer an errand to the workers, and return at once with what waits for its result.

        That does the errand here, if no worker has begun it or if its worker failed.
        """
        here = functools.partial(errand, self.env, contenders)
        message = _message(packed_errand, errand, contenders) if self._pool.size else None
        if message is None:
            return here
        call = Call("run_errand", (message,), self._batch)
        self._pool.put_errand(call)
        self.start_workers()

        def finish() -> Result:
            if self._pool.take_back_errand(call) or call.answer() is None:
                return here()
            result, warnings = call.result
            for warning in warnings:
                warn(warning)
            return result

        return finish

    def _played(self, waves: Sequence[Wave]) -> Iterator[Played]:
        pool = self._pool
        if not pool.is_local and self.count >= _WORTH_A_CLUSTER:
            self._start_workers()
            pool.wait_until_started()
        left = collections.deque(waves)
        offered: collections.deque[tuple[Wave, list[Share]]] = collections.deque()
        can_share = len(waves) > 1 or not pool.is_local or any(map(self._is_divisible, waves))
        try:
            while left or offered:
                hands = pool.ready + pool.is_local if pool.ready and can_share else 0
                while left and len(offered) < _WAVES_AHEAD * hands:
                    parts = -(-hands // len(left))
                    offered.append((left[0], self._offer(left.popleft(), parts)))
                if offered:
                    yield self._collect_first(offered)
                else:
                    yield self._play_alone(left.popleft(), len(left), can_share)
        finally:
            while pool.take_back():
                pass

    def _play_alone(self, wave: Wave, waves_left: int, can_share: bool) -> Played:
        """Play a wave here, and start the workers if the work has turned out to be long."""
        pool = self._pool
        began = time.thread_time()
        played = play_rows(self.env, wave, wave.rows)
        if can_share and pool.size and not pool.has_started:
            seconds = time.thread_time() - began
            pool.serial_s += seconds
            self._last = wave, played
            if pool.serial_s + waves_left * seconds > _WORTH_WORKERS_S:
                self._start_workers()
        return played

    def _start_workers(self) -> None:
        pool = self._pool
        trial = None
        if pool.has_started:
            return
        if pool.is_local:
            assert self._last is not None
            wave, played = self._last
            message = _message(packed, wave)
            if message is None:
                return
            few = slice(0, min(TRIAL_ROWS, len(wave.seeds)))
            trial = Share(
                self._batch, message, few if self._is_divisible(wave) else wave.rows, played
            )
        pool.start(self._batch, trial)

    def _is_divisible(self, wave: Wave) -> bool:
        experiment = self._experiment
        is_local = self._pool.is_local
        return is_divisible(experiment, self._engine, wave.controller_spec, is_local)

    def _offer(self, wave: Wave, parts: int) -> list[Share]:
        episodes = len(wave.seeds)
        message = _message(packed, wave)
        if message is None:
            return []
        parts = max(min(parts, episodes // _FEWEST_ROWS), 1) if self._is_divisible(wave) else 1
        edges = np.linspace(0, episodes, parts + 1).round().astype(int).tolist()
        shares = [Share(self._batch, message, slice(*ends)) for ends in itertools.pairwise(edges)]
        for share in shares:
            self._pool.put(share)
        return shares

    def _collect_first(self, offered: collections.deque[tuple[Wave, list[Share]]]) -> Played:
        """Wait for the oldest wave, and meanwhile play shares that no worker has begun."""
        pool = self._pool
        wave, shares = offered[0]
        for share in shares:
            while not share.done.is_set():
                spare = pool.take_back() if pool.is_local or not pool.ready else None
                if spare is None:
                    share.done.wait(_POLLING_S)
                    continue
                its_wave = next(one for one, own in offered if any(s is spare for s in own))
                spare.played = play_rows(self.env, its_wave, spare.rows)
                spare.done.set()
        offered.popleft()
        # What a worker failed at is played here, where an error of the user's can be told whole.
        parts = [share.played or play_rows(self.env, wave, share.rows) for share in shares]
        return Played.joined(parts) if parts else play_rows(self.env, wave, wave.rows)

    @functools.cached_property
    def _batch(self) -> Batch:
        payload = WorkerPayload.of(self._experiment.to_config(), self._experiment)
        return Batch(payload, self.count, self._engine)


def _message(pack: Callable[..., bytes], *work: object) -> bytes | None:
    """Return None for work that cannot leave this process, as its task holds a local function."""
    try:
        return pack(*work)
    except (pickle.PicklingError, AttributeError, TypeError):
        return None
