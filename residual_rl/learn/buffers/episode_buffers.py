"""PPO+D's two buffers: rewarded episodes, and unrewarded ones that reached a high value."""

from collections.abc import Sequence

import numpy as np

from residual_rl.core.arrays import Array, State
from residual_rl.learn.buffers.trajectories import Trajectory, stored


class EpisodeBuffers:
    """Both together hold `size`. Each rewarded episode takes a valued one's place, and its share
    of phi. Once they fill it, the oldest goes, unless it is `lasting`: a person's never goes.
    """

    def __init__(self, size: int, rho: float, phi: float, alpha: float) -> None:
        self._size = size
        self._rho = rho
        self._phi = phi
        self._alpha = alpha
        self.lasting: list[Trajectory] = []
        self.rewarded: list[Trajectory] = []
        self.valued: list[Trajectory] = []
        self.values = np.zeros(0)

    @property
    def _room(self) -> int:
        """For the agent's episodes. However many people gave, it is never below half."""
        return max(self._size - len(self.lasting), (self._size + 1) // 2)

    @property
    def chances(self) -> tuple[float, float]:
        """Rho and phi as they now stand. An empty buffer's is zero."""
        passed = self._phi * len(self.rewarded) / self._room
        any_rewarded = bool(self.lasting or self.rewarded)
        return any_rewarded * (self._rho + passed), bool(self.valued) * (self._phi - passed)

    def add_rewarded(self, episodes: Sequence[Trajectory], lasting: bool = False) -> None:
        """Keep these episodes. Unless `lasting`, the oldest go when there is no more room."""
        (self.lasting if lasting else self.rewarded).extend(episodes)
        del self.rewarded[: -self._room]
        self.add_valued([], np.zeros(0))

    def add_valued(self, episodes: Sequence[Trajectory], values: Array) -> None:
        """Keep those of the highest value."""
        pool = [*self.valued, *episodes]
        values = np.r_[self.values, values]
        best = np.argsort(-values, kind="stable")[: self._room - len(self.rewarded)]
        self.valued = [pool[index] for index in best]
        self.values = values[best]

    def priorities(self) -> Array:
        """p^alpha / sum(p^alpha). Values may be negative, so p is a place in their range."""
        spread = np.ptp(self.values)
        weights = (self.values - self.values.min()) / spread if spread else self.values * 0 + 1
        weights = weights**self._alpha
        return weights / weights.sum()

    def draw(self, live: int, random: np.random.Generator) -> list[Trajectory]:
        """Return the replays that would have come up by the time `live` episodes were simulated."""
        rho, phi = self.chances
        if not (live and rho + phi):
            return []
        replays = random.negative_binomial(live, 1 - rho - phi)
        count = random.binomial(replays, rho / (rho + phi))
        pool = self.lasting + self.rewarded
        drawn = [pool[index] for index in random.integers(max(len(pool), 1), size=count)]
        if replays > count:
            chosen = random.choice(len(self.valued), replays - count, p=self.priorities())
            drawn += [self.valued[index] for index in chosen]
        return drawn

    def state(self) -> State:
        """Return the kept episodes and their values, for a checkpoint."""
        kinds = {kind: stored(getattr(self, kind)) for kind in ("lasting", "rewarded", "valued")}
        return {**kinds, "values": self.values.copy()}

    def load_state(self, state: State) -> None:
        """Go on from what `state` returned."""
        for kind in ("lasting", "rewarded", "valued"):
            setattr(self, kind, [Trajectory(**one) for one in state[kind].values()])
        self.values = state["values"]
