"""Gymnasium environments as tasks, and the options that every task has."""

import re

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from residual_rl import UserError
from residual_rl.config.run import Run
from residual_rl.core.layout import Field, Layout
from residual_rl.deploy.stand_ins.plant import Plant
from residual_rl.learn.automatic_randomization import AdrSettings, AutomaticRandomization
from residual_rl.task.randomization import Term
from residual_rl.training.trainer import Training
from residual_rl_envs.gym.spaces import SpaceCodec
from tests.support import constant, experiment, read, run_config, seeds, started

SPACES = st.recursive(
    st.sampled_from(
        [
            spaces.Box(-1, 1, (2, 3)),
            spaces.Discrete(3, start=-1),
            spaces.MultiDiscrete([2, 4]),
            spaces.MultiBinary(2),
        ]
    ),
    lambda parts: (
        st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)
        | st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
    ),
    max_leaves=5,
)


@given(SPACES)
def test_any_space_survives_the_trip_through_a_vector(space):
    space.seed(0)
    codec, sample = SpaceCodec(space, space), space.sample()
    for back in (
        codec.native_observation(codec.observation_vector(sample)),
        codec.native_action(codec.action_vector(sample)),
    ):
        assert back in space
        np.testing.assert_array_equal(spaces.flatten(space, back), spaces.flatten(space, sample))


def test_a_gymnasium_task_is_the_environment_itself_with_its_attribute_scaled():
    env = started(
        experiment("gym", {"m": constant("attribute", 2.0, "m")}, id="Pendulum-v1"), 1, "gymnasium"
    )
    own = gymnasium.make("Pendulum-v1")
    own.reset(seed=int(env.engine.state()["seeds"][0]))
    own.unwrapped.m = 2.0
    for step in range(200):
        observation, reward, _, truncated, _ = own.step(np.float32([np.sin(step)]))
        outcome = env.step(np.array([[np.sin(step)]]))
        np.testing.assert_array_equal(read(env, "observation")[0], observation)
        assert (outcome.reward[0], outcome.truncated[0]) == (reward, truncated)


def test_the_actor_never_sees_the_outcome_which_a_robot_would_not_give():
    controller_spec = experiment(
        "gym", {}, id="Pendulum-v1", hidden=["observation.2"]
    ).controller_spec(0)
    assert controller_spec.features.visible.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "as in env.id="),
        ({"id": "Pendulm-v1"}, "Pendulum"),
        ({"id": "Blackjack-v1"}, "time limit"),
    ],
)
def test_an_environment_that_cannot_be_a_task_is_refused(options, cause):
    with pytest.raises(UserError, match=cause):
        experiment("gym", {}, **options).controller_spec(0)


def test_a_repeated_action_is_the_same_action_again():
    plain, repeating = (started(experiment("push", action_repeat=n), 2) for n in (1, 3))
    assert (repeating.spec.episode_steps, repeating.spec.control_period_s) == (17, 0.12)
    for step, command in enumerate(np.random.default_rng(0).uniform(-1, 1, (17, 2, 4))):
        rewards = sum(plain.step(command).reward for _ in range(3))
        outcome = repeating.step(command)
        np.testing.assert_array_equal(repeating.observation, plain.observation)
        np.testing.assert_allclose(outcome.reward, rewards)
        assert outcome.truncated.all() == (step == 16)


def test_rescaled_actions_span_the_range():
    scaled, plain = (
        gymnasium.make("ResidualRL/Walker-v0", rescale_actions=rescale) for rescale in (True, False)
    )
    scaled.reset(seed=0), plain.reset(seed=0)
    action = np.linspace(-1, 1, 18)
    np.testing.assert_allclose(scaled.step(action)[0], plain.step((action + 1) / 2)[0])


def test_a_late_target_slows_a_welded_hand_and_a_late_command_does_not():
    travelled = {}
    for parameter in ("action_delay", "target_delay"):
        env = started(experiment("reach", {"late": constant(parameter, 2)}, arm="mocap"))
        places = [read(env, "grip_position.y")[0, 0]]
        for _ in range(14):
            env.step(np.array([[0, 0.2, 0, 0]]))
            places.append(read(env, "grip_position.y")[0, 0])
        assert places[2] == pytest.approx(places[0]) and places[3] > places[0] + 0.005
        travelled[parameter] = places[-1] - places[0]
    assert travelled["target_delay"] < 0.6 * travelled["action_delay"]


@pytest.mark.parametrize("name", ["reach", "push", "slide", "pick_and_place", "hook"])
def test_a_placed_simulation_shows_the_observation_that_placed_it(name):
    env, other = (started(experiment(name, {}), 4) for _ in range(2))
    for command in np.random.default_rng(0).uniform(-1, 1, (8, 4, 4)):
        env.step(command)
    other.place(env.truth[::-1])
    np.testing.assert_allclose(other.truth, env.truth[::-1], atol=2e-3)


def test_ranges_grow_only_as_far_as_the_policy_succeeds():
    terms = {
        "mass": Term("mass", "uniform", ("object",), 1.0, 2.0),
        "delay": Term("action_delay", "integer", (), 0, 1),
    }
    layout, everyone = Layout([Field("mass"), Field("delay")]), np.ones(200, dtype=bool)
    adr = AutomaticRandomization(AdrSettings(enabled=True, episodes=10), terms, layout, 200)
    for wave in seeds(200 * 40).reshape(40, 200):
        mass, delay = adr.parameters(wave).T
        adr.begin(everyone, wave)
        adr.record(everyone, (mass < 4.1) & (delay <= 2))
        adr.move_ends()
    reached = {name: term.support for name, term in adr.terms().items()}
    assert reached["mass"][0] < 0.5 and 3.3 < reached["mass"][1] < 4.8
    assert reached["delay"] in ((0, 2), (0, 3))


def test_training_widens_and_evaluation_keeps_the_declared_ranges(tmp_path):
    adr = {"enabled": True, "success": 0.0, "episodes": 1}
    results = []
    for name, changes in (("fixed", {}), ("wide", {"adr": adr})):
        (tmp_path / name).mkdir()
        training = Training(Run(tmp_path / name, run_config(env="push", steps=4000, **changes)))
        results.append(training.finish())
    assert results[0]["base"] == results[1]["base"]
    low, high = results[1]["reached_ranges"]["friction"]
    assert low < 0.1 and high > 1 and results[1]["reached_ranges"]["target_delay"][1] > 2
    assert training.run.config.experiment == experiment("push")


def test_an_own_task_with_torques_and_an_object_is_placed_and_stands_in(inside):
    model = inside / "model.xml"
    ball = '<body pos="1 0 1"><freejoint name="ball"/><geom size="0.05"/></body></worldbody>'
    text = re.sub("<keyframe>.*</keyframe>", "", model.read_text(), flags=re.DOTALL)
    model.write_text(text.replace("</worldbody>", ball))
    one = experiment("arm", {}, control="torque", bounds={"torque": 5.0}, base="none")
    env, other = started(one), started(one)
    for _ in range(5):
        env.step(np.ones((1, 7)))
    assert read(env, "ball_velocity.z")[0, 0] == pytest.approx(-9.81 * 0.2)
    other.place(env.truth)
    np.testing.assert_allclose(other.truth, env.truth, atol=1e-9)

    plant, joint = Plant(one, one.task.rig(), "mujoco"), one.task.joints[0]
    plant.command({f"position.{joint.name}": joint.start + 0.1})
    *_, last = (plant.tick() for _ in range(500))
    assert last.position[0] == pytest.approx(joint.start + 0.1, abs=0.01)
