import mujoco
import numpy as np
import pytest

from residual_rl.analysis.scoring import score
from residual_rl.core.controller import Controller
from residual_rl.core.rotations import quaternion_from_matrix
from residual_rl.core.seeds import Draws
from residual_rl_envs.trifinger import challenge, robot
from residual_rl_envs.trifinger.base import Phase
from residual_rl_envs.trifinger.regrasps import next_regrasp
from residual_rl_envs.trifinger.spec import CUBE_AXES, GOAL_AXES, orientation
from tests.support import constant, experiment, read, seeds, started

POSES = np.random.default_rng(0).uniform(robot.JOINT_LOW, robot.JOINT_HIGH, (20, 3, 3))


def nominal(count=1, terms=None, **options):
    return started(experiment("trifinger", terms or {}, **options), count)


def test_kinematics_and_gravity_agree_with_mujoco():
    model, data = nominal().engine.snapshot(0)
    for angles in POSES:
        data.qpos[-9:] = angles.ravel()
        mujoco.mj_forward(model, data)
        holding = robot.Fingers(angles).gravity_torques().ravel()
        np.testing.assert_allclose(holding, data.qfrc_bias[-9:], atol=1e-9)
        for index, finger in enumerate(robot.FINGERS):
            tip, jacobian = data.geom(f"tip_{finger}"), np.zeros((3, model.nv))
            mujoco.mj_jacGeom(model, data, jacobian, None, tip.id)
            np.testing.assert_allclose(robot.Fingers(angles).tips()[index], tip.xpos, atol=1e-9)
            own = jacobian[:, 6 + 3 * index :][:, :3].T
            np.testing.assert_allclose(robot.Fingers(angles).jacobians()[index], own, atol=1e-9)


def test_inverse_kinematics_finds_the_angles_again():
    below = POSES[(POSES[..., 1] + POSES[..., 2] / 2 < 1.4).all(axis=1)]
    assert len(below) > 10
    np.testing.assert_allclose(robot.angles_for(robot.Fingers(below).tips()), below, atol=1e-6)


@pytest.mark.parametrize("action_type", ["torque", "position", "torque_and_position"])
def test_motors_limit_the_command_then_damp_then_limit_again(action_type):
    env, random = nominal(action_type=action_type), np.random.default_rng(0)
    for size in (0.02, 1.0):
        torque, offset = size * random.normal(size=(2, 3, 3))
        speed = 5 * size * random.normal(size=(3, 3))
        groups = {"torque": torque, "position": robot.START_POSE + offset}
        wanted = {"torque": torque, "position": [15, 15, 9] * offset - [0.5, 1, 0.5] * speed}
        names = env.spec.action.names
        env.task.apply(env.engine, np.hstack([groups[n].ravel() for n in names])[None], {})
        env.engine._qvel[0, -9:] = speed.ravel()
        limited = np.clip(sum(wanted[name] for name in names), -0.396, 0.396)
        expected = np.clip(limited - [0.08, 0.08, 0.04] * speed, -0.396, 0.396)
        _, data = env.engine.snapshot(0)
        np.testing.assert_allclose(data.qfrc_actuator[-9:], expected.ravel(), atol=1e-12)


def test_the_cost_of_known_errors():
    to_goal = np.array([[0.0234, 0.0312, -0.03]])
    assert challenge.cost(to_goal, None) == pytest.approx((0.1 + 0.3) / 2)
    assert challenge.cost(to_goal, np.array([[0, np.pi / 2, 0]])) == pytest.approx((0.2 + 0.5) / 2)


@pytest.mark.parametrize("difficulty", [1, 2, 3, 4])
def test_cost_and_goals_agree_with_trifinger_simulation(difficulty):
    theirs = pytest.importorskip("trifinger_simulation.tasks.move_cube")
    env = nominal(100, difficulty=difficulty, reward="cost")
    random, ids = np.random.default_rng(0), np.arange(100)
    poses = np.hstack([random.uniform(-0.1, 0.1, (100, 3)), random.normal(size=(100, 4))])
    env.engine.set_joint_position(["cube"], ids, poses)
    env.engine.refresh(ids)
    truth, goals = env._observe(), read(env, "desired_goal")
    axes = orientation(env.spec.observation, truth, GOAL_AXES if difficulty == 4 else CUBE_AXES)
    for pose, goal, turn, reward in zip(
        poses, goals, quaternion_from_matrix(axes), env.reward(truth), strict=True
    ):
        wanted = theirs.Pose(goal, np.roll(turn, -1) if difficulty == 4 else [0, 0, 0, 1])
        theirs.validate_goal(wanted)
        actual = theirs.Pose(pose[:3], np.roll(pose[3:], -1))
        assert -reward == pytest.approx(theirs.evaluate_state(wanted, actual, difficulty))


def test_goals_fill_each_difficultys_range():
    ranges = {1: (0.0325, 0.0325), 2: (0.0825, 0.0825), 3: (0.0325, 0.1), 4: (0.0563, 0.1)}
    for difficulty, heights in ranges.items():
        goals, _ = challenge.goal(Draws(seeds(2000)), difficulty)
        assert (goals[:, 2].min(), goals[:, 2].max()) == pytest.approx(heights, abs=5e-4)
        widest = np.hypot(*goals[:, :2].T).max()
        assert widest == pytest.approx(0 if difficulty == 2 else 0.1387, abs=5e-4)


@pytest.mark.parametrize("extra_s", [0.0, 0.1])
def test_the_camera_is_slow_late_and_noisy(extra_s):
    env = nominal(16, {"late": constant("extra_camera_delay", extra_s)}, frame_skip=4)
    env.engine.set_joint_position(
        ["cube"], np.arange(16), np.tile([0, 0, 9.0, 1, 0, 0, 0], (16, 1))
    )
    seen = []
    for _ in range(250):
        env.step(np.zeros((16, 9)))
        seen.append(read(env, "cube_position", "observation"))
    seen, now = np.array(seen[100:]), 0.004 * np.arange(101, 251)[:, None]
    assert (np.diff(seen[..., 0], axis=0) != 0).sum(axis=0) == pytest.approx(6, abs=1)
    ages = now - np.sqrt(2 * (9.0 - seen[..., 2]) / 9.81)  # the cube is in free fall
    assert (ages.min(), ages.max()) == pytest.approx((0.09 + extra_s, 0.19 + extra_s), abs=0.008)
    assert seen[..., :2].std() == pytest.approx(0.001, rel=0.25)


@pytest.mark.parametrize(
    "options",
    [
        *({"difficulty": difficulty} for difficulty in (1, 2, 3)),
        *({"action_type": kind} for kind in ("position", "torque_and_position")),
    ],
)
def test_the_base_brings_the_nominal_cube_to_its_goal(options):
    one = experiment("trifinger", {}, episode_seconds=3, **options)
    scores = score(one.simulate(16, "mujoco", 1), one.base_controller_spec(), None, seeds(16))
    assert scores.success.mean() >= 0.85


def test_regrasps_reach_orientations_that_one_grasp_cannot():
    def played(**options):
        one = experiment("trifinger", {}, difficulty=4, episode_seconds=12, **options)
        return score(one.simulate(8, "mujoco", 1), one.base_controller_spec(), None, seeds(8))

    regrasping, once = played(), played(base_params={})
    assert regrasping.success.sum() >= 7 and once.success.sum() <= 4


@pytest.mark.parametrize(
    ("wanted", "turn"),
    [
        ([0, 0, 0.5], None),
        ([0.5, 0, 0], None),
        ([0, 0, 0.8], [0, 0, 0.8]),
        ([0, 0, -3.0], [0, 0, -1.0]),
        ([1.4, 0, 0], [1.7, 0, 0]),
        ([0, -1.9, 0], [0, -1.7, 0]),
    ],
)
def test_the_next_regrasp_of_a_cube_that_lies_square(wanted, turn):
    params = {"regrasp_angle": 0.6, "regrasp_yaw": 1.0, "flip_turn": np.array([1.7])}
    regrasp = next_regrasp(np.eye(3)[None], np.array([wanted], dtype=float), params)
    assert regrasp.needed[0] == (turn is not None)
    if turn is not None:
        np.testing.assert_allclose(regrasp.turn[0], turn, atol=1e-9)


def test_a_cube_knocked_from_the_fingers_counts_as_one_drop_and_is_picked_up_again():
    one = experiment("trifinger", {}, difficulty=2, episode_seconds=7, drop_penalty=50)
    env, controller, drops, phases = (
        started(one, 4),
        Controller(one.base_controller_spec(), 4),
        0,
        [],
    )
    for step in range(env.spec.episode_steps):
        if step == 125:
            fallen = np.tile([0.04, 0.02, 0.0325, 1, 0, 0, 0], (4, 1))
            env.engine.set_joint_position(["cube"], np.arange(4), fallen)
        decision = controller(env.observation)
        outcome = env.step(decision.command)
        drops += outcome.measures["drops"]
        lost = env.reward(env.truth) - outcome.reward
        np.testing.assert_allclose(lost, 50 * outcome.measures["drops"], atol=1e-9)
        phases.append(decision.phase)
    assert drops.tolist() == [1] * 4 and outcome.success.all()
    assert (np.array(phases) == Phase.RECOVER).any(axis=0).all()


def test_scoring_uses_the_long_episode_and_a_short_one_forecasts_its_cost():
    one = experiment("trifinger", {}, episode_seconds=4, scoring_seconds=16)
    assert experiment("trifinger").for_scoring().task.spec.episode_steps == 120_000 / 20
    short, long = (
        score(p.simulate(8, "mujoco", 1), p.base_controller_spec(), None, seeds(8))
        for p in (one, one.for_scoring())
    )
    cost = long.measures["cost"].mean()
    assert short.measures["cost"].mean() > 2 * cost
    assert -short.merit.mean() == pytest.approx(cost, rel=0.25)
