"""The margins of a comparison, as verdict.json holds them."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from residual_rl.analysis.margins.errors import standard_errors
from residual_rl.analysis.margins.pairing import Margin, Pairing
from residual_rl.analysis.playing import Player
from residual_rl.analysis.scoring import Contender
from residual_rl.config.experiment import Experiment
from residual_rl.config.recipe import StageRecord
from residual_rl.core.arrays import Array
from residual_rl.core.progress import warn

_USUAL_EPISODES = 20
_FEWEST_EPISODES = 8
_LARGEST_SHARE = 8  # a first look has at most one in this many of the verdict's episodes
_MOST_NAMED = 3
NO_MARGINS: Mapping[str, Any] = {"margins": [], "margins_sentence": None}


def margin_figures(
    experiment: Experiment,
    engine: str,
    simulate: Callable[[Experiment, int], Player],
    policy: Contender | None,
    record: StageRecord | None,
    seeds: Array,
    episodes: int | None,
    episode_s: float,
    deadline: float,
) -> Mapping[str, Any]:
    """Return the keys `margins` and `margins_sentence`.

    Args:
        experiment, engine: what is judged.
        simulate: returns a player of an experiment, given the most episodes that it gets at once.
        policy: what the run ships, if there is a run.
        record: of that run's stages, if it has one.
        seeds: the held-out episodes.
        episodes: of the first look at each error; by default a few, as far as they fit the time.
        episode_s: how long an episode takes, for the base and the policy together.
        deadline: by `time.monotonic`.
    """
    if episodes == 0:
        return NO_MARGINS
    errors = standard_errors(experiment.task, engine)
    fitting = (deadline - time.monotonic()) / max(episode_s * len(errors), 1e-9)
    if episodes is None:
        usual = min(_USUAL_EPISODES, max(len(seeds) // _LARGEST_SHARE, 1))
        episodes = int(min(usual, max(fitting, _FEWEST_EPISODES)))
    if episodes > fitting:
        warn("No time was left for the margins; give more minutes=.")
        return NO_MARGINS
    pairing = Pairing(experiment, errors, simulate, seeds, episodes)
    margins = pairing.margins(policy, lambda: time.monotonic() < deadline)
    joined = [finding.error for finding in record.findings] if record else []
    return {
        "margins": [_entry(margin, margin.error.name in joined) for margin in margins],
        "margins_sentence": None if policy is None else _sentence(margins),
    }


def _entry(margin: Margin, is_trained_under: bool) -> dict[str, Any]:
    error = margin.error
    return {
        "name": error.name,
        "kind": error.kind,
        "size": error.size,
        "large": error.is_large,
        "held_out": error.is_held_out,
        "trained_under": is_trained_under,
        "term": error.term.to_config(),
        "base": margin.base.summary(),
        "residual": margin.policy and margin.policy.summary(),
        "falls_below": margin.falls_below,
    }


def _sentence(margins: list[Margin]) -> str:
    below = sorted((one for one in margins if one.falls_below), key=lambda one: one.gain)
    of_all = f"of {len(margins)} errors of the simulator"
    if not below:
        episodes = min(len(one.base.success) for one in margins)
        return (
            f"The policy fell clearly below the base under none {of_all}, "
            f"on {episodes} or more episodes each."
        )
    worst = "; ".join(one.sentence() for one in below[:_MOST_NAMED])
    return f"The policy falls clearly below the base under {len(below)} {of_all}: {worst}."
