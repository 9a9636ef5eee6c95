"""The size of a search for a base's parameters, and the changes that it comes to."""

from dataclasses import dataclass

from residual_rl.core.settings import within


@dataclass(frozen=True)
class Search:
    """A search plays `generations` times `population` times `episodes` episodes in all.

    spread: how far the first candidates lie from the start, as a share of each parameter's range.
    stops_early: whether `tune` ends it once it stands still, or its candidates hardly ever fail.
    """

    generations: int = within(1, default=30)
    population: int = within(4, 1024, default=16)
    episodes: int = within(1, 4096, default=48)
    spread: float = within(1e-4, 1.0, default=0.25)
    stops_early: bool = False

    @property
    def batch(self) -> int:
        """The episodes of one generation, over all its candidates."""
        return self.population * self.episodes


@dataclass(frozen=True)
class Change:
    """A parameter that retuning changed.

    Attributes:
        earns: what the change adds to the objective, averaged over having each other change or not.
        give_or_take: half the width of a 95% interval for that.
        sooner_s: the seconds by which it makes an episode settle sooner.
        in_a_group: whether it earns nothing measurable alone, and is kept with others of its kind
            because the result is worse without them.
    """

    name: str
    before: float
    after: float
    earns: float
    give_or_take: float
    sooner_s: float
    in_a_group: bool = False
