"""A learner's settings for improving a base that is already good, worked out from the task."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from residual_rl.core.spec import TaskSpec
from residual_rl.learn.deadline import LONGEST_DEADLINE_STEPS
from residual_rl.learn.learner import CollectingSettings
from residual_rl.learn.on_policy import OnPolicySettings

_HIGHEST_DISCOUNT = 0.995  # a longer horizon adds more noise than it removes bias
_HORIZON_WITH_DEADLINE, _HORIZON_WITHOUT = 2.0, 0.2  # in episodes
_ON_A_GOOD_BASE = 0.5  # of a learner's usual exploration, which would derail a phase machine
# A base that closes a loop cancels white noise, which then shows little of what a correction does.
_NOISE_CORRELATION = 0.7
_AT_A_DEADLINE = 0.7  # of that exploration, since correlated noise costs more time
# A base that commands steps or forces steers back from wider and slower noise. That tries other
# ways of doing the task, and turns near misses into failures, from which the learner gains margin.
# On a position target, the same noise would put the robot off its goal in most episodes.
_WIDE_NOISE = 0.35
_SLOW_CORRELATION = 0.85
_WIDE_LAMBDA = 0.9
# That noise also leaves large corrections which earn nothing in simulation, and do harm elsewhere.
_SIZE_PENALTY = 2.0
_OFF_POLICY_SIMULATIONS = 128
# An update that rests on a handful of failures is mostly noise, and PPO's actor then wanders.
_DEADLINE_ROLLOUT = 16384
_BATCHES_IN_A_ROLLOUT = 8
_SIMULATIONS_TOGETHER = 64
# A discount that made a late failure cheaper than an early one would trade the two.
_PPO_HORIZON_WITH_DEADLINE = 10.0  # in episodes
_HIGHEST_DISCOUNT_WITH_DEADLINE = 0.999
_WARM_UP_ROLLOUTS = 3
_SHORT_LAMBDA = 0.8
_LONG_LAMBDA = 0.95
_HIGHEST_ACTOR_RATE = 5e-4
_LEAST_ROLLOUT = 8192
_LEAST_BATCH = 512
_MOST_EPOCHS = 4
# The last few failures take more steps to learn from than the first many.
_STEPS_FOR_RARE_FAILURES = 3_000_000
_MOST_STEPS_FACTOR = 5
# Where nearly every episode succeeds, a critic's slope is mostly noise. An actor that climbs it
# drifts to its bound, unless it is held near the base. This suits the size of a deadline's rewards.
_PULL_TO_THE_BASE = 0.5
_LEAST_N_STEP = 5
_SLOW_REVERSION = 0.2
# Such a critic needs many failures, and gains little from seeing each of them often.
_FEW_UPDATES_A_STEP = 0.015
_WARM_UP_STEPS = 60_000


def over_a_good_base(
    algo: CollectingSettings, spec: TaskSpec, deadline: bool, pixels: bool, typed: Sequence[str]
) -> CollectingSettings:
    """Return a learner's settings for the residual stage.

    Args:
        algo: the learner's settings. Those that it lacks are not added.
        spec: the task.
        deadline: whether the learner is rewarded for success at the episode's end.
        pixels: whether the actor sees cameras, whose rollouts must stay small.
        typed: the dotted names of the settings that the caller gave, which stay as they are.
    """
    given = dataclasses.asdict(algo)
    episode_steps = spec.episode_steps
    horizon = episode_steps * (_HORIZON_WITH_DEADLINE if deadline else _HORIZON_WITHOUT)
    derived: dict[str, Any] = {
        "discount": _discount(given, horizon, _HIGHEST_DISCOUNT),
        "initial_std": _ON_A_GOOD_BASE * given.get("initial_std", 0.0),
    }
    if "clip_range" in given and not pixels:
        derived |= _for_ppo(given, episode_steps, deadline, "algo.envs" in typed)
        if deadline:
            derived |= _for_ppo_at_a_deadline(given, spec)
    if _is_deterministic(algo) and deadline:
        derived["actor_l2"] = max(given["actor_l2"], _PULL_TO_THE_BASE)
        derived["n_step"] = max(given["n_step"], _LEAST_N_STEP)
        derived["noise_reversion"] = min(given["noise_reversion"], _SLOW_REVERSION)
    return _unless_typed(algo, derived, typed)


def size_penalty(algo: CollectingSettings, deadline: bool, given: float) -> float:
    """Return the charge for a residual's size. A task that charges nothing needs large ones."""
    explores_widely = deadline and getattr(algo, "noise_correlation", 0.0) >= _SLOW_CORRELATION
    return max(given, _SIZE_PENALTY) if explores_widely and given else given


def takes_more_steps(algo: CollectingSettings, deadline: bool) -> bool:
    """Return whether a learner gets more steps over a good base than over the base as given."""
    return isinstance(algo, OnPolicySettings) or (_is_deterministic(algo) and deadline)


def steps_over_a_good_base(usual: int) -> int:
    """Return those steps, given an on-policy learner's over the base as given."""
    return max(usual, min(_STEPS_FOR_RARE_FAILURES, _MOST_STEPS_FACTOR * usual))


def for_more_steps(algo: CollectingSettings, typed: Sequence[str]) -> CollectingSettings:
    """Return settings with which an off-policy learner gets through those steps in minutes."""
    if not _is_deterministic(algo):
        return algo
    given = dataclasses.asdict(algo)
    derived = {
        "envs": max(algo.envs, _OFF_POLICY_SIMULATIONS),
        "updates_per_step": min(given["updates_per_step"], _FEW_UPDATES_A_STEP),
        "critic_warmup_steps": max(given["critic_warmup_steps"], _WARM_UP_STEPS),
    }
    return _unless_typed(algo, derived, typed)


def _is_deterministic(algo: CollectingSettings) -> bool:
    """Return whether the actor climbs a critic and explores by added noise, as DDPG's does."""
    return hasattr(algo, "noise_reversion")


def _unless_typed(
    algo: CollectingSettings, derived: Mapping[str, Any], typed: Sequence[str]
) -> CollectingSettings:
    untyped = {k: v for k, v in derived.items() if hasattr(algo, k) and f"algo.{k}" not in typed}
    return dataclasses.replace(algo, **untyped)


def _discount(given: Mapping[str, Any], horizon: float, highest: float) -> float:
    """Return the discount that looks `horizon` steps ahead, or the given one if that is higher."""
    return max(given.get("discount", 0.0), min(1.0 - 1.0 / horizon, highest))


def _for_ppo(
    given: Mapping[str, Any], episode_steps: int, deadline: bool, keeps_envs: bool
) -> dict[str, Any]:
    envs = given["envs"]
    if deadline and episode_steps <= LONGEST_DEADLINE_STEPS:
        # Episodes run in step. Fitted to one slice of them at a time, PPO's critic forgets the
        # rest, and its errors drive the actor away from a good base.
        episodes = _DEADLINE_ROLLOUT // episode_steps
        enough = episodes // _SIMULATIONS_TOGETHER * _SIMULATIONS_TOGETHER
        envs = envs if keeps_envs else min(envs, enough)
        sizes = {"envs": envs, "rollout_steps": episode_steps, "gae_lambda": _SHORT_LAMBDA}
    else:
        wanted = _DEADLINE_ROLLOUT if deadline else _LEAST_ROLLOUT
        sizes = {
            "rollout_steps": max(given["rollout_steps"], wanted // envs),
            "gae_lambda": _LONG_LAMBDA,
            "batch_size": max(given["batch_size"], _LEAST_BATCH),
            "epochs": min(given["epochs"], _MOST_EPOCHS),
            "popart": True,  # the size of the task's reward is unknown
        }
    rollout = envs * sizes["rollout_steps"]
    if deadline:
        sizes["batch_size"] = max(given["batch_size"], rollout // _BATCHES_IN_A_ROLLOUT)
    return sizes | {
        "gae_lambda": max(given["gae_lambda"], sizes["gae_lambda"]),
        "critic_warmup_steps": _WARM_UP_ROLLOUTS * rollout,
        "actor_learning_rate": min(given["actor_learning_rate"], _HIGHEST_ACTOR_RATE),
        "noise_correlation": _NOISE_CORRELATION,
    }


def _for_ppo_at_a_deadline(given: Mapping[str, Any], spec: TaskSpec) -> dict[str, Any]:
    """Return the discount and the exploration."""
    horizon = _PPO_HORIZON_WITH_DEADLINE * spec.episode_steps
    discount = _discount(given, horizon, _HIGHEST_DISCOUNT_WITH_DEADLINE)
    std = given["initial_std"]
    if spec.episode_steps > LONGEST_DEADLINE_STEPS:
        # So much happens by chance in a long episode that narrower noise would not show.
        return {"discount": discount, "initial_std": _AT_A_DEADLINE * std}
    if len(spec.action.indices(spec.kept_on_stop)) == spec.action.size:  # it commands targets
        return {"discount": discount, "initial_std": _ON_A_GOOD_BASE * std * _AT_A_DEADLINE}
    return {
        "discount": discount,
        "initial_std": min(std, _WIDE_NOISE),
        "noise_correlation": _SLOW_CORRELATION,
        "gae_lambda": max(given["gae_lambda"], _WIDE_LAMBDA),
    }
