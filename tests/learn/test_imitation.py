import math
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from residual_rl import UserError
from residual_rl.config.run import Run
from residual_rl.core.episode import Recording
from residual_rl.data.demonstrations.fitting import as_recording
from residual_rl.data.demonstrations.sources import read_demonstrations
from residual_rl.data.formats.episode_logs import write_logs
from residual_rl.learn.algorithms.gail import discriminator_loss
from residual_rl.learn.buffers.episode_buffers import EpisodeBuffers
from residual_rl.learn.buffers.recorded import BoundCheck, as_episode
from residual_rl.learn.buffers.trajectories import Trajectory
from residual_rl.learn.cloning import split
from residual_rl.training import demo_feed
from residual_rl.training.demo_recording import from_policy
from residual_rl.training.trainer import Training
from tests.learn.toy import CONTROLLER_SPEC, SPEC, Line, loop
from tests.support import experiment, run_config

SHORT = {"episode_steps": 12}
REACH = experiment("reach", None, **SHORT)


class LineTask:
    spec, complete = SPEC, staticmethod(lambda observation: None)
    reward_of = Line(1).reward
    terminated = staticmethod(lambda truth: np.zeros(1, dtype=bool))
    failed_by = staticmethod(lambda truth: {})


def shown_on_the_line():
    """The base would move 0.5, 0.125 and 0.0625. Its bound is 0.5."""
    seen = np.array([[0, 1], [0.75, 1], [0.875, 1], [0.25, 1]])
    return as_episode(
        Recording("", seen, np.diff(seen[:, :1], axis=0)), CONTROLLER_SPEC, LineTask()
    )


def test_the_target_is_the_difference_from_the_base_over_the_bound():
    episode, bound = shown_on_the_line(), BoundCheck(CONTROLLER_SPEC)
    np.testing.assert_allclose(episode.residual[0, :3, 0], [0.5, 0.0, -1.375])
    bound.add(episode)
    assert bound.sentence().startswith("33.3% of 3 steps")


@given(st.integers(1, 200), st.floats(0, 0.9))
def test_validation_takes_whole_episodes_and_leaves_some(count, share):
    taught, held_out = split(count, share, np.random.default_rng(0))
    assert taught and sorted(taught + held_out) == list(range(count))
    assert abs(len(held_out) - share * count) < 1


def test_a_set_share_of_each_batch_is_demonstrations_and_half_of_those_are_mirrored():
    trainer = loop("td3", Line(4, goal=0.3), batch_size=16, demo_share=0.5, priority_exponent=0.5)
    trainer.add_demonstrations([shown_on_the_line()], True)
    trainer._collect(6)
    for batch in trainer.learner.batches(trainer.replay, 3):
        goals = batch.states[:, 1].tolist()
        assert (goals.count(1.0), goals.count(-1.0)) == (4, 4)
    assert math.isfinite(trainer.learner.learn_from(trainer.replay, 3, True)["critic_loss"])


def test_gails_loss_and_mixed_reward():
    shown, own = torch.tensor([math.log(3)]), torch.tensor([0.0])
    assert discriminator_loss(shown, own).item() == pytest.approx(-math.log(0.75) - math.log(0.5))
    learner = loop("gail", Line(1), task_reward_share=0.25).learner
    with torch.no_grad():
        learner.discriminator[-1].weight.zero_(), learner.discriminator[-1].bias.fill_(math.log(3))
    states = np.zeros((1, 1, learner.inputs.state_size))
    reward = learner.rewards(states, np.zeros((1, 1, 1)), np.array([[-2.0]]))
    assert reward.item() == pytest.approx(0.25 * -2 + 0.75 * -math.log(1 - 0.75))


def test_gails_discriminator_comes_to_prefer_the_demonstration():
    trainer = loop("gail", Line(8, goal=1.0), discriminator_updates=60, initial_std=0.1)
    trainer.add_demonstrations([shown_on_the_line()], True)
    trainer.iterate(100)
    last = trainer.learner._shown["states"][None, [2, 2]]
    shown, base = trainer.learner.rewards(last, np.array([[[-1.0], [0.0]]]), np.zeros((1, 2)))[0]
    assert shown > base


def test_phi_passes_to_rho_and_a_persons_episodes_stay():
    buffers = EpisodeBuffers(51, 0.1, 0.3, 10.0)
    buffers.add_rewarded(["human"], lasting=True)
    buffers.add_valued(list(range(80)), np.arange(80.0))
    assert buffers.valued == list(range(79, 29, -1)) and buffers.chances == (0.1, 0.3)
    buffers.add_rewarded(["agent"] * 10)
    assert len(buffers.valued) == 40 and buffers.chances == pytest.approx((0.16, 0.24))
    buffers.add_rewarded(["later"] * 60)
    assert (buffers.lasting, buffers.rewarded) == (["human"], ["later"] * 50)
    assert buffers.chances == pytest.approx((0.4, 0.0))


def test_replays_come_up_with_rho_phi_and_the_priority():
    buffers = EpisodeBuffers(51, 0.1, 0.3, 2.0)
    buffers.add_rewarded(["human"], lasting=True)
    buffers.add_valued(["low", "middle", "high"], np.array([-3.0, -2.0, -1.0]))
    drawn = buffers.draw(60_000, np.random.default_rng(0))
    shares = [drawn.count(one) / 100_000 for one in ("human", "low", "middle", "high")]
    assert shares == pytest.approx([0.1, 0.0, 0.3 * 0.25 / 1.25, 0.3 / 1.25], abs=0.005)


def test_a_replayed_step_is_unclipped_and_only_ever_attracts():
    learner = loop("ppod", Line(1), discount=0.5, gae_lambda=1.0, reward_scale=1.0).learner
    learner._live, log_ratio = 1, torch.full((3,), math.log(2))
    gains, _ = learner.gains(log_ratio, torch.tensor([1.0, 1.0, -1.0]), torch.arange(3))
    assert gains.tolist() == pytest.approx([1.2, math.log(2), 0.0])
    for terminated, returns in ((False, [4.0, 6.0]), (True, [2.0, 2.0])):
        episode = Trajectory(np.zeros((3, 1)), np.zeros((2, 1)), np.array([1.0, 2.0]), terminated)
        assert learner.replayed(episode, np.full(3, 8.0)).returns.tolist() == returns


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    folder, env = tmp_path_factory.mktemp("demos"), REACH.simulate(20, "mujoco", 1)
    write_logs(
        folder, from_policy(env, REACH.base_controller_spec(), None, 20, True, 0), REACH.spec, {}
    )
    return folder


def training(path, algo, settings=None, **changes):
    changes = {"normalization": "none", "steps": 960, "options": SHORT} | changes
    path.mkdir()
    return Training(Run(path, run_config(algo, "reach", settings, **changes)))


def test_the_base_itself_needs_no_residual(demos):
    for shown in read_demonstrations(demos, print):
        episode = as_episode(as_recording(shown), REACH.controller_spec(0), REACH.task)
        assert not episode.residual[0, :-1].any() and episode.reward.sum() == pytest.approx(
            shown.returned
        )


@pytest.mark.parametrize(("algo", "steps"), [("bc", None), ("ppo", 0)])
def test_a_clone_does_the_task_without_the_base(tmp_path, demos, algo, steps):
    changes = {"demos": str(demos), "base": "none", "steps": steps, "normalization": "running"}
    changes |= {"cloning": {"updates": 500}, "history": 0, "evaluation": {"final_episodes": 40}}
    trainer = training(tmp_path / "run", algo, {"hidden": [64]}, **changes, randomization=None)
    assert trainer.finish()["residual"]["success_rate"] > 0.9
    assert trainer.history.best["cloning_validation_error"] < 0.05


@pytest.mark.parametrize("algo", ["ppod", "gail", "sac"])
def test_a_run_resumes_after_its_demonstrations_are_gone(tmp_path, demos, algo):
    own = shutil.copytree(demos, tmp_path / "demos")
    changes = {"demos": str(own), "cloning": {"updates": 5}}
    whole, broken = (training(tmp_path / name, algo, **changes) for name in ("whole", "broken"))
    whole.finish()
    iterate = broken._iterate
    broken._iterate = lambda most: 1 / 0 if len(broken.history.rows) > 1 else iterate(most)
    with pytest.raises(ZeroDivisionError):
        broken.finish()
    shutil.rmtree(own)
    resumed = Training(Run.open(broken.run.path))
    resumed.restore()
    resumed.finish()
    for name, value in whole.learner.networks.state_dict().items():
        assert torch.equal(resumed.learner.networks.state_dict()[name], value), name


def test_dropped_files_are_taken_once_whole_and_the_best_are_saved(tmp_path, demos, monkeypatch):
    monkeypatch.setattr(demo_feed, "LOOK_EVERY_S", -1)
    (watched := tmp_path / "watched").mkdir()
    trainer = training(tmp_path / "run", "ppod", {"saved_episodes": 3}, demos=str(watched))
    whole, iterate, counts = (demos / "episode_0001.jsonl").read_bytes(), trainer._iterate, []
    drops = iter([whole[:100], whole[:-20], whole, whole])

    def dropping(most):
        counts.append(len(trainer.learner.buffers.lasting))
        (watched / "new.jsonl").write_bytes(next(drops, whole))
        (watched / "half.npz").write_bytes(b"PK\x03\x04")
        return iterate(most)

    trainer._iterate = dropping
    trainer.finish()
    assert counts == [0, 0, 0] + [1] * 7
    best = list(read_demonstrations(tmp_path / "run" / "best_episodes", print))
    returns = [episode.returned for episode in best]
    assert len(best) == 3 and returns == sorted(returns, reverse=True) and best[0].success
    again = training(tmp_path / "again", "ppod", agent_demos=str(tmp_path / "run/best_episodes"))
    assert (len(again.learner.buffers.rewarded), again.learner.buffers.lasting) == (3, [])


@pytest.mark.parametrize(
    ("algo", "changes", "message"),
    [
        ("gail", {}, "needs demos="),
        ("ppo", {"cloning": {"updates": 5}}, "applies only to demonstrations"),
        ("bc", {"demos": "x", "steps": 5}, "steps does not apply"),
        ("sarsa", {"demos": "x"}, "cloning does not apply"),
        ("td3", {"demos": "x", "privileged_critic": True}, "no true state"),
    ],
)
def test_what_does_not_apply_is_refused(algo, changes, message):
    with pytest.raises(UserError, match=message):
        run_config(algo, **changes)
