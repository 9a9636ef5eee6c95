"""The Fetch tasks against Gymnasium-Robotics' own."""

import numpy as np
import pytest
from scipy import stats

from residual_rl import Policy
from residual_rl_envs.fetch import PickAndPlaceBase
from tests.support import experiment, read, started
from tools import fetch_v4

V4 = {
    "reach": "FetchReach-v4",
    "push": "FetchPush-v4",
    "slide": "FetchSlide-v4",
    "pick_and_place": "FetchPickAndPlace-v4",
}


def flat(observation):
    return np.concatenate(
        [observation[key] for key in ("achieved_goal", "desired_goal", "observation")]
    )


@pytest.mark.parametrize(("engine", "tolerance"), [("reference", 5e-4), ("mujoco", 4e-3)])
@pytest.mark.parametrize("name", V4)
def test_the_hand_starts_and_moves_as_in_v4(name, engine, tolerance):
    theirs, ours = fetch_v4.make(V4[name]), started(experiment(name, {}, arm="mocap"), 1, engine)
    observation, _ = theirs.reset(seed=0)
    assert flat(observation).shape == ours.truth[0].shape
    assert theirs.spec.max_episode_steps == ours.spec.episode_steps
    np.testing.assert_allclose(
        read(ours, "grip_position")[0], observation["observation"][:3], atol=5e-4
    )
    for step, action in enumerate(np.random.default_rng(0).uniform(-1, 1, (10, 4))):
        action[2] = 1.0 if step < 3 else action[2]  # up and clear of the object
        observation, *_ = theirs.step(action)
        ours.step(action[None])
    grip = observation["observation"][:3]
    np.testing.assert_allclose(read(ours, "grip_position")[0], grip, atol=tolerance)


def test_the_lean_hand_strikes_as_the_arm_does_where_it_is_nearly_straight():
    strikes = np.array([[0.65, 0.1, 0, 0], [0.9, -0.3, 0, 0], [0.7, 0.6, 0, 0]])
    paths = []
    for engine in ("mujoco", "reference"):
        env = started(experiment("slide", {}), 3, engine)
        env.engine.set_joint_position(["object"], np.arange(3), [1.8, 0.4, 0.42, 1, 0, 0, 0])
        paths.append([env.step(strikes) and read(env, "grip_position")[:, :2] for _ in range(10)])
    lean, full = np.diff(paths, axis=1)[:, 1:]
    assert (full[-1, :, 0] < 0.87 * full[0, :, 0]).all()
    np.testing.assert_allclose(lean, full, atol=1e-3)  # of steps of 20 to 30 mm


@pytest.mark.parametrize("name", ["push", "slide", "pick_and_place"])
def test_the_full_model_reports_contact_as_v4_does(name):
    one = experiment(name, {}, arm="mocap")
    theirs, ours = fetch_v4.make(V4[name]), started(one, 1, "reference")
    observation, _ = theirs.reset(seed=1)
    pose = theirs.unwrapped.data.joint("object0:joint").qpos
    ours.engine.set_joint_position(["object"], np.array([0]), pose)
    ours._memory["goal"][0] = observation["desired_goal"]
    policy, start = Policy(one.base_controller_spec(), None), observation["achieved_goal"]
    while np.linalg.norm(observation["achieved_goal"] - start) < 0.03:
        action = policy(observation)
        observation, _, _, truncated, _ = theirs.step(action)
        ours.step(action[None].astype(float))
        assert not truncated
    turning = ours.spec.observation.indices(["object_rotation", "object_spin"])
    error = np.abs(flat(observation) - ours.truth[0])
    assert np.delete(error, turning).max() < 3e-3 and error[turning].max() < 0.06


@pytest.mark.parametrize("name", V4)
def test_starts_and_goals_are_distributed_as_in_v4(name):
    env = fetch_v4.make(V4[name])
    theirs = np.array([flat(env.reset(seed=seed)[0])[:6] for seed in range(250)])
    ours = started(experiment(name, {}, arm="mocap"), 500).truth[:, :6]
    for column, other in zip(theirs.T, ours.T, strict=True):
        if column.std() < 1e-3:
            np.testing.assert_allclose(other, column.mean(), atol=1e-3)
        else:
            assert stats.ks_2samp(column.round(3), other.round(3)).pvalue > 1e-3


@pytest.mark.parametrize("arm", ["servos", "mocap"])
@pytest.mark.parametrize("engine", ["mujoco", "reference"])
def test_the_hand_cannot_get_behind_the_hooks_block(engine, arm):
    env = started(experiment("hook", {}, arm=arm), 16, engine)
    behind = read(env, "object_position.x") + 0.025 + 0.0135  # half a block and half a finger
    for _ in range(40):
        over_and_past = read(env, "object_from_grip") + np.array([0.1, 0.0, 0.07])
        env.step(np.pad(20 * over_and_past, ((0, 0), (0, 1))))
        assert (read(env, "grip_position.x") < behind).all()


@pytest.mark.parametrize("name", ["push", "pick_and_place"])
def test_the_lean_arm_has_the_kinematics_of_the_whole_robot(name):
    lean, whole = (started(experiment(name, {}), 8, engine) for engine in ("mujoco", "reference"))
    names = [joint.simulated for joint in lean.task.rig().joints[:7]]
    angles = np.random.default_rng(0).uniform(-1.2, 1.2, (8, 7))
    for env in (lean, whole):
        env.engine.set_joint_position(names, np.arange(8), angles)
        env.engine.refresh(np.arange(8))
    ours, theirs = (env.engine.motion("grip") for env in (lean, whole))
    np.testing.assert_allclose(ours.position, theirs.position, atol=3e-4)
    np.testing.assert_allclose(np.abs(np.vecdot(ours.quaternion, theirs.quaternion)), 1.0)


def test_no_joint_or_finger_outruns_the_real_robots():
    env = started(experiment("pick_and_place", {}), 16)
    names = [joint.simulated for joint in env.task.rig().joints]
    stated = np.array([1.256, 1.454, 1.571, 1.521, 1.571, 2.268, 2.268, 0.2, 0.2])
    random, targets = np.random.default_rng(0), [env.joints.sent]
    for _ in range(6):
        command = np.sign(random.normal(size=(16, 4))) * [1, 1, 0, 1] + [0, 0, 0.3, 0]
        for _ in range(4):
            env.step(command)
            targets.append(env.joints.sent)
    shares = np.abs(np.diff(targets, axis=0)) / (0.04 * stated)
    assert shares.max() == pytest.approx(1.0)
    assert shares[..., 7:].max() == pytest.approx(1.0)
    assert np.abs(env.engine.joint_position(names) - targets[-1]).max() < 0.1


def test_the_published_conditions_are_as_described():
    slippery = started(experiment("slippery_push"))
    assert (slippery.engine.parameter("geom_friction")[0, :, 0] == 0.18).all()
    assert (slippery.engine.parameter("pair_friction")[0, :, :2] == 0.18).all()
    gain = experiment("pick_and_place_miscalibrated").settings.base_params["carry_gain"]
    assert gain == pytest.approx(5 * PickAndPlaceBase.tunables["carry_gain"].default)
    noisy = started(experiment("noisy_hook"), 300)
    error = read(noisy, "hook_position", "observation") - read(noisy, "hook_position")
    assert error.std() == pytest.approx(0.025, rel=0.1)
