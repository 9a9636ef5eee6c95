"""Score a run that trained with env.arm=mocap on Gymnasium-Robotics' own environment.

Example: python tools/fetch_v4.py runs/push FetchPush-v4
"""

import argparse
import types
from typing import Any

import gymnasium
import mujoco

import residual_rl


def make(name: str) -> gymnasium.Env:
    """Return the environment as shipped. Its joint helpers compare NumPy integers with MuJoCo's
    enums, which newer MuJoCo releases never find equal, so they are shown plain integers.
    """
    import gymnasium_robotics
    from gymnasium_robotics.utils import mujoco_utils

    def integers(enum: Any) -> types.SimpleNamespace:
        return types.SimpleNamespace(**{key: int(value) for key, value in enum.__members__.items()})

    plain = {"mjtJoint": integers(mujoco.mjtJoint), "mjtEq": integers(mujoco.mjtEq)}
    mujoco_utils.mujoco = types.SimpleNamespace(**{**vars(mujoco), **plain})
    gymnasium.register_envs(gymnasium_robotics)
    return gymnasium.make(name)


def success_rate(policy: residual_rl.Policy, name: str, episodes: int) -> float:
    env = make(name)
    successes = 0.0
    for seed in range(episodes):
        observation, _ = env.reset(seed=seed)
        policy.reset()
        ended = False
        while not ended:
            observation, _, terminated, truncated, info = env.step(policy(observation))
            ended = terminated or truncated
        successes += float(info["is_success"])
    return successes / episodes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("environment")
    parser.add_argument("--episodes", type=int, default=200)
    options = parser.parse_args()
    rate = success_rate(residual_rl.load(options.run), options.environment, options.episodes)
    print(f"{options.run} on {options.environment}: {rate:.1%} of {options.episodes} episodes")
