"""Paired episodes on the robot, until a challenger is shown to be better or plainly will not be."""

import math
from dataclasses import dataclass

import numpy as np

from residual_rl.analysis.scoring import Scores, gathered
from residual_rl.analysis.statistics import ERROR_RATE, FEWEST_GRADED_PAIRS, GradedTest, PairedTest
from residual_rl.analysis.verdict import paired_test
from residual_rl.core.arrays import Array
from residual_rl.core.progress import progress_bar
from residual_rl.core.spec import TaskSpec
from residual_rl.training.on_robot.driving import Driving
from residual_rl.training.on_robot.ledger import Slot
from residual_rl.training.on_robot.policies import Policy

_PAIRS_BEFORE_GIVING_UP = 2 * FEWEST_GRADED_PAIRS


@dataclass(frozen=True)
class Trial:
    """A challenger against the incumbent.

    Attributes:
        kept: whether it was shown to be better, within the task's limits.
        pairs: the episodes that each played.
        wins, losses: the pairs in which it did better, and worse.
        before, after: the incumbent's mean objective on those, and its own.
    """

    kept: bool = False
    pairs: int = 0
    wins: int = 0
    losses: int = 0
    before: float | None = None
    after: float | None = None


def chance_for(challenge: int) -> float:
    """Return the chance of a wrong promotion that the n-th challenge may take, from n = 1.

    These sum to `ERROR_RATE`, however many there are.
    """
    return ERROR_RATE / (challenge * (challenge + 1))


def can_be_shown(
    win_rate: float, loss_rate: float, so_far: PairedTest, more: int, chance: float
) -> bool:
    """Return whether `more` pairs at these rates would make a test of success say better."""
    wins = so_far.wins + round(win_rate * more)
    losses = so_far.losses + round(loss_rate * more)
    return PairedTest(wins, losses, 0).is_better(chance)


def challenge(
    driving: Driving, incumbent: Policy, challenger: Policy, chance: float, spec: TaskSpec
) -> Trial:
    """Play pairs for as long as they can still promote the challenger.

    The test holds at all times at once, so no rule for giving up can raise `chance`.
    """
    played: dict[str, list[dict[str, Array]]] = {incumbent.name: [], challenger.name: []}
    random = np.random.default_rng(driving.seed)
    trial = Trial()
    with driving.session(incumbent, challenger):
        driving.ramp(challenger)
        with progress_bar(f"trying {challenger.name}", driving.episodes_left // 2, "pair") as bar:
            while driving.episodes_left >= 2:
                order = random.permutation(list(played)).tolist()
                pair = _pair(driving, order, challenger.name, trial.pairs)
                for name, score in pair.items():
                    played[name].append(score)
                held, scores = (gathered(episodes, spec) for episodes in played.values())
                test = paired_test(scores, held, spec.objective)
                trial = _standing(test, scores, held, chance, spec)
                bar.update()
                if trial.kept or _is_hopeless(test, trial, driving.episodes_left // 2, chance):
                    bar.total = trial.pairs
                    break
    return trial


def _pair(
    driving: Driving, order: list[str], challenger: str, number: int
) -> dict[str, dict[str, Array]]:
    """A stopped episode is played again, but the challenger's first attempt counts as failed.

    The operator may have stopped it for good reason, and a second try would hide that.
    """
    scores = {}
    twin = None
    for name in order:
        slot = Slot(f"trial of {challenger}", name, number)
        twin = driving.episode(slot, twin=twin).episode
        assert twin is not None
        score = twin.score
        was_stopped = sum(one.steps > 0 for one in driving.ledger.attempts[slot]) > 1
        if name == challenger and was_stopped:
            score = {**score, "success": np.zeros(1, dtype=bool)}
        scores[name] = score
    return scores


def _standing(
    test: PairedTest | GradedTest, scores: Scores, held: Scores, chance: float, spec: TaskSpec
) -> Trial:
    before, after = (float(one.of(spec.objective).mean()) for one in (held, scores))
    kept = test.is_better(chance) and scores.limit_excess <= held.limit_excess
    return Trial(kept, len(held.success), test.wins, test.losses, before, after)


def _is_hopeless(
    test: PairedTest | GradedTest, trial: Trial, pairs_left: int, chance: float
) -> bool:
    if test.verdict == "worse":
        return True
    if trial.pairs < _PAIRS_BEFORE_GIVING_UP:
        return False
    if isinstance(test, GradedTest):
        return test.sign * test.difference <= 0
    # Both counts are taken a standard deviation in the challenger's favour.
    wins = test.wins + math.sqrt(test.wins) + 1
    losses = test.losses - math.sqrt(test.losses)
    return not can_be_shown(wins / trial.pairs, losses / trial.pairs, test, pairs_left, chance)
