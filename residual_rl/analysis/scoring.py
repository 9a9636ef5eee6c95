"""Run a controller on given episodes and keep what happened in each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import Actor, Controller, Decision, Design
from residual_rl.core.environment import Environment, Outcome

# A residual entry counts as at its bound from this share of the bound on.
AT_BOUND = 0.95
MAX_EPISODES = 1_000_000


@dataclass(frozen=True)
class Scores:
    """One value for each episode.

    settle_steps: steps until the goal was reached for good; the whole episode if it never was.
    residual_size: root mean square of the residual, as a share of its bound.
    at_bound: the share of steps with any entry of the residual at its bound.
    jerk: root mean square of the command's second difference, in half action ranges.
    """

    success: Array
    returns: Array
    diverged: Array
    settle_steps: Array
    residual_size: Array
    at_bound: Array
    jerk: Array
    parameters: Array

    def summary(self) -> dict[str, Any]:
        """Return the score object that the JSON files hold."""
        return {
            "episodes": len(self.success),
            "success_rate": float(self.success.mean()),
            "mean_return": float(self.returns.mean()),
            "diverged": int(self.diverged.sum()),
            "residual_size": float(self.residual_size.mean()),
            "time_at_bound": float(self.at_bound.mean()),
            "jerk": float(self.jerk.mean()),
        }


@dataclass(frozen=True)
class Contender:
    """A controller under the name that reports give it."""

    label: str
    design: Design
    actor: Actor | None = None


def play(
    env: Environment, controller: Controller, seeds: Array, first_row: int = 0
) -> Iterator[tuple[Array, Decision, Outcome]]:
    """Play one episode for each seed. Yield, for each step, who took it and what happened."""
    running = np.zeros(env.count, dtype=bool)
    running[first_row : first_row + len(seeds)] = True
    env.reset(running, seeds)
    controller.reset(np.ones(env.count, dtype=bool))
    while running.any():
        decision = controller(env.observation)
        outcome = env.step(decision.command)
        yield running, decision, outcome
        running = running & ~outcome.ended


def score(
    env: Environment,
    design: Design,
    actor: Actor | None,
    seeds: Array,
    on_progress: Callable[[int], object] = lambda episodes: None,
) -> Scores:
    """Score the base (`actor` is None) or base plus residual, `env.count` episodes at a time."""
    controller = Controller(design, env.count, actor)
    waves = []
    for start in range(0, len(seeds), env.count):
        waves.append(_score_wave(env, controller, seeds[start : start + env.count]))
        on_progress(len(waves[-1].success))
    return Scores(*(np.concatenate([getattr(w, f.name) for w in waves]) for f in fields(Scores)))


def _score_wave(env: Environment, controller: Controller, seeds: Array) -> Scores:
    success, diverged = np.zeros((2, env.count), dtype=bool)
    returns, steps, settle, size, at_bound, jerk = np.zeros((6, env.count))
    entries = max(controller.design.residual_size, 1)
    for running, decision, outcome in play(env, controller, seeds):
        residual = np.minimum(np.abs(decision.residual), 1.0)
        steps += running
        returns += outcome.reward
        success |= outcome.ended & outcome.success
        diverged |= outcome.diverged
        settle = np.where(running & ~outcome.success, steps, settle)
        size += running * np.square(residual).sum(axis=1) / entries
        at_bound += running * (residual >= AT_BOUND).any(axis=1)
        jerk += running * decision.jerk
    steps = np.maximum(steps, 1)
    settle = np.where(success, settle, env.spec.episode_steps)
    columns = (
        *(success, returns, diverged, settle),
        *(np.sqrt(size / steps), at_bound / steps, np.sqrt(jerk / steps), env.parameters),
    )
    return Scores(*(column[: len(seeds)].copy() for column in columns))
