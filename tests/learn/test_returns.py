"""Targets against hand calculations. The base alone earns -0.5, -0.25, -0.125 on a goal of 1."""

import numpy as np
import pytest
import torch

from residual_rl.learn.algorithms.ppo import clipped_objective
from residual_rl.learn.collector import Penalties
from residual_rl.learn.off_policy import Batch
from residual_rl.learn.returns import advantages
from tests.learn.toy import Line, loop


def test_advantages_restart_where_an_episode_ends():
    rewards, values, following = np.array([[1.0, 2, 3], [0.5, 1, 2], [1, 4, 6]])[:, :, None]
    ended = np.array([[False], [True], [False]])
    # The errors are 1, 3 and 4, and the first also gets a quarter of the second.
    np.testing.assert_allclose(
        advantages(rewards, values, following, ended, 0.5, 0.5), [[1.75], [3], [4]]
    )


@pytest.mark.parametrize(("terminates", "last"), [(False, -0.125 + 0.5 * 8.75), (True, -0.125)])
def test_on_policy_bootstraps_from_the_final_state_unless_it_terminated(terminates, last):
    settings = {"discount": 0.5, "gae_lambda": 1.0, "reward_scale": 1.0}
    trainer = loop("ppo", Line(1, 1.0, terminates), explore=False, **settings)
    trainer.learner.value = lambda states: 10 * states[:, 0]  # 8.75 at the end, 0 after the reset
    middle = -0.25 + 0.5 * last
    np.testing.assert_allclose(trainer.collect(4).returns[:3], [-0.5 + 0.5 * middle, middle, last])


@pytest.mark.parametrize("terminates", [False, True])
def test_off_policy_n_step_targets_stop_at_the_episodes_end(terminates):
    trainer = loop("ddpg", Line(1, 1.0, terminates), explore=False)
    trainer._collect(6)
    sample = trainer.replay.sample(100, 2, 0.5, np.random.default_rng(0))
    rows = np.column_stack(
        [sample.states[:, 0], sample.rewards, sample.weights, sample.next_states[:, 0]]
    )
    alive = not terminates
    expected = [
        [0.0, -0.5 - 0.125, 0.25, 0.75],
        [0.5, -0.25 - 0.0625, 0.25 * alive, 0.875],
        [0.75, -0.125, 0.5 * alive, 0.875],
    ]
    np.testing.assert_allclose(np.unique(rows, axis=0), expected)


def test_penalties_come_off_the_reward():
    penalties = Penalties(size=2.0, jerk=0.5)
    trainer = loop("ppo", Line(1, 1.0), penalties=penalties, discount=0.0, reward_scale=1.0)
    trainer.collector.controller.actor = lambda features: np.array([[0.4]])
    # The command is 0.5 + 0.5 * 0.4, which is also its second difference from rest.
    assert trainer.collect(1).returns[0] == pytest.approx(-0.3 - 2 * 0.4**2 - 0.5 * 0.7**2)


def test_td3_takes_the_lower_critic():
    learner = loop("td3", Line(1)).learner
    for member, value in zip(learner.target_critics.members, (5.0, 3.0), strict=True):
        member[-1].weight.zero_(), member[-1].bias.fill_(value)
    states = torch.zeros(2, learner.inputs.state_size)
    batch = Batch(states, torch.zeros(2, 1), torch.ones(2), torch.tensor([0.5, 0.0]), states)
    assert learner.target(batch).tolist() == [2.5, 1.0]


def test_ppo_clips_only_what_would_help():
    ratio, advantage = torch.tensor([1.5, 1.5, 0.5, 0.5]), torch.tensor([1.0, -1.0, 1.0, -1.0])
    assert clipped_objective(ratio.log(), advantage, 0.2).mean().item() == pytest.approx(
        (1.2 - 1.5 + 0.5 - 0.8) / 4
    )
