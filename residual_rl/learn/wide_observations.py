"""Keeps what training holds in memory bounded, however wide the observation is."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from residual_rl.core.spec import TaskSpec

if TYPE_CHECKING:  # it needs torch, which scoring a base does not
    from residual_rl.learn.learner import CollectingSettings

_WIDE_FROM = 256  # entries
# Episodes under way are held whole, in several copies: by a wrapped base, a trace or a replay.
_NUMBERS_UNDER_WAY = 10_000_000
_NUMBERS_IN_A_ROLLOUT = 40_000_000
_NUMBERS_IN_A_REPLAY = 20_000_000


def is_wide(spec: TaskSpec) -> bool:
    """Return whether the observation is so wide that batches must shrink for it."""
    return spec.observation.size > _WIDE_FROM


def most_simulations(spec: TaskSpec, wanted: int) -> int:
    """Return how many of the wanted simulations may run at once."""
    if not is_wide(spec):
        return wanted
    per_episode = spec.episode_steps * spec.observation.size
    return max(min(wanted, _NUMBERS_UNDER_WAY // per_episode), 1)


def fitted_to_width(
    algo: "CollectingSettings", spec: TaskSpec, history: int, typed: Sequence[str]
) -> "CollectingSettings":
    """Return a learner's settings with smaller buffers. Those that the caller `typed` stay."""
    if not is_wide(spec):
        return algo
    given = dataclasses.asdict(algo)
    width = spec.observation.size
    envs = algo.envs if "algo.envs" in typed else most_simulations(spec, algo.envs)
    most = {
        "envs": envs,
        "rollout_steps": max(_NUMBERS_IN_A_ROLLOUT // (envs * width * (history + 1)), 1),
        "replay_size": max(_NUMBERS_IN_A_REPLAY // width, 2 * envs * (spec.episode_steps + 1)),
    }
    changes: dict[str, Any] = {
        name: min(given[name], limit)
        for name, limit in most.items()
        if name in given and f"algo.{name}" not in typed
    }
    return dataclasses.replace(algo, **changes)
