import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from residual_rl.config import catalog
from residual_rl.config.registration import gymnasium_id


@pytest.mark.parametrize("name", sorted(set(catalog.choices("env")) - {"gym"}))
def test_every_task_passes_the_checker(name):
    check_env(gym.make(gymnasium_id(name)).unwrapped, skip_render_check=True)


def test_rendering_passes_the_checker_and_shows_the_goal(opengl):
    env = gym.make("ResidualRL/Push-v0", render_mode="rgb_array")
    check_env(env.unwrapped)
    env.reset(seed=0)  # here the goal lies behind the hand
    red, green, _ = env.render().astype(int).transpose(2, 0, 1)
    assert (red > green + 40).sum() > 200
    env.close()


def test_the_flat_form_is_gymnasiums_own_flattening():
    env = gym.make("ResidualRL/PickAndPlace-v0")
    flat, _ = gym.make("ResidualRL/PickAndPlace-v0", flatten=True).reset(seed=3)
    np.testing.assert_array_equal(
        flat, gym.spaces.flatten(env.observation_space, env.reset(seed=3)[0])
    )


@pytest.mark.parametrize(("reward", "expected"), [("sparse", [0, -1]), ("dense", [-0.03, -0.5])])
def test_rewards_for_other_goals(reward, expected):
    env = gym.make("ResidualRL/Push-v0", reward=reward).unwrapped
    achieved = np.array([[0.03, 0, 0], [0.3, 0.4, 0]])
    np.testing.assert_allclose(env.compute_reward(achieved, np.zeros((2, 3)), {}), expected)


def test_the_vector_form_resets_on_the_step_after_an_end():
    env = gym.make_vec("ResidualRL/Push-v0", num_envs=3, episode_steps=2)
    first, _ = env.reset(seed=0)
    steps = [env.step(env.action_space.sample()) for _ in range(3)]
    assert [step[3].all() for step in steps] == [False, True, False]
    assert all(step[0] in env.observation_space for step in steps)
    np.testing.assert_array_equal(steps[1][0]["desired_goal"], first["desired_goal"])
    assert (steps[2][0]["desired_goal"][:, 0] != first["desired_goal"][:, 0]).all()


def test_a_list_of_seeds_gives_each_simulation_the_episodes_of_a_single_env():
    many = gym.make_vec("ResidualRL/Push-v0", num_envs=2, episode_steps=1)
    first, _ = many.reset(seed=[7, 3])
    second = [many.step(many.action_space.sample()) for _ in range(2)][-1][0]
    one = gym.make("ResidualRL/Push-v0")
    for row, seed in enumerate([7, 3]):
        np.testing.assert_array_equal(
            first["desired_goal"][row], one.reset(seed=seed)[0]["desired_goal"]
        )
        np.testing.assert_array_equal(second["desired_goal"][row], one.reset()[0]["desired_goal"])
    with pytest.raises(ValueError, match="2 simulations"):
        many.reset(seed=[1])
