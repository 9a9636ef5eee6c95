"""Hindsight relabelling (Andrychowicz et al., 2017) for a policy that has a base.

Another goal changes what the base would have done. So the base is run again from the episode's
first step, on the recorded observations with the new goal, which also rebuilds a stateful base's
phase and memory. The commands stay as they were sent, because they are what moved the robot. The
residual becomes whatever turns the new base action into that command. It may exceed the bound:
the critic learns from it all the same, and the actor never proposes it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from residual_rl.core.arrays import Array
from residual_rl.core.controller import ControllerSpec
from residual_rl.core.episode import Episodes
from residual_rl.core.spec import ACHIEVED_GOAL, DESIRED_GOAL


def with_goals(
    episodes: Episodes,
    goals: Array,
    controller_spec: ControllerSpec,
    reward_of: Callable[[Array], Array],
) -> Episodes:
    """Return the episodes as they would have been recorded with these goals."""
    desired = controller_spec.spec.observation[DESIRED_GOAL]
    observation = episodes.observation.copy()
    truth = episodes.truth.copy()
    # Any error in how the goal was perceived carries over to the new goal.
    observation[..., desired] += goals[:, None] - truth[..., desired]
    truth[..., desired] = goals[:, None]

    count, rows = episodes.phase.shape
    base = controller_spec.base(controller_spec.spec, count, controller_spec.base_params)
    base_action = np.empty_like(episodes.base_action)
    phase = np.empty_like(episodes.phase)
    for t in range(rows):
        base_action[:, t] = base(observation[:, t])
        phase[:, t] = base.phase
    reward = np.zeros_like(episodes.reward)
    reward[:, :-1] = reward_of(truth[:, 1:].reshape(-1, truth.shape[-1])).reshape(count, -1)
    return replace(
        episodes,
        observation=observation,
        truth=truth,
        base_action=base_action,
        phase=phase,
        residual=controller_spec.residual_for(base_action, episodes.command),
        reward=reward,
    )


def relabel(
    episodes: Episodes,
    copies: int,
    controller_spec: ControllerSpec,
    reward_of: Callable[[Array], Array],
    random: np.random.Generator,
) -> Episodes:
    """Return `copies` of each episode. Each aims at what was achieved at one of its steps, and
    is cut off there, so that every step's goal lies in its future.
    """
    chosen = episodes.select(np.repeat(np.arange(len(episodes.length)), copies))
    moment = random.integers(1, chosen.length + 1)
    moment[::copies] = episodes.length  # one copy keeps the whole episode
    goals = chosen.truth[
        np.arange(len(moment)), moment, controller_spec.spec.observation[ACHIEVED_GOAL]
    ]
    cut = replace(chosen, length=moment, terminated=chosen.terminated & (moment == chosen.length))
    return with_goals(cut, goals, controller_spec, reward_of)
