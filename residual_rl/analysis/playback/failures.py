"""The page of a comparison that replays its failed episodes."""

from collections.abc import Callable, Sequence

import numpy as np

from residual_rl.analysis.playback.page import Episode, Page, drawn_rows
from residual_rl.analysis.playback.simulated import record
from residual_rl.analysis.scoring import Contender, Scores
from residual_rl.core.arrays import Array
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.task.randomization import Randomization

FAILURES_PAGE = "failures.html"
_MOST_EPISODES = 40
_MOST_NUMBERS = 1_500_000  # which take 8 MB
_SERIES = 3  # of the readings, and of the commands


def failures_page(
    env: BatchEnv,
    contenders: Sequence[Contender],
    seeds: Array,
    scores: Scores,
    terms: Randomization,
    subject: str,
    command_for: Callable[[int], str],
) -> Page | None:
    """Return the first failures of `scores` under each contender, or None if none fits a page.

    `env` is the batch that scored them, and `command_for` gives the command that films one.
    """
    spec = env.spec
    width = _SERIES * len(contenders) * (spec.observation.size + spec.action.size)
    fitting = min(_MOST_NUMBERS // (width * spec.episode_steps), _MOST_EPISODES)
    indices = np.flatnonzero(~scores.success)[:fitting].tolist()
    if not indices:
        return None
    tracks = zip(*(record(env, one, seeds, indices) for one in contenders), strict=True)
    episodes = [
        Episode(
            index + 1,
            own,
            drawn_rows(env.parameter_layout, scores.parameters[index], terms),
            command_for(index + 1),
        )
        for index, own in zip(indices, tracks, strict=True)
    ]
    return Page(subject, spec.control_period_s, spec.observation.units, spec.action.units, episodes)
