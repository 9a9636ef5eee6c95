"""Records demonstrations in simulation, from a policy or from a person."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from residual_rl.analysis.playing import play
from residual_rl.core.arrays import Array
from residual_rl.core.controller import Actor, Controller, ControllerSpec
from residual_rl.core.errors import UserError
from residual_rl.core.seeds import episode_seeds
from residual_rl.data.demonstration import FLAT, Demonstration
from residual_rl.data.demonstrations.fitting import stated
from residual_rl.data.demonstrations.teleoperation import SIZE, Discarded, Finished, Window
from residual_rl.sim.batch_env import BatchEnv

MOST_TRIES = 50  # for each wanted success


def _played(
    env: BatchEnv, controller: Controller, seeds: Array, images: bool
) -> Iterator[Demonstration]:
    env.reset(np.arange(env.count) < len(seeds), seeds)
    pictures = [env.image().copy()] if images else []
    taken = []
    for step in play(env, controller, seeds):
        taken.append(step)
        pictures += [env.image().copy()] if images else []
    running, decisions, outcomes = zip(*taken, strict=True)
    seen = np.array([*(decision.observation for decision in decisions), env.observation])
    sent = np.array([decision.asked for decision in decisions])
    earned = np.array([outcome.reward for outcome in outcomes])
    spec = env.task.spec
    for row, (seed, steps) in enumerate(zip(seeds.tolist(), np.sum(running, 0), strict=False)):
        last = outcomes[steps - 1]
        if not last.diverged[row]:
            yield Demonstration(
                name=f"the episode of seed {seed}",
                observation={FLAT: seen[: steps + 1, row]},
                action=sent[:steps, row],
                reward=earned[:steps, row],
                terminated=bool(last.terminated[row]),
                success=bool(last.success[row]),
                seed=seed,
                images=np.array([one[row] for one in pictures[: steps + 1]]) if images else None,
                **stated(spec, round(env.spec.control_period_s / spec.control_period_s)),
            )


def from_policy(
    env: BatchEnv,
    controller_spec: ControllerSpec,
    actor: Actor | None,
    wanted: int,
    successes: bool,
    seed: int,
    images: bool = False,
) -> Iterator[Demonstration]:
    """Yield `wanted` episodes of a controller, or only its `successes`, perhaps with `images`.

    With no actor, the base's.
    """
    controller = Controller(controller_spec, env.count, actor)
    kept = 0
    for first in range(0, MOST_TRIES * wanted, env.count):
        seeds = episode_seeds("demonstrate", seed, first + np.arange(env.count))
        for episode in _played(env, controller, seeds, images):
            if episode.success or not successes:
                yield episode
                kept = kept + 1
                if kept == wanted:
                    return
    raise UserError(
        f"only {kept} of {first + env.count} episodes could be kept; "
        "ask for fewer, or try randomization=none"
    )


def from_person(
    env: BatchEnv,
    controller_spec: ControllerSpec,
    wanted: int,
    successes: bool,
    seed: int,
    images: bool,
    speed: float,
    keys: Sequence[str],
    axes: Sequence[int],
) -> Iterator[Demonstration]:
    """Open a window, and yield up to `wanted` episodes that a person drives.

    Args:
        env: a batch of one simulation.
        controller_spec: the base and the bound. The person takes the actor's place.
        wanted: how many episodes to keep.
        successes: whether to keep only those that succeed.
        seed: which starts and goals.
        images: whether to record the task's cameras too.
        speed: the share of real time at which the simulation runs.
        keys: two letters, up and down, for each entry of the residual.
        axes: a gamepad's axis for each entry, or none for the keyboard.
    """
    from residual_rl.sim.rendering import open_renderer

    entries = [env.spec.action.entries[index] for index in controller_spec.corrected]
    with (
        contextlib.closing(
            Window(entries, keys, axes, env.spec.control_period_s / speed)
        ) as window,
        contextlib.closing(open_renderer(env, *SIZE, None)) as renderer,
    ):
        controller = Controller(controller_spec, 1, lambda _: window.ask(renderer.frame(0))[None])
        kept = 0
        for index in itertools.count():
            seeds = episode_seeds("demonstrate", seed, np.array([index]))
            env.reset(np.ones(1, dtype=bool), seeds)
            try:
                window.wait_for_start(renderer.frame(0), f"Episode {kept + 1} of {wanted}")
                episodes = [
                    e for e in _played(env, controller, seeds, images) if e.success or not successes
                ]
            except Discarded:
                continue
            except (Finished, KeyboardInterrupt):
                if not kept:
                    raise UserError("no episode was finished, so nothing was written") from None
                return
            yield from episodes
            kept = kept + len(episodes)
            if kept == wanted:
                return
