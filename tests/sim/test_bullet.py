"""PyBullet against MuJoCo. Without contact they must agree; with it they need not."""

import mujoco
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.spatial.transform import Rotation

from residual_rl import UserError
from residual_rl.analysis.scoring import score
from residual_rl.core.controller import Controller
from residual_rl.sim.backends import bullet_model
from residual_rl_envs.trifinger import robot
from tests.support import constant, experiment, read, seeds, started

FINE = {"physics_step_s": 0.002}
CHANGED_FINGERS = {
    "links": constant("mass", 1.3, ["middle_*", "lower_*"]),
    "damping": constant("damping", 4.0, "all"),
    "motors": constant("gain", 0.8, "all"),
    "period": constant("control_period", 0.7),
}


def both(name, terms=None, count=2, **options):
    one = experiment(name, terms or {}, **options)
    return started(one, count), started(one, count, "bullet")


def move_away(env, body, place):
    pose = np.tile([*place, 1.0, 0, 0, 0], (env.count, 1))
    env.engine.set_joint_position([body], np.arange(env.count), pose)


def largest_gap(pair, commands, entry):
    """Return how far the engines drift apart, and how far the entry moved."""
    paths = []
    for env in pair:
        paths.append([(env.step(command), read(env, entry))[1] for command in commands])
    return np.abs(np.subtract(*paths)).max(), np.ptp(paths[0], axis=0).max()


@pytest.mark.parametrize("name", ["reach", "push", "slide", "pick_and_place"])
@pytest.mark.parametrize("terms", [{}, {"servo": constant("gain", 0.6, "hand")}])
def test_the_free_hand_moves_alike(name, terms):
    commands = np.random.default_rng(0).uniform(-0.6, 0.6, (25, 2, 4)) * [1, 1, 1, 0]
    commands[:6] = [0, 0, 1, 0]
    gap, travel = largest_gap(both(name, terms, arm="mocap", **FINE), commands, "grip_position")
    assert travel > 0.05 and gap < 0.001


def test_the_jointed_arm_moves_nearly_alike():
    """PyBullet's motors have the servos' lag, but not their overshoot."""
    commands = np.random.default_rng(0).uniform(-0.6, 0.6, (25, 2, 4))
    commands[:6] = [0, 0, 1, 1]
    gap, travel = largest_gap(both("pick_and_place"), commands, "grip_position")
    assert travel > 0.03 and gap < 0.06 * travel


def test_its_fingers_settle_at_the_commanded_opening():
    """On the way they differ by up to a centimetre, since MuJoCo's overshoot."""
    for env in both("pick_and_place"):
        for command, opening_m in ((0.6, 0.04), (-0.6, 0.01)):
            for _ in range(25):
                env.step(np.tile([0, 0, 0, command], (2, 1)))
            np.testing.assert_allclose(read(env, "finger_position"), opening_m, atol=5e-4)


def test_the_free_gripper_opens_alike():
    commands = np.zeros((15, 2, 4))
    commands[..., 3] = 0.003
    commands[5:, :, 1] = np.random.default_rng(0).uniform(-1, 1, (10, 2))
    pair = both("pick_and_place", arm="mocap", **FINE)
    gap, travel = largest_gap(pair, commands, "finger_position")
    assert travel > 0.01 and gap < 0.001


@pytest.mark.parametrize("terms", [{}, CHANGED_FINGERS])
@pytest.mark.parametrize("action_type", ["torque", "position"])
def test_the_free_fingers_move_alike(terms, action_type):
    pair = both("trifinger", terms, action_type=action_type, frame_skip=1)
    for env in pair:
        move_away(env, "cube", [0, 0, 20.0])
    sway = np.sin(np.arange(300) / 30)[:, None, None] * np.random.default_rng(0).normal(size=(2, 9))
    start = np.tile(robot.START_POSE, (3, 1))
    holding = robot.Fingers(start).gravity_torques() * (1.6 if terms else 1.0)
    rest, amount = (holding, 0.08) if action_type == "torque" else (start, 0.15)
    gap, travel = largest_gap(pair, rest.ravel() + amount * sway, "joint_position")
    assert travel > 0.05 and gap < 0.02 * travel


def test_a_thrown_lopsided_block_flies_alike_under_pushes():
    terms = {
        "mass": constant("mass", 1.5, "object"),
        "size": constant("size", 1.4, "object"),
        "centre": constant("center_of_mass", 0.01, "object"),
        "shove": constant("push", 30.0, "object"),
    }
    pair = both("push", terms, count=4, **FINE)
    for env in pair:
        move_away(env, "object", [0, 0, 30.0])
        env.engine._qvel[:, -6:] = [0.5, 0, 4, 2, -1, 1.5]
    for _ in range(30):
        for env in pair:
            env.step(np.zeros((4, 4)))
    assert np.abs(read(pair[0], "object_velocity.y")).max() > 0.005  # a push came
    for entry, tolerance in (("object_position", 0.001), ("object_rotation", 0.01)):
        np.testing.assert_allclose(*(read(env, entry) for env in pair), atol=tolerance)


@pytest.mark.parametrize("friction", [0.1, 0.4])
def test_a_sliding_block_stops_where_coulombs_law_says(friction):
    terms = {"friction": constant("friction", friction, "object_table")}
    env = started(experiment("push", terms), 1, "bullet")
    move_away(env, "object", [1.12, 0.55, 0.425])
    env.engine._qvel[:, -6] = 0.6
    for _ in range(25):
        env.step(np.zeros((1, 4)))
    slid = read(env, "object_position.x")[0, 0] - 1.12
    assert slid == pytest.approx(0.6**2 / (2 * friction * 9.81), rel=0.05)


def test_an_episode_depends_on_its_seed_alone():
    one = experiment("push", episode_steps=20)
    together, in_turn = (
        score(one.simulate(count, "bullet", 1), one.base_controller_spec(), None, seeds(4)).returns
        for count in (4, 1)
    )
    np.testing.assert_allclose(together, in_turn, atol=1e-9)


def test_a_restored_simulation_goes_on_as_the_original_does():
    one = experiment("pick_and_place")
    env, copy = started(one, 2, "bullet"), one.simulate(2, "bullet", 1)
    controller = Controller(one.base_controller_spec(), 2)
    for step in range(30):
        if step == 20:
            copy.load_state(env.state())
        command = controller(env.observation).command
        env.step(command)
        copy.step(command)
    np.testing.assert_array_equal(env.truth, copy.truth)


@pytest.mark.parametrize(
    ("name", "options"),
    [("push", {}), ("pick_and_place", {}), ("trifinger", {"episode_seconds": 3})],
)
def test_the_base_works_on_the_nominal_model(name, options):
    one = experiment(name, {}, **options)
    assert (
        score(
            one.simulate(8, "bullet", 1), one.base_controller_spec(), None, seeds(8)
        ).success.sum()
        >= 7
    )


@pytest.mark.parametrize(
    ("name", "terms", "count", "message"),
    [
        ("door", {}, 1, "task Door 'bullet'"),
        ("walker", {}, 1, "task Walker 'bullet'"),
        ("push", {"dry": constant("joint_friction", 2, "all")}, 1, "no parameter 'joint_friction'"),
        ("push", {}, 33, "at most 32"),
        (
            "trifinger",
            {"one": constant("friction", 0.2, "tip_0_floor")},
            1,
            "one friction for each",
        ),
    ],
)
def test_what_the_engine_lacks_is_refused_by_name(name, terms, count, message):
    with pytest.raises(UserError, match=message):
        env = started(experiment(name, terms), count, "bullet")
        env.step(np.zeros((count, env.spec.action.size)))


@given(arrays(float, 3, elements=st.floats(-3, 3)))
@example(np.array([0, np.pi / 2, 0]))
def test_urdf_angles_give_back_the_rotation(turn):
    rotation, quaternion = Rotation.from_rotvec(turn), np.zeros(4)
    mujoco.mju_mat2Quat(quaternion, rotation.as_matrix().ravel())
    angles = bullet_model._origin(np.zeros(3), quaternion).split('"')[3].split()
    again = Rotation.from_euler("xyz", list(map(float, angles)))
    assert (again.inv() * rotation).magnitude() < 1e-7
