"""The reference controller of aimct's swing-up challenge, with its numbers, on its cart-pole.

The challenge's control period of 2 ms is 20 ms here, as in aimct's own Gymnasium tasks.
"""

from typing import Any

import numpy as np
from aimct.controllers import LQR
from aimct.controllers.swingup import EnergyShapingSwingUp, HybridSwingUpLQR
from aimct.rl.env import ControlEnv, wrap_to_pi
from aimct.systems import CartPole

PERIOD_S = 0.02
MAX_FORCE = 20.0


def make() -> Any:
    """Return ten seconds from hanging. A step earns 1 within the challenge's 0.2 rad of upright."""
    rail = np.array([2.4, np.inf, np.inf, np.inf])
    return ControlEnv(
        CartPole(),
        dt=PERIOD_S,
        max_steps=500,
        action_bounds=(-MAX_FORCE, MAX_FORCE),
        reward_fn=lambda state, force, after: float(abs(wrap_to_pi(after[2])) < 0.2),
        state_bounds=(-rail, rail),
        x0=np.array([0.0, 0.0, np.pi, 0.0]),
        reset_noise=np.full(4, 0.05),
    )


class SwingUp:
    """Pumps energy into the pole, and catches it with an LQR."""

    def __init__(self) -> None:
        plant = CartPole()
        catch = LQR(*plant.linearize(), Q=np.diag([10.0, 1.0, 100.0, 10.0]), R=np.array([[0.1]]))
        pump = EnergyShapingSwingUp(
            plant, k_energy=15.0, k_cart=2.0, k_cart_rate=1.5, u_max=MAX_FORCE
        )
        self.hybrid = HybridSwingUpLQR(
            pump, catch, capture_angle=0.35, capture_rate=1.5, release_angle=0.6
        )

    def __call__(self, observation: Any) -> Any:
        """Return the force on the cart."""
        return self.hybrid.update(observation, PERIOD_S)
