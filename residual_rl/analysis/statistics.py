"""Paired tests that may be checked after every episode, and summaries over seeds.

SciPy is imported where it is used: a robot's computer runs the paired tests, and may lack it.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, TypeAlias

import numpy as np

from residual_rl.core.arrays import Array

Verdict: TypeAlias = Literal["better", "worse", "undecided"]

ERROR_RATE = 0.05
# The shares of their wealth that the gamblers stake. Small ones win in the long run against a
# slight difference, and large ones win at once against a plain one.
_STAKES = np.array([0.02, 0.04, 0.08, 0.15, 0.25, 0.4, 0.55, 0.7, 0.85, 0.97])
# Fewer pairs than this say too little about the size of a difference for any interval.
FEWEST_GRADED_PAIRS = 20
# A graded test allows for an unseen difference of this many times their root mean square. The
# pairs that a plain difference needs grow in proportion; tools/error_rates.py measures both sides.
_UNSEEN_FACTOR = 12.0
_FEWEST_FOR_A_MEAN = 30
_NORMAL_QUANTILE = NormalDist().inv_cdf(1 - ERROR_RATE / 2)


@dataclass(frozen=True)
class _Bets:
    """A confidence sequence by betting (Waudby-Smith and Ramdas, 2023), for a mean in [-1, 1].

    To test a mean m, gamblers bet a fixed share of their wealth that each outcome exceeds m. If m
    is the truth, their mean wealth is a martingale, which by Ville's inequality ever reaches
    2 / ERROR_RATE with probability at most ERROR_RATE / 2. So the interval holds the true mean at
    all times at once, and stopping at the first verdict is sound. No variance is estimated.

    outcomes: values in [-1, 1], of which more is better. counts: how often each was seen.
    """

    outcomes: Array
    counts: Array

    @property
    def interval(self) -> tuple[float, float]:
        return self._lowest(), -self._reversed()._lowest()

    @property
    def verdict(self) -> Verdict:
        if self.exceeds(0.0):
            return "better"
        return "worse" if self._reversed().exceeds(0.0) else "undecided"

    def _reversed(self) -> "_Bets":
        return _Bets(-self.outcomes, self.counts)

    def exceeds(self, mean: float, chance: float = ERROR_RATE / 2) -> bool:
        """Whether the true mean is shown to be larger, with this chance of ever erring."""
        odds = (self.outcomes - mean) / (1.0 + mean)
        log_wealth = np.log1p(np.outer(_STAKES, odds)) @ self.counts
        return bool(np.logaddexp.reduce(log_wealth) >= np.log(len(_STAKES) / chance))

    def _lowest(self) -> float:
        refuted = -1.0
        possible = float(self.outcomes @ self.counts / max(self.counts.sum(), 1))
        while possible - refuted > 1e-9:
            middle = (refuted + possible) / 2.0
            refuted, possible = (middle, possible) if self.exceeds(middle) else (refuted, middle)
        return refuted


@dataclass(frozen=True)
class PairedTest:
    """Counts of episodes in which only the candidate, only the rival, or both alike succeeded.

    The interval and the verdict hold their level at all times at once, however rare a failure is.
    """

    wins: int
    losses: int
    ties: int

    @classmethod
    def of(cls, candidate: Array, rival: Array) -> "PairedTest":
        """Count two boolean arrays of successes, with one entry for each shared episode."""
        wins = int((candidate & ~rival).sum())
        losses = int((rival & ~candidate).sum())
        return cls(wins, losses, len(candidate) - wins - losses)

    @property
    def difference(self) -> float:
        """The candidate's success rate minus the rival's."""
        return (self.wins - self.losses) / max(self.wins + self.losses + self.ties, 1)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `difference`."""
        return self._bets.interval

    @property
    def verdict(self) -> Verdict:
        """The candidate's standing: undecided while the interval holds zero."""
        return self._bets.verdict

    def is_better(self, chance: float) -> bool:
        """Whether the candidate wins. One that is no better ever does with at most `chance`."""
        return self._bets.exceeds(0.0, chance)

    @property
    def _bets(self) -> _Bets:
        return _Bets(np.array([1.0, -1.0, 0.0]), np.array([self.wins, self.losses, self.ties]))


@dataclass(frozen=True)
class GradedTest:
    """The candidate's figure minus the rival's in each episode, for a figure such as a cost.

    No test of a mean holds its level if an episode that is yet to come may cost any amount
    (Bahadur and Savage, 1956). This one bets as if a difference could be as large as the largest
    of `reach`, any that was seen, and 12 times their root mean square. It is exact if `reach` is
    that largest and a true bound, and otherwise as good as that allowance.

    Attributes:
        differences: shape (episodes,).
        sign: 1 if more is better, and -1 if less is.
        reach: a size of difference to allow for even if no episode has shown it.
    """

    differences: Array
    sign: int
    reach: float = 0.0

    @classmethod
    def of(cls, candidate: Array, rival: Array, sign: int) -> "GradedTest":
        """Compare figures of shape (episodes,). A fall may cost as much as the largest of them."""
        return cls(candidate - rival, sign, float(np.abs([candidate, rival]).max(initial=0.0)))

    @property
    def wins(self) -> int:
        """The episodes in which the candidate did better."""
        return int((self.sign * self.differences > 0).sum())

    @property
    def losses(self) -> int:
        """The episodes in which the rival did better."""
        return int((self.sign * self.differences < 0).sum())

    @property
    def difference(self) -> float:
        """The candidate's mean minus the rival's."""
        return float(self.differences.mean())

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% interval of `difference`, or None on fewer than `FEWEST_GRADED_PAIRS`."""
        if len(self.differences) < FEWEST_GRADED_PAIRS:
            return None
        bound = self._bound
        low, high = self._bets(bound).interval
        return bound * low, bound * high

    @property
    def verdict(self) -> Verdict:
        """The candidate's standing: undecided while there is no interval, or it holds zero."""
        if len(self.differences) < FEWEST_GRADED_PAIRS:
            return "undecided"
        return self._bets(self.sign * self._bound).verdict

    def is_better(self, chance: float) -> bool:
        """As for `PairedTest`."""
        is_enough = len(self.differences) >= FEWEST_GRADED_PAIRS
        return is_enough and self._bets(self.sign * self._bound).exceeds(0.0, chance)

    @property
    def _bound(self) -> float:
        sizes = np.abs(self.differences)
        return float(max(self.reach, sizes.max(), _UNSEEN_FACTOR * np.sqrt(np.mean(sizes**2))))

    def _bets(self, unit: float) -> _Bets:
        return _Bets(self.differences / (unit or 1.0), np.ones(len(self.differences)))


def is_clearly_positive(differences: Array) -> bool:
    """Return whether the mean of paired differences is above zero, by a z-test for one look."""
    count = len(differences)
    if count < _FEWEST_FOR_A_MEAN:
        return False
    return bool(differences.mean() > _NORMAL_QUANTILE * differences.std(ddof=1) / count**0.5)


def sign_test(wins: int, losses: int) -> float:
    """Return the chance of at least this many wins in as many tosses of a fair coin."""
    from scipy.special import bdtrc  # scipy.stats would add over half a second to every `train`

    return float(bdtrc(wins - 1, wins + losses, 0.5))


def interquartile_mean(values: Array) -> Array:
    """Return the mean along the last axis, without its lowest and highest quarter."""
    from scipy import stats

    return stats.trim_mean(values, 0.25, axis=-1)


def seed_interval(scores: Array) -> tuple[float, float] | None:
    """Return the 95% interval of the interquartile mean over seeds, or None for a single seed.

    It covers two errors, whose margins add in quadrature: that of drawing these few seeds, and
    that of the episodes, which the seeds share and their spread therefore does not show.

    Args:
        scores: shape (seeds, episodes); booleans for success, or else a figure such as a cost.
    """
    if len(scores) < 2:
        return None
    means = scores.mean(axis=1)
    episodes = scores.shape[1]
    centre = float(interquartile_mean(means))
    if scores.dtype == bool:
        of_seeds = np.maximum(_trimmed_margin(means), _log_odds_margins(means, episodes))
        below, above = np.hypot(of_seeds, _wilson_margins(centre, episodes))
        return max(centre - float(below), 0.0), min(centre + float(above), 1.0)
    if episodes < 2:
        return None  # one episode shows nothing of how they vary
    noise = _t_quantile(episodes - 1) * scores.mean(axis=0).std(ddof=1) / np.sqrt(episodes)
    margin = float(np.hypot(_trimmed_margin(means), noise))
    return centre - margin, centre + margin


def _trimmed_margin(values: Array) -> float:
    """Return the margin of Yuen's t interval, which is Student's for up to three values."""
    ordered = np.sort(values)
    cut = len(values) // 4
    kept = len(values) - 2 * cut
    winsorized = np.clip(ordered, ordered[cut], ordered[-1 - cut])
    squares = np.sum((winsorized - winsorized.mean()) ** 2)
    return _t_quantile(kept - 1) * float(np.sqrt(squares / (kept * (kept - 1))))


def _log_odds_margins(rates: Array, trials: int) -> Array:
    """Return the margins below and above rates near 0 or 1, whose spread is lopsided."""
    log_odds = np.log((rates * trials + 0.5) / ((1 - rates) * trials + 0.5))
    ends = interquartile_mean(log_odds) + _trimmed_margin(log_odds) * np.array([-1, 0, 1])
    return np.diff((1 + np.tanh(ends / 2)) / 2)


def _wilson_margins(rate: float, trials: int) -> tuple[float, float]:
    """Return how far Wilson's interval reaches below and above a rate. At 100% it still does."""
    weight = _NORMAL_QUANTILE**2 / trials
    shift = weight * (0.5 - rate) / (1 + weight)
    half = float(np.sqrt(weight * rate * (1 - rate) + weight**2 / 4)) / (1 + weight)
    return half - shift, half + shift


def _t_quantile(freedom: int) -> float:
    """Return Student's two-sided critical value."""
    from scipy import stats

    return float(stats.t.ppf(1 - ERROR_RATE / 2, freedom))
