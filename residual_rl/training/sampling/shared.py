"""Shares the learner's rollouts among a pool's workers, once that is worth starting them."""

import functools
import itertools
import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from residual_rl.analysis.workers.pool import Call, Pool, Worker
from residual_rl.core.arrays import Array, State
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.environment import Environment
from residual_rl.learn.automatic_randomization import AutomaticRandomization
from residual_rl.learn.learner import Learner
from residual_rl.learn.sampler import Order
from residual_rl.learn.samplers import Samplers, joined_rows, rows_of
from residual_rl.learn.steps import Steps
from residual_rl.training.sampling.hosted import Blueprint, HostedSamplers

_WORTH_WORKERS_S = 3.0  # of work done here; a worker takes seconds to start
_FEWEST_ROWS = 2
# A lost part is played again from its last known state, which is at most this many rollouts old.
_LONGEST_JOURNAL = 50


@dataclass
class _Part:
    """Some rows of a block. With neither a worker nor a stand-in, the block itself plays them."""

    block: int
    rows: slice
    worker: Worker | None
    stand_in: HostedSamplers | None = None


class SharedSamplers(Samplers):
    """A worker keeps its simulations between rollouts. Workers change no result.

    Args:
        envs, controller_spec, learner: as for `Samplers`.
        pool: the run's workers.
        divides: whether a block's rows may go to different workers.
        blueprint: returns what a worker needs.
        start_workers: starts those of the pool.
    """

    def __init__(
        self,
        envs: Sequence[Environment],
        controller_spec: ControllerSpec,
        learner: Learner,
        pool: Pool,
        divides: bool,
        blueprint: Callable[[], Blueprint],
        start_workers: Callable[[], None],
    ) -> None:
        super().__init__(envs, controller_spec, learner)
        self._policy_state = learner.policy_state
        self._pool = pool
        self._divides = divides
        self._blueprint = functools.cache(blueprint)
        self._start_workers = functools.cache(start_workers)  # it is tried once
        self._briefings: dict[Worker, Call] = {}
        self._hands: list[Worker | None] = []  # None is this process
        self._parts: list[_Part] = []
        self._known: list[State] = []
        self._journal: list[tuple[bytes, Sequence[tuple[Order, Array]]]] = []

    def restart(self, seeds: Array, adr: AutomaticRandomization | None) -> None:
        """Begin an episode in every simulation."""
        if self._parts:
            self.load_state(self.state())
        super().restart(seeds, adr)

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned, with any number of workers."""
        self._hands = []
        self._parts = []
        super().load_state(state)

    def _played(self, orders: Sequence[tuple[Order, Array]]) -> list[Steps]:
        pool = self._pool
        if not pool.has_started and (not pool.is_local or pool.serial_s > _WORTH_WORKERS_S):
            self._start_workers()
        self._divide_among(self._available_hands())
        if not self._parts:
            began = time.thread_time()
            played = super()._played(orders)
            pool.serial_s += time.thread_time() - began
            return played
        if len(self._journal) >= _LONGEST_JOURNAL:
            self._block_states()
        policy = pickle.dumps(self._policy_state())
        played = self._from_each_part(
            "play",
            lambda block: (policy, *orders[block]),
            lambda block: self.blocks[block].play(*orders[block]),
        )
        self._journal.append((policy, orders))
        return played

    def _block_states(self) -> list[State]:
        if not self._parts:
            return super()._block_states()
        states = self._from_each_part("state", lambda _: (), lambda n: self.blocks[n].state())
        self._known = []
        pairs = zip(self._parts, states, strict=True)
        for _, group in itertools.groupby(pairs, lambda pair: pair[0].block):
            own = list(group)
            if len(own) == 1:
                self._known.append(own[0][1])
            else:
                self._known.append(joined_rows([rows_of(state, part.rows) for part, state in own]))
        self._journal = []
        return self._known

    def _from_each_part(
        self, method: str, arguments: Callable[[int], tuple[Any, ...]], here: Callable[[int], Any]
    ) -> list[Any]:
        """Return each part's answer: that of a method of `HostedSamplers`, or else of `here`."""
        calls = {
            index: self._pool.call(part.worker, "ask", method, part.block, *arguments(part.block))
            for index, part in enumerate(self._parts)
            if part.worker is not None
        }
        answers = [
            None if part.worker or part.stand_in else here(part.block) for part in self._parts
        ]
        for index, part in enumerate(self._parts):
            if index in calls:
                answers[index] = calls[index].answer()
            if answers[index] is None:  # an error of the user's recurs here, and is told whole
                stand_in = part.stand_in or self._take_over(part)
                answers[index] = getattr(stand_in, method)(part.block, *arguments(part.block))
        return answers

    def _take_over(self, part: _Part) -> HostedSamplers:
        """Bring a lost part to where it was, in this process, until the rows are divided anew."""
        assert part.worker is not None
        self._briefings.pop(part.worker, None)
        self._hands = []
        part.worker = None
        part.stand_in = stand_in = self._blueprint().build()
        stand_in.load(*self._start_of(part))
        for policy, orders in self._journal:
            stand_in.play(part.block, policy, *orders[part.block])
        return stand_in

    def _start_of(self, part: _Part) -> tuple[int, int, State, slice]:
        """Return the arguments of `HostedSamplers.load`."""
        return part.block, self.blocks[part.block].env.count, self._known[part.block], part.rows

    def _available_hands(self) -> list[Worker | None]:
        """Return who can play. While others get ready that stays as it is: dividing takes time."""
        pool = self._pool
        if not pool.is_local:
            pool.wait_until_started()
        workers = pool.workers if pool.ready and self._briefing else []
        for worker in workers:
            if worker not in self._briefings:
                self._briefings[worker] = pool.call(worker, "keep", self._briefing)
        briefings = [self._briefings[worker] for worker in workers]
        is_settled = not pool.is_starting and all(call.done.is_set() for call in briefings)
        if pool.is_local and not is_settled:
            return self._hands
        ready = [worker for worker in workers if self._briefings[worker].answer()]
        return [None, *ready] if pool.is_local or not ready else [*ready]

    @functools.cached_property
    def _briefing(self) -> bytes | None:
        """The blueprint as a message, or None if the task holds a local function."""
        try:
            return pickle.dumps(self._blueprint())
        except (pickle.PicklingError, AttributeError, TypeError):
            return None

    def _divide_among(self, hands: list[Worker | None]) -> None:
        if hands == self._hands:
            return
        if hands == [None]:
            if self._parts:
                self.load_state(self.state())
            self._hands = hands
            return
        self._known = self._block_states()
        self._journal = []
        self._hands = hands
        self._parts = []
        turns = itertools.cycle(hands)
        for number, block in enumerate(self.blocks):
            count = block.env.count
            pieces = min(len(hands) // len(self.blocks), count // _FEWEST_ROWS)
            pieces = max(pieces, 1) if self._divides else 1
            edges = np.linspace(0, count, pieces + 1).round().astype(int).tolist()
            self._parts += [
                _Part(number, slice(*ends), next(turns)) for ends in itertools.pairwise(edges)
            ]
        for part in self._parts:
            if part.worker is None:
                self.blocks[part.block].load_state(self._known[part.block], part.rows)
            else:  # if this fails, so does the part's next call
                self._pool.call(part.worker, "ask", "load", *self._start_of(part))
