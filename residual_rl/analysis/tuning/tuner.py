"""A search for the numbers of a controller, in simulation."""

import copy
import functools

import numpy as np

from residual_rl.analysis.limits import LimitPrices
from residual_rl.analysis.playing import Player
from residual_rl.analysis.tuning.costs import episode_costs, play_candidates
from residual_rl.analysis.tuning.evolution import GROUP, EvolutionStrategy
from residual_rl.analysis.tuning.spaces import SearchSpace
from residual_rl.core.adaptation import Adaptation
from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.hard_episodes import HardEpisodes
from residual_rl.core.seeds import Purpose, episode_seeds

# More candidates at once would leave a search too few steps.
LARGEST_GENERATION = 256
_REPLAYED_SHARE = 0.5
_EPISODES_TO_SEE_A_DRIFT = 128  # for each entry; with fewer, standing still proves nothing


class Tuner:
    """A search that can be continued, a generation at a time.

    Args:
        controller_spec: the controller at which it begins. It may be replaced between generations.
        space: what is searched.
        batch: about how many episodes a generation plays.
        spread: the first candidates' standard deviation, in the space's units.
        purpose, seed: name its episodes, and seed its candidates.

    Attributes:
        episodes: how many it has played.
        random: the source of its candidates.
        prices: what it charges for the task's limits.
    """

    def __init__(
        self,
        controller_spec: ControllerSpec,
        space: SearchSpace,
        batch: int,
        spread: float,
        purpose: Purpose,
        seed: int,
    ) -> None:
        self.controller_spec = controller_spec
        self.episodes = 0
        self.random = np.random.default_rng(episode_seeds(purpose, seed, np.arange(1)))
        start = space.point(controller_spec.adaptation)
        self.strategy = EvolutionStrategy(start, spread, space.limits, self.random)
        self._space = space
        self._spread = spread
        self._groups = max(batch // GROUP, 1)
        self._hard = HardEpisodes(self.random)
        self.prices = LimitPrices()
        self._seeds = functools.partial(episode_seeds, purpose, seed)

    @property
    def best(self) -> Adaptation:
        """The controller that the search has come to."""
        return self._space.applied(self.controller_spec.adaptation, self.strategy.best)

    def moved_to(self, start: Adaptation, space: SearchSpace) -> "Tuner":
        """Return a search of another space, which goes on with this one's sequence of episodes."""
        other = self._restarted_at(space.point(start), space)
        other.controller_spec = self.controller_spec.adapted(start)
        return other

    def drawn_back(self, start: Adaptation, share: float) -> "Tuner":
        """Return this search at a share of the way from another controller to its best one."""
        origin = self._space.point(start)
        return self._restarted_at(origin + share * (self.strategy.best - origin), self._space)

    def _restarted_at(self, point: Array, space: SearchSpace) -> "Tuner":
        other = copy.copy(self)
        other._space = space
        other.strategy = EvolutionStrategy(point, self._spread, space.limits, self.random)
        return other

    def step(self, player: Player) -> float:
        """Play one generation. Return its candidates' mean objective on the new episodes."""
        spec = player.spec
        candidates = self.strategy.ask(self._groups)
        numbers, is_new = self._hard.draw(self._groups, _REPLAYED_SHARE)
        seeds = np.repeat(self._seeds(numbers), GROUP)
        is_new = np.repeat(is_new, GROUP)
        adapt = functools.partial(self._space.applied, self.controller_spec.adaptation)
        scores = play_candidates(player, self.controller_spec, adapt, candidates, seeds)
        costs = episode_costs(scores, spec)
        scale = 1.0 if spec.by_success else costs.std()  # a failure costs 1
        self.strategy.tell(costs + scale * self.prices.costs(scores, is_new))
        self._hard.record(numbers, ~scores.success.reshape(-1, GROUP))
        self.episodes += len(seeds)
        return float(scores.of(spec.objective)[is_new].mean())

    def has_settled(self, generations: int) -> bool:
        """Whether it has played enough to tell that its last generations led nowhere."""
        can_tell = self.episodes >= _EPISODES_TO_SEE_A_DRIFT * len(self.strategy.best)
        return can_tell and not self.strategy.is_drifting(generations)

    def more_seeds(self, count: int, with_hard_ones: bool = False) -> Array:
        """Return the seeds of new episodes, or of new ones and of those that it found hard."""
        numbers, _ = self._hard.draw(count, _REPLAYED_SHARE if with_hard_ones else 0.0)
        return self._seeds(numbers)
