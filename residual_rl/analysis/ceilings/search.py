"""Replays a policy's failed episodes with one obstacle removed at a time.

Any change rescues some failures, since contact is chaotic, and breaks some successes in return. So
an obstacle is the limit only if its removal also keeps the episodes that succeeded.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from residual_rl.analysis.ceilings.obstacles import MORE_ROOM, MORE_TIME, Obstacle, Trial, obstacles
from residual_rl.analysis.scoring import Contender, Scores, score
from residual_rl.config.experiment import Experiment
from residual_rl.core.arrays import Array
from residual_rl.core.measures import SUCCESS

FEWEST_RESCUED = 4
_MOST_FAILURES = 40
_MOST_SUCCESSES = 160
_BROKEN_BY_CHANCE = 10  # successes that would break, in a sample, if the removal only reshuffled
_LEAST_SHARE = 0.25  # of the failures, that a limit must explain
AS_GOOD = 0.85  # of the most that any obstacle's removal rescues
_MOST_OF_IT = 0.7  # of what the whole rescues, for a part to be named in its place
_MOST_CHECKED = 3


@dataclass
class Ceiling:
    """How a policy does without one obstacle.

    Attributes:
        scores: on the failed episodes that were replayed.
        part_of: the name of the wider obstacle, if it was tried as a part of one.
        kept: whether each of some episodes that had succeeded still does, if that was checked.
    """

    obstacle: Obstacle
    scores: Scores
    part_of: str | None = None
    kept: Array | None = None

    @property
    def rescued(self) -> int:
        """How many of the replayed failures now succeed."""
        return int(self.scores.success.sum())

    def summary(self) -> dict[str, Any]:
        """Return its entry in the `ceilings` of verdict.json."""
        checked = None
        if self.kept is not None:
            checked = {"episodes": len(self.kept), "failures": int((~self.kept).sum())}
        return {
            "name": self.obstacle.name,
            "score": self.scores.summary(),
            "part_of": self.part_of,
            "successes_replayed": checked,
        }


@dataclass
class Ceilings:
    """What `find_ceilings` found.

    Attributes:
        scores: the policy's, on all of the episodes and with every obstacle in place.
        replayed: the positions among those of the failures that were replayed.
        tried: a ceiling for each obstacle, and then for the parts of the limit.
        limit: the narrowest one that explains the failures, if any does.
        untried: the names of the obstacles for which no time was left.
        errors: what the user's task raised without an obstacle, by that obstacle's name.
    """

    scores: Scores
    replayed: Array
    tried: list[Ceiling] = field(default_factory=list)
    limit: Ceiling | None = None
    untried: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)


def find_ceilings(
    experiment: Experiment,
    policy: Contender,
    seeds: Array,
    scores: Scores,
    engine: str,
    threads: int = 0,
    seconds: float = math.inf,
) -> Ceilings:
    """Find what a policy's failures are due to. `diagnosis.diagnose` puts that in words.

    Args:
        experiment: the conditions under which the policy was scored.
        policy: a base alone, or with what was learned.
        seeds, scores: the episodes, and how the policy did in each. Training passes its own.
        engine, threads: as for `Experiment.simulate`.
        seconds: after this time, no further obstacle is tried.
    """
    failed = np.flatnonzero(~scores.success)
    # Where another figure judges and nothing succeeds, success is usually not defined.
    has_meaning = scores.objective == SUCCESS or scores.success.any()
    found = Ceilings(scores, failed[: _MOST_FAILURES if has_meaning else 0])
    if len(found.replayed):
        _Search(found, seeds, engine, threads, seconds).run(Trial(experiment, policy))
    return found


def _likeliest(tried: Sequence[Ceiling]) -> Ceiling:
    """Return the first of those that rescue about the most, unless the bound is among them.

    A policy that wins with more room has learned to cope, so only its bound holds it back. That
    does not follow if more time does as well, since more room also buys speed.
    """
    most = max(one.rescued for one in tried)
    equals = {one.obstacle.name: one for one in tried if one.rescued >= AS_GOOD * most}
    if MORE_ROOM in equals and MORE_TIME not in equals:
        return equals[MORE_ROOM]
    return next(iter(equals.values()))


class _Search:
    def __init__(
        self, found: Ceilings, seeds: Array, engine: str, threads: int, seconds: float
    ) -> None:
        self._found = found
        self._failed = seeds[found.replayed]
        self._succeeded = seeds[found.scores.success]
        self._engine = engine
        self._threads = threads
        self._deadline = time.monotonic() + seconds

    def run(self, trial: Trial) -> None:
        found = self._found
        wholes = self._try(obstacles(trial, self._failed, self._engine), None)
        least = max(_LEAST_SHARE * len(self._failed), FEWEST_RESCUED)
        whole = self._best(wholes, least)
        while whole is not None:
            found.limit = whole
            parts = whole.obstacle.parts
            if len(parts) == 1:  # the same trial, under a more telling name
                whole = Ceiling(parts[0], whole.scores, whole.obstacle.name, whole.kept)
                found.tried.append(whole)
            else:
                tried = self._try(parts, whole.obstacle.name)
                whole = self._best(tried, max(_MOST_OF_IT * whole.rescued, least))

    def _try(self, candidates: Sequence[Obstacle], part_of: str | None) -> list[Ceiling]:
        tried = []
        for obstacle in candidates:
            if time.monotonic() > self._deadline:
                self._found.untried.append(obstacle.name)
                continue
            scores = self._score(obstacle, self._failed)
            if scores is not None:
                tried.append(Ceiling(obstacle, scores, part_of))
        self._found.tried += tried
        return tried

    def _best(self, tried: list[Ceiling], least: float) -> Ceiling | None:
        """Return the one that rescues most and is a true gain."""
        left = [one for one in tried if one.rescued >= least]
        for checked in range(min(len(left), _MOST_CHECKED)):
            if checked and time.monotonic() > self._deadline:
                break
            best = _likeliest(left)
            if self._is_a_gain(best):
                return best
            left = [one for one in left if one is not best]
        return None

    def _is_a_gain(self, ceiling: Ceiling) -> bool:
        """Whether the removal breaks less than half as many episodes as it rescues."""
        successes = len(self._succeeded)
        if not successes:
            return True
        failures = len(self._found.scores.success) - successes
        rescued = failures * ceiling.rescued / len(self._failed)
        sample = min(math.ceil(_BROKEN_BY_CHANCE * successes / rescued), _MOST_SUCCESSES)
        scores = self._score(ceiling.obstacle, self._succeeded[:sample])
        if scores is None:
            return False
        ceiling.kept = scores.success
        return bool(successes * (~ceiling.kept).mean() < rescued / 2)

    def _score(self, obstacle: Obstacle, seeds: Array) -> Scores | None:
        """Return None if the task cannot run so, as when it has a time limit of its own inside."""
        trial = obstacle.removed
        # As a changed base, one that raises an error fails that episode and no other.
        controller_spec = trial.policy.controller_spec
        forgiven = controller_spec.adapted(controller_spec.adaptation)
        try:
            env = trial.simulate(len(seeds), self._engine, self._threads)
            return score(env, forgiven, trial.policy.actor, seeds)
        except Exception as error:
            self._found.errors[obstacle.name] = f"{type(error).__name__}: {error}"
            return None
