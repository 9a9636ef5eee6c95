"""The geometric controller of flybots, with its default gains, on that package's landing task."""

from typing import Any

import gymnasium
import numpy as np
from flybots.gym.quadrotor_envs import LandingEnv
from flybots.path_tracking.geometric_controller import GeometricController


class Landing(gymnasium.Env):
    """It observes the vehicle's state and takes a wrench, as the controller expects."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (12,), np.float64)

    def __init__(self) -> None:
        self._task = LandingEnv()
        self.dt = self._task.config.dt
        low, high = (self._task._action_to_wrench(np.full(4, end)) for end in (-1.0, 1.0))
        self.action_space = gymnasium.spaces.Box(low, high, dtype=np.float64)
        self._middle = (high + low) / 2
        self._half_range = (high - low) / 2

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        """Start above the pad."""
        self._task.reset(seed=seed)
        return self._task.vehicle.state.copy(), {}

    def step(self, action: Any) -> Any:
        """It succeeds where the task says that it has landed."""
        _, reward, *ends, info = self._task.step((action - self._middle) / self._half_range)
        has_landed = info.get("termination_reason") == "landed"
        return self._task.vehicle.state.copy(), reward, *ends, {"is_success": has_landed}


class Pilot(GeometricController):
    """Flies to the pad, which is at the origin."""

    def __call__(self, observation: Any) -> Any:
        """Return the thrust and the three torques."""
        return self.compute(observation, np.zeros(3))
