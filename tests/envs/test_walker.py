import mujoco
import numpy as np
import pytest

from residual_rl.analysis.gait import summarize
from residual_rl.analysis.scoring import score
from residual_rl.core.controller import Controller
from residual_rl.core.measures import Gait
from residual_rl_envs.walker.anatomy import MUSCLES
from tests.support import constant, experiment, read, seeds, started

# Moment arms in mm, as OpenSim computes them for gait9dof18musc: hip, knee and ankle, for the
# muscles in our order. The poses are of late stance and of foot strike.
OPENSIM_MOMENT_ARMS = {
    (-0.35, -0.1, 0.25): [
        [-34, 0, -58, 33, 30, 0, 0, 0, 0],
        [-33, -24, 0, 0, 47, 45, -22, 0, 0],
        [0, 0, 0, 0, 0, 0, -43, -41, 48],
    ],
    (0.5, -0.1, 0.0): [
        [-58, 0, -46, 43, 53, 0, 0, 0, 0],
        [-34, -24, 0, 0, 49, 45, -22, 0, 0],
        [0, 0, 0, 0, 0, 0, -48, -46, 46],
    ],
}


def nominal(count=1, terms=None, **options):
    return started(experiment("walker", terms or {}, **options), count)


def moment_arms(model, data, pose):
    data.qpos[3:6], moments = pose, np.zeros((model.nu, model.nv))
    mujoco.mj_forward(model, data)
    sparse = data.moment_rownnz, data.moment_rowadr, data.moment_colind
    mujoco.mju_sparse2dense(moments, data.actuator_moment, *sparse)
    return -1000 * moments[:9, 3:6].T


def test_nine_degrees_of_freedom_are_moved_by_eighteen_muscles_and_nothing_else():
    model, _ = nominal().engine.snapshot(0)
    assert (model.nv, model.nu, model.ntendon) == (9, 18, 18)
    assert (model.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_MUSCLE)).all()
    assert model.body_mass.sum() == pytest.approx(79.665, abs=0.001)


def test_moment_arms_are_near_opensims_and_keep_their_sign_over_the_joints_ranges():
    model, data = nominal().engine.snapshot(0)
    for pose, expected in OPENSIM_MOMENT_ARMS.items():
        np.testing.assert_allclose(moment_arms(model, data, pose), expected, atol=7.5)
    for pose in np.random.default_rng(0).uniform([-0.5, -1.9, -0.7], [1.4, 0.17, 0.35], (100, 3)):
        assert (moment_arms(model, data, pose) * np.sign(expected) > -1).all()


def test_a_muscles_force_follows_its_activation_length_and_speed():
    model, data = nominal().engine.snapshot(0)
    soleus = list(MUSCLES).index("soleus")

    def force(ankle, speed=0.0, activation=1.0):
        data.qpos[5], data.qvel[5], data.act[soleus] = ankle, speed, activation
        mujoco.mj_forward(model, data)
        return -data.actuator_force[soleus]

    assert force(0.1) == pytest.approx(7925, rel=0.01)
    assert force(0.1, activation=0.5) == pytest.approx(7925 / 2, rel=0.01)
    assert force(-0.5) < 0.5 * force(0.1)
    assert force(0.1, speed=-5) < 0.5 * force(0.1) and force(0.1, speed=5) > 1.3 * force(0.1)


def test_activation_rises_faster_than_it_falls():
    env = nominal(action_repeat=1, physics_step_s=0.001)
    levels = []
    for excitation in [1.0] * 8 + [0.0] * 8:
        env.step(np.full((1, 18), excitation))
        levels.append(read(env, "muscle_activation")[0, 0])
    assert 0.5 < levels[0] < 0.8 and levels[7] > 0.98
    assert 0.55 < levels[8] < 0.75 and levels[-1] > 0.05


@pytest.mark.parametrize("push", [1.0, -1.0])
def test_excitations_stay_between_zero_and_one(push):
    one = experiment("walker", {}, bounds={"excitation": 1.2})
    controller = Controller(one.controller_spec(0), 1, lambda features: np.full((1, 18), push))
    assert (controller(started(one).observation).command == max(push, 0)).all()


def test_the_base_walks_the_nominal_model_for_ten_seconds_at_a_metre_a_second():
    one = experiment("walker", {})
    scores = score(one.simulate(8, "mujoco", 1), one.base_controller_spec(), None, seeds(8))
    assert scores.success.sum() >= 7 and np.median(scores.measures["distance"]) >= 10.0


@pytest.mark.parametrize("centring_entry", [False, True])
def test_a_limp_body_falls_and_its_return_is_the_distance_less_the_penalties(centring_entry):
    env = nominal(objective="run", reward="plain", fall_penalty=2, centring_entry=centring_entry)
    earned, strain = 0.0, 0.0
    while env.running[0]:
        height = read(env, "pelvis_height").item()
        outcome = env.step(np.zeros((1, 18)))
        earned += outcome.reward[0]
        strain += read(env, "ligament_torque").item()
    assert outcome.terminated[0] and not outcome.success[0] and strain > 0
    assert read(env, "pelvis_height").item() < 0.65 <= height
    travelled = env.engine.joint_position(["pelvis_x"]).item()
    assert earned == pytest.approx(travelled - 2 * 1e-7 * strain - 2, abs=1e-9)
    assert ("pelvis_x" in env.spec.observation) == centring_entry


def test_strength_scales_force_alone_and_an_injury_takes_one_leg():
    terms = {"all": constant("gain", 0.8, "all"), "injury": constant("weak_leg", 0.5)}
    env = nominal(16, terms)
    ratios = (
        env.engine.values("actuator_gainprm")[..., :3] / env.engine.model.actuator_gainprm[:, :3]
    )
    assert (ratios[..., :2] == 1).all()
    legs = {tuple(row) for row in ratios[..., 2].round(6).tolist()}
    assert legs == {(0.4,) * 9 + (0.8,) * 9, (0.8,) * 9 + (0.4,) * 9}


def test_a_load_presses_on_the_feet_and_a_slope_pulls_backwards():
    env = nominal(1, {"load": constant("carried_load", 20.0), "hill": constant("slope", 0.1)})
    model, _ = env.engine.snapshot(0)
    assert model.body_mass.sum() == pytest.approx(99.665, abs=0.001)
    np.testing.assert_allclose(model.opt.gravity, [-0.9794, 0, -9.761], atol=1e-3)
    assert read(env, "pelvis_tilt").item() == pytest.approx(-0.05)
    loads = [(env.step(np.full((1, 18), 0.1)), read(env, "foot_load").sum())[1] for _ in range(12)]
    assert np.mean(loads) == pytest.approx(99.665 / 79.665, rel=0.15)


def test_obstacles_are_seen_ahead_and_trip_the_base():
    one = experiment("walker", {}, obstacles=10, episode_seconds=6)
    env = started(one, 8)
    ahead, height, radius = read(env, "obstacle")[read(env, "obstacle.radius")[:, 0] > 0].T
    assert len(ahead) and (ahead >= 1).all() and (radius >= 0.05).all()
    assert (np.abs(height) <= 0.25 * radius).all()
    assert score(env, one.base_controller_spec(), None, seeds(8)).success.mean() < 0.5


def test_gait_figures_of_a_known_stride():
    turn = 2 * np.pi * np.arange(1000) / 100
    episode = {
        **{"load_left": (np.arange(1000) % 100 < 40), "hip_left": 1.1 * np.cos(turn)},
        **{"load_right": ((np.arange(1000) + 50) % 100 < 40), "hip_right": -0.9 * np.cos(turn)},
    }
    gait = Gait(("left", "right"), "load_{side}", {"angle": {"hip": "hip_{side}"}})
    figures = summarize([episode], gait, period_s=0.01)
    assert (figures["stride_seconds"], figures["stance_share"]) == pytest.approx((1.0, 0.4))
    assert (figures["flight_share"], figures["asymmetry"]["angle"]) == pytest.approx((0.2, 0.2))
    assert figures["curves"]["angle"]["hip"]["right"][::25] == pytest.approx([0.9, -0.9, 0.9])
    assert summarize([{name: values[:90] for name, values in episode.items()}], gait, 0.01) is None
