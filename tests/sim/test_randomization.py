"""Each parameter changes the motion as physics predicts."""

from dataclasses import dataclass

import mujoco
import numpy as np
import pytest

from residual_rl import UserError
from residual_rl.core.layout import XYZ, Field, Layout
from residual_rl.core.settings import parse
from residual_rl.core.spec import TaskSpec
from residual_rl.sim.batch_env import BatchEnv
from residual_rl.sim.scene import Scene, track_sites
from residual_rl.task.randomization import Term
from residual_rl.task.task import Task
from tests.support import constant, experiment, read, seeds, started

# A box on a table of friction 1, a sprung cart with a motor, and a wheel in balance.
BENCH = """
<mujoco>
  <option timestep="0.001" cone="elliptic"/>
  <worldbody>
    <geom name="table" type="box" size="5 5 0.1" pos="0 0 -0.1"/>
    <body name="box" pos="0 0 0.05">
      <freejoint/><geom name="box" type="box" size="0.1 0.1 0.05" mass="{box_mass}"/>
      <site name="box"/>
    </body>
    <body name="cart" pos="0 2 1">
      <joint name="rail" type="slide" axis="1 0 0" {rail}/>
      <geom size="0.1" mass="2"/>
    </body>
    <body name="wheel" pos="0 -2 1" simple="false">
      <joint name="axle" axis="0 1 0"/><inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>
    </body>
    {extra}
  </worldbody>
  <actuator><motor name="motor" joint="rail"/></actuator>
  <keyframe><key qvel="{box_velocity} 0 0"/></keyframe>
</mujoco>
"""


@dataclass(frozen=True)
class Bench(Task):
    box_mass: float = 1.0
    box_velocity: str = "0 0 0 0 0 0"
    rail: str = ""
    extra: str = ""

    spec = TaskSpec(
        observation=Layout([Field("box", XYZ), Field("cart"), Field("speed"), Field("wheel")]),
        action=Layout([Field("force")]),
        action_low=np.array([-10.0]),
        action_high=np.array([10.0]),
        control_period_s=0.1,
        episode_steps=1000,
    )

    def scene(self, engine):
        spec = mujoco.MjSpec.from_string(BENCH.format(**vars(self)))
        track_sites(spec, ["box"])
        return Scene(spec.compile(), {})

    def reset(self, engine, ids, draws, variables):
        return {}

    def apply(self, engine, command, memory):
        engine.set_controls(["motor"], command)

    def observe(self, engine, memory):
        cart = engine.joint_position(["rail"]), engine.joint_velocity(["rail"])
        return np.hstack([engine.motion("box").position, *cart, engine.joint_position(["axle"])])

    def reward_of(self, truth):
        return np.zeros(len(truth))

    def succeeded(self, truth):
        return np.zeros(len(truth), dtype=bool)


def after(seconds, term=None, force=0.0, count=1, **options):
    env = BatchEnv(Bench(**options), {"term": parse(Term, term)} if term else {}, count, threads=1)
    env.reset(np.ones(count, dtype=bool), seeds(count))
    for _ in range(round(seconds * 10)):
        env.step(np.full((count, 1), force))
    return env


@pytest.mark.parametrize("friction", [0.1, 0.4])
def test_low_friction_wins_over_the_tables(friction):
    env = after(1.5, constant("friction", friction, "box"), box_velocity="1 0 0 0 0 0")
    assert read(env, "box.x") == pytest.approx(1 / (2 * friction * 9.81), rel=0.03)


@pytest.mark.parametrize("engine", ["mujoco", "reference"])
@pytest.mark.parametrize("friction", [0.1, 0.3])
def test_the_pushed_block_coasts_as_its_friction_says(engine, friction):
    env = started(
        experiment("push", {"f": constant("friction", friction, "object_table")}), 1, engine
    )
    env.engine.set_joint_position(["object"], np.array([0]), [1.1, 0.5, 0.4249, 1, 0, 0, 0])
    env.engine._qvel[0, env.engine.model.joint("object").dofadr[0]] = 0.6
    for _ in range(20):
        env.step(np.zeros((1, 4)))
    expected = 0.36 / (2 * friction * 9.81)
    assert read(env, "object_position.x") - 1.1 == pytest.approx(expected, rel=0.1)


def test_mass_divides_acceleration():
    env = after(1, constant("mass", 2.0, "cart"), force=8.0)
    assert read(env, "speed") == pytest.approx(8.0 / 4.0)


def test_doubled_mass_tumbles_like_a_model_compiled_with_it():
    tumbling = {"box_velocity": "1 0 2 5 9 1"}
    scaled = after(1, constant("mass", 2.0, "box"), **tumbling)
    np.testing.assert_allclose(scaled.truth, after(1, box_mass=2.0, **tumbling).truth, atol=1e-7)


def test_gain_multiplies_force():
    assert read(after(1, constant("gain", 1.5, "motor"), force=4.0), "speed") == pytest.approx(3.0)


def test_a_stiffer_hand_constraint_moves_the_hand_further_in_a_step():
    travelled = []
    for gain in (0.5, 1.0, 2.0):
        env = started(experiment("reach", {"g": constant("gain", gain, "hand")}, arm="mocap"))
        before = read(env, "grip_position.x")
        env.step(np.array([[1.0, 0, 0, 0]]))
        travelled.append((read(env, "grip_position.x") - before).item())
    assert travelled[0] < 0.7 * travelled[1] < 0.5 * travelled[2]


def test_damping_sets_the_terminal_speed():
    env = after(3, constant("damping", 2.0, "rail"), force=10.0, rail='damping="5"')
    assert read(env, "speed") == pytest.approx(1.0, rel=1e-3)


def test_stiffness_sets_the_deflection():
    env = after(3, constant("stiffness", 2.0, "rail"), 10.0, rail='stiffness="50" damping="25"')
    assert read(env, "cart") == pytest.approx(0.1, rel=1e-3)


def test_joint_friction_opposes_the_force():
    env = after(1, constant("joint_friction", 3.0, "rail"), force=10.0, rail='frictionloss="2"')
    assert read(env, "speed") == pytest.approx((10 - 6) / 2, rel=0.02)


def test_an_enlarged_box_collides_at_its_new_surface():
    # The ball lies outside the nominal box's bounding sphere.
    wall = '<geom pos="1 0 0.2" size="0.1"/>'
    term = constant("size", 3.0, "box")
    env = after(0, term, box_velocity="0 0 0 0 0 0", extra=wall)
    env.engine._qpos[0, :3], env.engine._qvel[0, 0] = [0.55, 0, 0.15], 1.5
    for _ in range(15):
        env.step(np.zeros((1, 1)))
    assert read(env, "box.z") == pytest.approx(0.15, abs=2e-3)
    assert read(env, "box.x") < 1 - 0.1 - 0.3 + 0.005  # unhindered, it would slide to 0.66


def test_an_offset_centre_of_mass_turns_the_wheel():
    env = after(0.1, constant("center_of_mass", 0.1, "wheel"))
    assert read(env, "wheel") == pytest.approx(0.5 * 9.81 * 0.1 / 1.02 * 0.1**2, rel=0.02)


def test_offsets_do_not_add_up_over_resets():
    term = {"parameter": "center_of_mass", "target": "wheel", "distribution": "uniform"}
    env = after(0, {**term, "low": 0.0, "high": 0.01})
    for seed in seeds(1000):
        env.reset(np.ones(1, dtype=bool), seed[None])
    offset = env.engine.parameter("body_ipos")[0, env.engine.model.body("wheel").id]
    np.testing.assert_allclose(offset, env.parameters[0])


def test_a_delayed_command_acts_that_much_later():
    assert read(after(1, constant("action_delay", 2), force=2.0), "speed") == pytest.approx(0.8)


def test_a_delayed_sensor_reports_the_past_and_the_others_the_present():
    env = after(1, constant("sensor_delay", 3, "speed"), force=2.0)
    assert read(env, "speed", "observation") == pytest.approx(0.7)
    assert read(env, "cart", "observation") == read(env, "cart")


def test_bias_and_noise_reach_the_observation_and_not_the_truth():
    biased = after(0.1, constant("sensor_bias", 0.3, "cart"))
    np.testing.assert_allclose(biased.observation - biased.truth, [[0, 0, 0, 0.3, 0, 0]])
    noisy = after(0.1, constant("sensor_noise", 0.002, "cart"), count=500)
    assert read(noisy, "cart", "observation").std() == pytest.approx(0.002, rel=0.1)
    assert not read(noisy, "cart").any()


def test_a_dropped_reading_repeats_the_last_one_that_came():
    env = after(0.5, constant("sensor_dropout", 0.3, "speed"), force=2.0, count=1000)
    steps_old = ((read(env, "speed") - read(env, "speed", "observation")) / 0.1).round(6)
    shares = [np.mean(steps_old == age) for age in range(3)]
    assert shares == pytest.approx([0.7, 0.3 * 0.7, 0.3**2 * 0.7], abs=0.04)
    assert (read(env, "cart", "observation") == read(env, "cart")).all()


@pytest.mark.parametrize("factor", [0.25, 2.0])
def test_a_resting_box_sinks_in_proportion_to_the_softness(factor):
    softer, usual = after(1, constant("contact_softness", factor)), after(1)
    depths = [0.05 - read(env, "box.z").item() for env in (softer, usual)]
    assert depths[0] / depths[1] == pytest.approx(factor, rel=0.1)


def test_divided_physics_steps_are_those_of_a_model_with_the_shorter_step():
    term = {"parameter": "physics_steps", "distribution": "integer", "low": 1, "high": 3}
    options = {"box_velocity": "1 0 2 5 9 1"}
    env = after(0.5, term, count=8, **options)
    assert set(env.parameters[:, 0]) == {1, 2, 3}
    for (divisions,), place in zip(env.parameters, read(env, "box"), strict=True):
        model = Bench(**options).scene("mujoco").model
        model.opt.timestep /= divisions
        data = mujoco.MjData(model)
        mujoco.mj_resetDataKeyframe(model, data, 0)
        mujoco.mj_step(model, data, int(500 * divisions))
        np.testing.assert_allclose(place, data.qpos[:3], atol=1e-9)


def test_a_term_with_a_share_leaves_the_other_episodes_as_they_were():
    env = after(0.1, {**constant("mass", 2.0, "cart"), "share": 0.25}, force=8.0, count=400)
    speeds = read(env, "speed").round(6)
    assert set(speeds.ravel()) == {0.2, 0.4}
    assert np.mean(speeds == 0.2) == pytest.approx(0.25, abs=0.05)


def test_a_push_gives_the_impulse_of_one_step_about_once_a_second():
    speeds = read(after(0.1, constant("push", 20.0, "cart"), count=500), "speed")
    assert np.abs(speeds).max() == pytest.approx(20.0 * 0.1 / 2.0, rel=0.01)
    assert np.mean(speeds != 0) == pytest.approx(0.1, abs=0.04)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (constant("fricton", 1, "box"), "Did you mean 'friction'"),
        (constant("friction", 1, "tabel"), "Did you mean 'table'"),
        (constant("mass", 0, "box"), "above 0"),
        (constant("mass", 1), "needs a target"),
        (constant("damping", 2, "rail"), "no effect"),
        (constant("action_delay", 0.5), "whole number"),
        ({**constant("friction", 1, "box"), "share": 0.5}, "takes no share"),
        ({**constant("mass", 1, "box"), "share": 0}, "above 0 and at most 1"),
        (constant("physics_steps", 1.5), "whole number"),
        (constant("sensor_dropout", 1.5, "cart"), "from 0 to 1"),
        (constant("gripper_speed", 0.5), "needs a robot with joints"),
    ],
)
def test_a_term_that_cannot_work_is_refused(term, message):
    with pytest.raises(UserError, match=message):
        after(0, term)


def test_push_has_its_stated_randomization():
    terms = experiment("push").randomization
    assert {name: (term.distribution, term.support) for name, term in terms.items()} == {
        "friction": ("log_uniform", (0.1, 1.0)),
        "mass": ("uniform", (0.5, 2.0)),
        "action_delay": ("integer", (0, 0)),
        "target_delay": ("uniform", (0.0, 2.0)),
        "target_ramp": ("integer", (0, 1)),
        "servo_gain": ("log_uniform", (0.4, 4.0)),
        "servo_lag": ("log_uniform", (0.6, 2.0)),
        "joint_lag": ("log_uniform", (0.5, 2.0)),
        "position_noise": ("constant", (0.002, 0.002)),
    }
