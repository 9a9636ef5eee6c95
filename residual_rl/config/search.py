"""The size of a search for a base policy's parameters."""

from dataclasses import dataclass

from residual_rl.core.settings import within


@dataclass(frozen=True)
class Search:
    """A search plays `generations` times `population` times `episodes` episodes in all.

    spread: how far the first candidates lie from the start, as a share of each parameter's range.
    """

    generations: int = within(1, default=30)
    population: int = within(4, 1024, default=16)
    episodes: int = within(1, 4096, default=48)
    spread: float = within(1e-4, 1.0, default=0.25)

    @property
    def batch(self) -> int:
        """The episodes of one generation, over all its candidates."""
        return self.population * self.episodes
