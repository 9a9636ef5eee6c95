"""Orders rollouts from the samplers, chooses their episodes, and keeps count of how they went."""

import copy
import math
from dataclasses import dataclass

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.core.hard_episodes import HardEpisodes
from residual_rl.core.seeds import Purpose, episode_seeds
from residual_rl.core.settings import within
from residual_rl.learn.automatic_randomization import AutomaticRandomization
from residual_rl.learn.sampler import Order
from residual_rl.learn.samplers import Samplers
from residual_rl.learn.steps import Steps

# Replays, of which about half fail, bring the share of failed episodes up to this. Where more fail
# already, they would only take the place of new ones.
_WANTED_FAILURES = 0.3
_REPLAYS_FAIL = 0.5
_RATE_EPISODES = 400  # the new episodes over which the failure rate is averaged
_NOT_CHOSEN = -1
_FIRST_SPARE = 2**48  # an episode's number that no count of chosen episodes reaches


@dataclass(frozen=True)
class Penalties:
    """Weights, in reward per step, of the residual's mean square and of the command's jerk."""

    size: float = within(0.0)
    jerk: float = within(0.0)

    def cost(self, residual: Array, jerk: Array) -> Array:
        """Return the reward lost in each step, for residuals, (..., entries), and jerks, (...)."""
        size = np.mean(np.minimum(np.square(residual), 1.0), axis=-1)
        return self.size * size + self.jerk * jerk


class Collector:
    """Plays endless episodes, from the seeds of one `purpose`. Both loops collect this way.

    Each simulation's next episode is chosen before a rollout. So are spare ones, in case it needs
    more than that one.

    Args:
        samplers: the simulations, the controller and the exploration.
        purpose, seed: name the sequence of episodes.
        adr: widens the randomization's ranges.
        replay_failures: whether to replay failed episodes, as far as failures are rare.

    Attributes:
        env, controller: those of the first block, which stand for all.
        count: the simulations.
        steps: taken so far, over all of them.
        reach: the share of the bound within which the residual is held.
    """

    def __init__(
        self,
        samplers: Samplers,
        purpose: Purpose,
        seed: int,
        adr: AutomaticRandomization | None = None,
        replay_failures: bool = False,
    ) -> None:
        self.samplers = samplers
        self.env = samplers.blocks[0].env
        self.controller = samplers.blocks[0].controller
        self.count = count = samplers.count
        self.adr = adr
        self.steps = 0
        self.reach = 1.0
        self._purpose = purpose
        self._seed = seed
        self._returns = np.zeros(count)
        self._totals = dict.fromkeys(("ended", "success", "return", "diverged"), 0.0)
        self._hard = HardEpisodes(np.random.default_rng(seed), doubt=1.0)
        self._replays = replay_failures
        self._failure_rate = _WANTED_FAILURES
        self._numbers, self._is_new = self._hard.draw(count, share=0.0)
        self._next_numbers = np.full(count, _NOT_CHOSEN)
        self._next_is_new = np.ones(count, dtype=bool)
        self._first_lengths = np.zeros(count, dtype=np.int64)  # 0 leaves an episode whole
        seeds = self._seeds(self._numbers)
        samplers.restart(seeds, adr)
        if adr:
            adr.begin(np.ones(count, dtype=bool), seeds)

    @property
    def diverged(self) -> int:
        """How many episodes have ended because their simulation diverged."""
        return int(self._totals["diverged"])

    def stagger(self, groups: int) -> None:
        """Cut the first episodes short, so that `groups` of simulations run evenly out of step."""
        group = np.arange(self.count) % groups
        self._first_lengths = group * self.env.spec.episode_steps // groups

    def collect(self, length: int, looks_ahead: bool = False) -> Steps:
        """Take `length` steps in every simulation, and return what happened.

        With `looks_ahead`, the result has the `upcoming` moment too.
        """
        count = self.count
        numbers, is_new = self._chosen_episodes(length)
        is_first = self._numbers == np.arange(count)
        order = Order(
            seeds=self._seeds(numbers),
            cuts=np.where(is_first, self._first_lengths - self.steps // count, 0),
            noise_seed=(int(self._seeds(np.zeros(1))[0]), self.steps),
            reach=self.reach,
            adr=copy.deepcopy(self.adr),
            looks_ahead=looks_ahead,
        )
        steps = self.samplers.play(order)
        self.steps += length * count
        self._follow(steps, numbers, is_new)
        return steps

    def _seeds(self, numbers: Array) -> Array:
        return episode_seeds(self._purpose, self._seed, numbers)

    def _chosen_episodes(self, length: int) -> tuple[Array, Array]:
        """Return the numbers of the episodes of an order's `seeds`, and which of them are new."""
        lacking = max(_WANTED_FAILURES - self._failure_rate, 0.0)
        share = lacking / (lacking + _REPLAYS_FAIL - _WANTED_FAILURES)
        waiting = self._next_numbers == _NOT_CHOSEN
        if waiting.any():
            numbers, is_new = self._hard.draw(int(waiting.sum()), share)
            self._next_numbers[waiting] = numbers
            self._next_is_new[waiting] = is_new
        shape = length - 1, self.count
        fresh = _FIRST_SPARE + self.steps + np.arange(math.prod(shape)).reshape(shape)
        spare = self._hard.mixed_into(fresh, share)
        is_new = np.vstack([self._next_is_new, spare == fresh])
        return np.vstack([self._next_numbers, spare]), is_new

    def _follow(self, steps: Steps, numbers: Array, is_new: Array) -> None:
        """Go through a rollout's ends in order, given what `_chosen_episodes` returned for it."""
        restarts = np.zeros(self.count, dtype=np.intp)
        for time, ended in enumerate(steps.ended):
            self._returns += steps.reward[time]
            if not ended.any():
                continue
            self._count(ended & ~steps.cut[time], steps.success[time], steps.diverged[time])
            self._returns[ended] = 0.0
            self._numbers[ended] = numbers[restarts[ended], ended]
            self._is_new[ended] = is_new[restarts[ended], ended]
            self._next_numbers[ended] = _NOT_CHOSEN
            restarts += ended
            if self.adr:
                self.adr.begin(ended, self._seeds(self._numbers[ended]))
        if self.adr:
            self.adr.move_ends()

    def _count(self, ended: Array, success: Array, diverged: Array) -> None:
        """Note how the episodes went that have ended by themselves."""
        failed = ~(success | diverged)
        new = ended & self._is_new  # replays would make the policy look worse than it is
        self._totals["ended"] += float(new.sum())
        self._totals["success"] += float(success[new].sum())
        self._totals["return"] += float(self._returns[new].sum())
        self._totals["diverged"] += float(diverged.sum())
        if self.adr:
            self.adr.record(ended, success)
        if self._replays and ended.any():
            self._hard.record(self._numbers[ended], failed[ended, None])
            excess = (failed[new] - self._failure_rate).sum()
            self._failure_rate += float(excess) / max(_RATE_EPISODES, int(new.sum()))

    def recent(self) -> dict[str, float]:
        """Return how the new episodes since the last call went, exploration included."""
        totals = self._totals
        ended = self._totals["ended"]
        if not ended:
            return {}
        means = {
            "train_success": totals["success"] / ended,
            "train_return": totals["return"] / ended,
        }
        totals.update({"ended": 0.0, "success": 0.0, "return": 0.0})
        return means

    def state(self) -> State:
        """Return the simulations, the controller and the counts, for a checkpoint."""
        return {
            **self.samplers.state(),
            "steps": self.steps,
            "returns": self._returns.copy(),
            "totals": dict(self._totals),
            "episodes": self._hard.state(),
            "failure_rate": self._failure_rate,
            "numbers": self._numbers.copy(),
            "is_new": self._is_new.copy(),
            "next_numbers": self._next_numbers.copy(),
            "next_is_new": self._next_is_new.copy(),
            **({"adr": self.adr.state()} if self.adr else {}),
        }

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        self.samplers.load_state(state)
        self.steps = state["steps"]
        self._returns[...] = state["returns"]
        self._totals = dict(state["totals"])
        if "episodes" in state:
            self._hard.load_state(state["episodes"])
            self._failure_rate = state["failure_rate"]
            self._numbers[...] = state["numbers"]
            self._is_new[...] = state["is_new"]
        else:  # it was stored without replays
            self._hard.started = int(self._totals.pop("started"))
        self._next_numbers[...] = state.get("next_numbers", _NOT_CHOSEN)
        self._next_is_new[...] = state.get("next_is_new", True)
        if self.adr:
            self.adr.load_state(state["adr"])
