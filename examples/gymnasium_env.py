"""Learn a residual in any Gymnasium environment: here, a pendulum under stronger gravity."""

import gymnasium as gym
import numpy as np

from residual_rl import api


def heavy_pendulum(render_mode=None):
    return gym.make("Pendulum-v1", g=12.0, render_mode=render_mode)


def swing_up(observation, pump=0.02, stiffness=10.0, damping=2.0):
    """Pump energy in, and catch the pendulum near the top. Returns a torque in N m."""
    cos, sin, speed = observation
    if cos > 0.9:
        return [-stiffness * np.arctan2(sin, cos) - damping * speed]
    return [pump * speed * (15.0 * (1.0 - cos) - speed**2 / 2)]


def report(row):
    print(f"{row.steps:>8,} steps: return {row.mean_return:.0f}")
    return row.mean_return < row.base_mean_return + 30  # False stops the training


run = api.train(env=heavy_pendulum, base=swing_up, callback=report)

env, policy = heavy_pendulum(), api.load(run)
observation, _ = env.reset(seed=0)
for _ in range(200):
    observation, *_ = env.step(policy(observation))
print(f"It ends {np.degrees(np.arccos(observation[0])):.0f} degrees from upright")
