"""Keeps the best policy so far, and replaces it only on the evidence of paired episodes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from residual_rl.analysis.limits import wins_within_limits
from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Contender, Scores, score, with_diverged_last
from residual_rl.analysis.statistics import GradedTest, PairedTest, is_clearly_positive, sign_test
from residual_rl.core.arrays import Array
from residual_rl.core.environment import Environment
from residual_rl.core.seeds import MAX_EPISODES, episode_seeds

# The chance that a policy which is no better passes the last look, and the z-score for that.
_ERROR_RATE = 0.025
_Z = 1.96
# A policy that fails no more often is also kept if it settles sooner by this share.
_CLEARLY_SOONER = 0.05
# It must then be shown to fail at most this share of episodes more.
_LARGEST_LOSS = 0.01
BROKE_LIMITS = "it broke env.limits more"


@dataclass(frozen=True)
class Trial:
    """A challenger against the incumbent: the objective of each, on `episodes` shared ones.

    relied_on: what the simulator may get wrong, if that is why a winner was not kept.
    refused: any other reason for that, as a clause.
    """

    kept: bool
    episodes: int
    before: float
    after: float
    relied_on: str | None = None
    refused: str | None = None


class Choice:
    """The best policy so far, and the episodes on which others challenge it.

    Args:
        env: the simulations.
        incumbent: the policy to beat.
        episodes: how many a challenge plays if it is close. No search or learner ever plays them.
        seed: which episodes those are.
        reliance: given a winner and its objective, says what it relies on. It is then not kept.
        most: if this is more than `episodes`, a challenge goes on to it while it is ahead.
    """

    def __init__(
        self,
        env: Environment | Player,
        incumbent: Contender,
        episodes: int,
        seed: int,
        reliance: Callable[[Contender, float], str | None] = lambda policy, objective: None,
        most: int = 0,
    ) -> None:
        self._reliance = reliance
        self._env = env
        self.incumbent = incumbent
        self._scores: Scores | None = None
        self._usual = episodes
        self._seeds = episode_seeds("choose", seed, np.arange(max(episodes, most)))

    def scores(self, episodes: int) -> Scores:
        """Return the incumbent's scores on the first `episodes`, or on all if they are fewer."""
        self._scores = self._extended(self.incumbent, self._scores, episodes)
        return self._scores.first(episodes)

    def look_at(self, policy: Contender, episodes: int) -> Trial:
        """Score a policy beside the incumbent, on at most `episodes`, and change nothing."""
        scores = self._extended(policy, None, episodes).first(episodes)
        return self._trial(False, *with_diverged_last(scores, self.scores(episodes)))

    def challenge(self, challenger: Contender, rival: "Choice | None" = None) -> Trial:
        """Play until the difference is plain, and make the challenger the incumbent if it won.

        With a `rival`, it must also win there.
        """
        trial, scores = self._contest(challenger)
        if trial.kept:
            relied_on = self._reliance(challenger, trial.after)
            trial = replace(trial, kept=relied_on is None, relied_on=relied_on)
        if trial.kept and rival is not None and not rival.challenge(challenger).kept:
            refused = "it did not beat the retuned base on fresh episodes"
            trial = replace(trial, kept=False, refused=refused)
        if trial.kept:
            self.incumbent = challenger
            self._scores = scores
        return trial

    def _contest(self, challenger: Contender) -> tuple[Trial, Scores]:
        most = len(self._seeds)
        scores = None
        wins = False
        for episodes in range(self._env.count, most + self._env.count, self._env.count):
            scores = self._extended(challenger, scores, episodes)
            scores, held = with_diverged_last(scores, self.scores(episodes))
            verdict = self._sequential_verdict(scores, held)
            wins = verdict == "better" or (episodes >= most and self._is_better(scores, held))
            is_hopeless = 2 * episodes >= self._usual and self._is_behind(scores, held)
            is_plain = verdict != "undecided" or is_hopeless
            # A few episodes can show that a challenger is worse, but not that it keeps to a limit.
            if is_plain and not (scores.limits and (wins or held.limit_excess)):
                break
        assert scores is not None
        if self._env.spec.tuned_for_return and scores.merit.mean() < held.merit.mean():
            wins = False  # a higher return does not excuse a worse objective
        breaks_more = scores.limit_excess > held.limit_excess
        refused = BROKE_LIMITS if wins and breaks_more else None
        wins = wins_within_limits(scores, held, wins)
        if scores.excess_divergence(held):
            wins = False
        return replace(self._trial(wins, scores, held), refused=refused), scores

    def _extended(self, policy: Contender, scores: Scores | None, episodes: int) -> Scores:
        """Play whole waves, so that an episode always has the same place in its batch."""
        done = 0 if scores is None else len(scores.success)
        wave = self._env.count
        seeds = self._seeds[done : -(-episodes // wave) * wave]
        if len(seeds):
            more = score(self._env, policy.controller_spec, policy.actor, seeds)
            scores = more if scores is None else scores.followed_by(more)
        assert scores is not None
        return scores

    def _sequential_verdict(self, scores: Scores, held: Scores) -> str:
        if self._env.spec.by_success:
            return PairedTest.of(scores.success, held.success).verdict
        return GradedTest.of(self._merit(scores), self._merit(held), 1).verdict

    def _merit(self, scores: Scores) -> Array:
        """Where the objective alone would reward idling, the return decides."""
        return scores.returns if self._env.spec.tuned_for_return else scores.merit

    def _gains(self, scores: Scores, held: Scores) -> Array:
        return self._merit(scores) - self._merit(held)

    def _is_behind(self, scores: Scores, held: Scores) -> bool:
        gains = self._gains(scores, held)
        return bool(gains.mean() < 0 or not ((gains > 0).any() or _settles_sooner(scores, held)))

    def _is_better(self, scores: Scores, held: Scores) -> bool:
        """The last look comes once, so a test for a fixed size will do, and has more power."""
        if not self._env.spec.by_success:
            return is_clearly_positive(self._gains(scores, held))
        test = PairedTest.of(scores.success, held.success)
        if sign_test(test.wins, test.losses) <= _ERROR_RATE:
            return True
        worst_loss = test.losses - test.wins + _Z * math.sqrt(test.wins + test.losses + 1)
        is_as_good = test.wins >= test.losses and worst_loss <= _LARGEST_LOSS * len(scores.success)
        return is_as_good and self._is_quicker(scores, held)

    def _is_quicker(self, scores: Scores, held: Scores) -> bool:
        return _settles_sooner(scores, held)

    def _trial(self, kept: bool, scores: Scores, held: Scores) -> Trial:
        before, after = (float(one.of(self._env.spec.objective).mean()) for one in (held, scores))
        return Trial(kept, len(scores.success), before, after)


class RivalTrial(Choice):
    """A choice against the retuned base, in which speed makes up for no lost episode.

    The usual episodes judge one challenger after another, so some winner is merely lucky on them.
    Each `number` has fresh episodes of its own.
    """

    def __init__(
        self,
        env: Environment | Player,
        rival: Contender,
        episodes: int,
        seed: int,
        number: int,
        most: int = 0,
    ) -> None:
        super().__init__(env, rival, episodes, seed, most=most)
        numbers = number * MAX_EPISODES + np.arange(len(self._seeds))
        self._seeds = episode_seeds("confirm", seed, numbers)

    def _is_quicker(self, scores: Scores, held: Scores) -> bool:
        loses_some = (held.success & ~scores.success).any()
        return not loses_some and super()._is_quicker(scores, held)


class KeepingUp(RivalTrial):
    """A trial against the retuned base, in which it is enough not to be behind at the end."""

    def _is_behind(self, scores: Scores, held: Scores) -> bool:
        return bool(self._gains(scores, held).mean() < 0)

    def _is_better(self, scores: Scores, held: Scores) -> bool:
        return not self._is_behind(scores, held)


def _settles_sooner(scores: Scores, held: Scores) -> bool:
    return is_clearly_positive((1 - _CLEARLY_SOONER) * held.settle_steps - scores.settle_steps)
