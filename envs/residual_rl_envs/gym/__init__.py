"""Any Gymnasium environment, as a task."""

from residual_rl_envs.gym.task import Gym

__all__ = ["Gym"]
