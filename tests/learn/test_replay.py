import numpy as np

from residual_rl.learn.buffers.hindsight import relabel, with_goals
from residual_rl.learn.buffers.recorder import Recorder
from tests.learn.toy import CONTROLLER_SPEC, Line, loop


def episode(residuals):
    """Record one episode with a goal of 1."""
    collector, recorder = loop("ddpg", Line(1, 1.0)).collector, Recorder(CONTROLLER_SPEC, 1, 0)
    queue = iter(residuals)
    collector.controller.actor = lambda features: np.array([[next(queue)]])
    return recorder.add(collector.collect(len(residuals)))[-1][1]


def test_a_relabelled_episode_as_worked_by_hand():
    # The base asks for 0.5, 0.3 and 0.1. The commands 0.4, 0.4 and -0.1 lead to 0.4, 0.8 and 0.7.
    recorded = episode([-0.2, 0.2, -0.4])
    np.testing.assert_allclose(recorded.command[0, :3, 0], [0.4, 0.4, -0.1])
    assert recorded.phase[0].tolist() == [0, 0, 0, 0]

    new = with_goals(recorded, np.array([[0.4]]), CONTROLLER_SPEC, Line(1).reward)
    # For a goal of 0.4 the base asks for 0.2. Then it has arrived, and stays done when led away.
    np.testing.assert_allclose(new.base_action[0, :, 0], [0.2, 0, 0, 0], atol=1e-12)
    assert new.phase[0].tolist() == [0, 1, 1, 1]
    np.testing.assert_allclose(new.residual[0, :3, 0], [0.4, 0.8, -0.2])
    np.testing.assert_allclose(new.reward[0, :3], [0, -0.4, -0.3], atol=1e-12)
    np.testing.assert_allclose(new.observation[0, :, 1], 0.4)
    np.testing.assert_allclose(
        CONTROLLER_SPEC.command(new.base_action, new.residual)[0, :3], recorded.command[0, :3]
    )


def test_each_copy_ends_on_its_goal():
    copies = relabel(
        episode([-0.2, 0.2, -0.4]), 30, CONTROLLER_SPEC, Line(1).reward, np.random.default_rng(0)
    )
    assert set(copies.length) == {1, 2, 3}
    np.testing.assert_allclose(copies.reward[np.arange(30), copies.length - 1], 0)


def test_relabelled_and_mirrored_samples_still_obey_the_dynamics():
    trainer = loop(
        "ddpg", Line(4, 1.0), hindsight_goals=3, n_step=1, batch_size=256, reward_scale=1.0
    )
    trainer._collect(6)
    (batch,) = trainer.learner.batches(trainer.replay, 1)
    position, goal, base = batch.states[:, 0], batch.states[:, 1], batch.states[:, 4]
    assert (goal < 0).float().mean() == 0.5 and len(goal.abs().unique()) > 4
    reached = position + base + 0.5 * batch.residuals[:, 0]
    np.testing.assert_allclose(batch.next_states[:, 0], reached, atol=1e-6)
    np.testing.assert_allclose(batch.rewards, -(reached - goal).abs(), atol=1e-6)


def test_replay_rebuilds_the_features_that_the_actor_saw_even_after_wrapping():
    trainer, seen = loop("td3", Line(2), replay_size=23), []
    explore = trainer.learner.explore
    trainer.collector.controller.actor = lambda features: seen.extend(features) or explore(features)
    trainer._collect(30)
    sample = trainer.replay.sample(200, 1, 0.9, np.random.default_rng(0))
    gaps = np.abs(
        sample.states[:, None, : CONTROLLER_SPEC.features.size] - np.array(seen[-24:])
    ).max(axis=2)
    assert gaps.min(axis=1).max() < 1e-6
