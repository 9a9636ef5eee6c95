"""Plays a policy and its base under errors, and for longer only where the policy is behind."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

from residual_rl.analysis.margins.errors import Error
from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Contender, Scores, with_diverged_last
from residual_rl.analysis.statistics import PairedTest, sign_test
from residual_rl.analysis.variations import Variations
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.measures import SUCCESS
from residual_rl.core.progress import progress_bar

# Each look has twice the episodes of the one before.
LOOKS = 4
# The chance at each look that a policy as good as its base is called worse, and the z-score for it.
_ERROR_RATE = 0.01
_Z = 2.33
_FEWEST_FOR_A_MEAN = 16
_HURT = 0.1  # an error hurts a controller if it fails this share of the episodes more


@dataclass(frozen=True)
class Margin:
    """The scores of the base and of any policy under one error, on the same episodes."""

    error: Error
    base: Scores
    policy: Scores | None = None

    @property
    def gain(self) -> float:
        """By how much the policy's objective is better than the base's. It is 0 with no policy."""
        return float(self._gains().mean())

    @property
    def falls_below(self) -> bool:
        """Whether the policy is clearly worse than the base."""
        if self.policy is not None and self.base.objective == SUCCESS:
            test = PairedTest.of(self.policy.success, self.base.success)
            return sign_test(test.losses, test.wins) <= _ERROR_RATE
        gains = self._gains()
        if len(gains) < _FEWEST_FOR_A_MEAN:
            return False
        return bool(gains.mean() < -_Z * gains.std(ddof=1) / math.sqrt(len(gains)))

    @property
    def is_in_doubt(self) -> bool:
        """Whether the policy is behind, but not yet clearly."""
        return self.gain < 0 and not self.falls_below

    @property
    def collapses(self) -> bool:
        """Whether the policy has fewer than half of the base's successes."""
        policy = self.base if self.policy is None else self.policy
        return bool(policy.success.mean() < self.base.success.mean() / 2)

    def hurts(self, usual_success: float) -> bool:
        """Whether the policy fails much more often under the error than it usually does."""
        if self.policy is None or self.base.objective != SUCCESS:
            return False
        return bool(self.policy.success.mean() < usual_success - _HURT)

    def loses_the_gain(self, usual_success: float) -> bool:
        """Whether the error hurts the policy, and leaves it over half of the base's failures."""
        if self.policy is None or not self.hurts(usual_success):
            return False
        return bool(1 - self.policy.success.mean() > (1 - self.base.success.mean()) / 2)

    def sentence(self) -> str:
        """Return the two results in words, as in "with ..., success is 28% against 65%"."""
        assert self.policy is not None
        objective = self.base.objective
        base, policy = (
            objective.show(one.of(objective).mean()) for one in (self.base, self.policy)
        )
        return (
            f"with {self.error.name}, its {objective.label} is {policy} against the base's {base}, "
            f"on {len(self.base.success)} episodes"
        )

    def _gains(self) -> Array:
        objective = self.base.objective
        policy = self.base if self.policy is None else self.policy
        return objective.sign * (1.0 * policy.of(objective) - self.base.of(objective))


class Pairing:
    """A base under some errors, against which policies are measured. Its episodes are kept.

    Args:
        experiment: with the randomization on top of which the errors come.
        errors: to measure under.
        simulate: returns a player of an experiment, given the most episodes that it gets at once.
        seeds: all that may be played under each error.
        first: how many of those the first look has.
    """

    def __init__(
        self,
        experiment: Experiment,
        errors: Sequence[Error],
        simulate: Callable[[Experiment, int], Player],
        seeds: Array,
        first: int,
    ) -> None:
        self._errors = errors
        self._seeds = seeds
        self._looks = sorted({min(first * 2**look, len(seeds)) for look in range(LOOKS)})
        self._variations = Variations(experiment, [error.change for error in errors])
        self._player = simulate(self._variations.experiment, self._looks[0] * len(errors))
        self._base = Contender("", experiment.base_controller_spec())
        self._base_scores: dict[Error, Scores] = {}

    def margins(
        self,
        policy: Contender | None,
        may_go_on: Callable[[], bool] = lambda: True,
        only: Container[str] | None = None,
        is_in_doubt: Callable[[Margin], bool] = lambda margin: margin.is_in_doubt,
    ) -> list[Margin]:
        """Return a margin for each error, or for those that `only` names.

        `may_go_on` is asked before each look but the first, which has the errors still in doubt.
        """
        scores: dict[Error, Scores] = {}
        margins: dict[Error, Margin] = {}
        in_doubt = [error for error in self._errors if only is None or error.name in only]
        with progress_bar("margins", len(in_doubt), "error") as bar:
            for episodes in self._looks:
                self._extend(self._base_scores, self._base, in_doubt, episodes)
                if policy is not None:
                    self._extend(scores, policy, in_doubt, episodes)
                for error in in_doubt:
                    base = self._base_scores[error].first(episodes)
                    played = [base] if policy is None else [base, scores[error]]
                    margins[error] = Margin(error, *with_diverged_last(*played))
                in_doubt = [error for error in in_doubt if is_in_doubt(margins[error])]
                if not (in_doubt and may_go_on()):
                    break
                bar.update(len(margins) - len(in_doubt) - bar.n)
            bar.update(len(margins) - bar.n)
        return list(margins.values())

    def _extend(
        self, known: dict[Error, Scores], policy: Contender, errors: Sequence[Error], episodes: int
    ) -> None:
        done = {error: len(known[error].success) if error in known else 0 for error in errors}
        short = [error for error in errors if done[error] < episodes]
        cases = [(error.change, self._seeds[done[error] : episodes]) for error in short]
        played = self._variations.score(self._player, policy, cases)
        for error, more in zip(short, played, strict=True):
            known[error] = known[error].followed_by(more) if error in known else more
