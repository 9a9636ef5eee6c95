"""Says in one sentence what limits a policy, and in another what to try next."""

from collections import Counter
from dataclasses import dataclass

from residual_rl.analysis.ceilings.obstacles import MORE_TIME
from residual_rl.analysis.ceilings.search import AS_GOOD, FEWEST_RESCUED, Ceiling, Ceilings
from residual_rl.core.phases import NO_PHASE

_MOST = 0.5
_LOOK = "Replay one of them, and see where it parts from an episode that succeeds."


@dataclass(frozen=True)
class Diagnosis:
    """`limit` is the name of a ceiling, or "phase NAME", or None if nothing explains much."""

    limit: str | None
    sentence: str
    advice: str


def diagnose(found: Ceilings) -> Diagnosis | None:
    """Return what the ceilings mean, or None if no failure was replayed."""
    replayed = len(found.replayed)
    limit = found.limit
    if not replayed:
        return None
    failures = int((~found.scores.success).sum())
    among = f"Of {failures:,} failures"
    if replayed < failures:
        among = f"Of the first {replayed} of {failures:,} failures"
    if failures < FEWEST_RESCUED:
        counted = "1 failure is" if failures == 1 else f"{failures} failures are"
        advice = "Raise episodes= to see more of them."
        return Diagnosis(None, f"{counted} too few to show a cause.", advice)
    phase, stuck = _stuck(found)
    is_stuck = stuck >= _MOST * replayed and not found.untried
    if limit is not None and limit.rescued >= _MOST * replayed:
        where = f" ({stuck} never leave the phase '{phase}')" if is_stuck else ""
        return _limited(among, found, limit, f"is the limit{where}")
    if is_stuck and found.scores.success.any():
        return _sticking(among, phase, stuck, "")
    if limit is not None:
        return _limited(among, found, limit, "is a part of the limit")
    if found.untried:
        sentence = f"{among}, no cause was found in the time allowed."
        return Diagnosis(None, sentence, "Give more minutes=.")
    pressing = float(found.scores.at_bound[found.replayed].mean())
    if pressing >= _MOST:
        sentence = (
            f"{among}, few succeed with any one obstacle removed, but the correction is at its "
            f"bound in {pressing:.0%} of their steps: the bound is the likely limit."
        )
        return Diagnosis(None, sentence, "Raise env.bounds as far as is safe, and train again.")
    if is_stuck:  # and no success shows which phase is meant to be the last
        return _sticking(among, phase, stuck, ", unless that is its last phase and it aims wrongly")
    return Diagnosis(None, f"{among}, {_unexplained(found)}.", _LOOK)


def _sticking(among: str, phase: str, stuck: int, doubt: str) -> Diagnosis:
    return Diagnosis(
        f"phase {phase}",
        f"{among}, {stuck} never leave the phase '{phase}': the controller sticks there{doubt}.",
        f"Replay one, and check the condition that ends '{phase}' against what it reads.",
    )


def _limited(among: str, found: Ceilings, limit: Ceiling, standing: str) -> Diagnosis:
    obstacle = limit.obstacle
    sentence = (
        f"{among}, {limit.rescued} succeed with {obstacle.name}: {obstacle.cause} {standing}."
    )
    advice = obstacle.advice
    # Those that were checked are the limit itself, or were found to be no gain.
    unchecked = [one for one in found.tried if one.part_of is None and one.kept is None]
    rival = max(unchecked, key=lambda one: one.rescued, default=limit)
    if rival is not limit and rival.rescued >= AS_GOOD * limit.rescued:
        advice += f" Separately, {rival.rescued} succeed with {rival.obstacle.name}."
    return Diagnosis(obstacle.name, sentence, advice)


def _stuck(found: Ceilings) -> tuple[str, int]:
    """Return the phase that most replayed failures stay in however long they last, and how many.

    A phase in which successes end too is the controller's last, and is not meant to be left.
    """
    scores = found.scores
    replayed = found.replayed
    phases = scores.last_phase[replayed]
    stays = scores.cause[replayed] == scores.causes.index("timeout")
    for ceiling in found.tried:
        if ceiling.obstacle.name == MORE_TIME:
            stays &= ~ceiling.scores.success & (ceiling.scores.last_phase == phases)
    of_successes = scores.last_phase[scores.success]
    for phase, count in Counter(phases[stays].tolist()).most_common():
        if phase != NO_PHASE and (of_successes == phase).sum() <= _MOST * len(of_successes):
            return phase, count
    return NO_PHASE, 0


def _unexplained(found: Ceilings) -> str:
    doubted = [one for one in found.tried if one.kept is not None]
    if doubted:
        best = max(doubted, key=lambda one: one.rescued)
        return (
            f"{best.rescued} succeed with {best.obstacle.name}, but other episodes then fail: "
            "no single obstacle is the limit"
        )
    most = max((one.rescued for one in found.tried), default=0)
    few = f"at most {most} succeed" if most else "none succeeds"
    return f"{few} with any one obstacle removed: the controller's own plan is the likely limit"
